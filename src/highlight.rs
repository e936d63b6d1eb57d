//! Spreads an explanation over a text's words, for a terminal or a page to colour.

use std::ops::Range;

use emb_gam_core::words;
use serde::Serialize;

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Piece<'a> {
    pub(crate) text: &'a str,
    /// From −1, against the answer, to 1, for it. The text's strongest word has size 1.
    pub(crate) strength: f32,
}

/// The pieces join up to `text`. An n-gram's weight is shared equally among its words.
pub(crate) fn pieces(
    text: &str,
    weights: impl IntoIterator<Item = (Range<usize>, f32)>,
) -> Vec<Piece<'_>> {
    let words = words::split(text);
    let mut totals = vec![0.0_f32; words.len()];
    for (span, weight) in weights {
        let first = words.partition_point(|word| word.span.end <= span.start);
        let end = words.partition_point(|word| word.span.start < span.end).max(first);
        totals[first..end].iter_mut().for_each(|total| *total += weight / (end - first) as f32);
    }
    let largest = totals.iter().fold(f32::MIN_POSITIVE, |largest, total| total.abs().max(largest));
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (word, total) in words.iter().zip(totals) {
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
        let found = pieces("Not  good", [(0..9, 4.0), (5..9, -3.0)]);
        let found: Vec<_> = found.iter().map(|piece| (piece.text, piece.strength)).collect();
        assert_eq!(found, [("Not", 1.0), ("  ", 0.0), ("good", -0.5)]);
    }

    #[test]
    fn pieces_join_up_to_the_text() {
        for text in ["", " “Don't!” ", "½ ﬁlm… 好看 👍🏽 can't"] {
            let joined: String = pieces(text, [(0..999, 1.0)]).iter().map(|p| p.text).collect();
            assert_eq!(joined, text);
        }
    }
}
