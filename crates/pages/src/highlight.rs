//! Spreads an explanation over a text's words, for a terminal or a page to colour.

use std::ops::Range;

use emb_gam_cascade::reasons::by_word;
use serde::Serialize;

#[derive(Debug, PartialEq, Serialize)]
pub struct Piece<'a> {
    pub text: &'a str,
    /// From −1, against the answer, to 1, for it. The text's strongest word has size 1.
    pub strength: f32,
}

/// The pieces join up to `text`. An n-gram's weight is shared equally among its words.
pub fn pieces<'t>(text: &'t str, weights: &[(Range<usize>, f32)]) -> Vec<Piece<'t>> {
    let words = by_word(text, weights);
    let largest = words.iter().fold(f32::MIN_POSITIVE, |most, (_, total)| total.abs().max(most));
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (word, total) in words {
        // One character, such as "½", may give several words.
        let (start, end) = (word.span.start.max(done), word.span.end.max(done));
        pieces.push(Piece { text: &text[done..start], strength: 0.0 });
        pieces.push(Piece { text: &text[start..end], strength: total / largest });
        done = end;
    }
    pieces.push(Piece { text: &text[done..], strength: 0.0 });
    pieces.retain(|piece| !piece.text.is_empty());
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ngram_is_shared_among_its_words() {
        let found = pieces("Not  good", &[(0..9, 4.0), (5..9, -3.0)]);
        let found: Vec<_> = found.iter().map(|piece| (piece.text, piece.strength)).collect();
        assert_eq!(found, [("Not", 1.0), ("  ", 0.0), ("good", -0.5)]);
    }

    #[test]
    fn pieces_join_up_to_the_text() {
        for text in ["", " “Don't!” ", "½ ﬁlm… 好看 👍🏽 can't"] {
            let joined: String = pieces(text, &[(0..999, 1.0)]).iter().map(|p| p.text).collect();
            assert_eq!(joined, text);
        }
    }
}
