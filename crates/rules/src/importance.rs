//! From the gradients at a model's tokens to one importance per word.

use std::ops::Range;

use emb_gam_core::model::{Gradient, TextSaliency, TokenSaliency};
use emb_gam_core::words::Splitting;
use serde::{Deserialize, Serialize};

/// How the gradient at an embedding becomes one number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum GradientPooling {
    /// Its length, which has no sign
    L2,
    /// The sum of its components
    Sum,
    /// Its dot product with the embedding
    #[default]
    Dot,
}

/// Where importances came from. Rules hold only for importances computed in the same way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// The Hugging Face id or folder, as the user gave it.
    pub model: String,
    pub gradient: Gradient,
    pub pooling: GradientPooling,
    #[serde(default = "Splitting::first")]
    pub word_splitting: Splitting,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WordImportance {
    /// The word as the dictionary spells it.
    pub word: String,
    /// Bytes of the original text.
    pub span: Range<usize>,
    /// Above zero if the word supports the model's answer, and below if it opposes it.
    pub importance: f32,
}

/// Merges word pieces into the words that the dictionary uses.
///
/// A token that straddles words is shared among them by length. Words past the point where the
/// model stopped reading are left out.
pub fn word_importances(
    text: &str,
    saliency: &TextSaliency,
    pooling: GradientPooling,
    splitting: Splitting,
) -> Vec<WordImportance> {
    let read_up_to = saliency.tokens.iter().map(|token| token.span.end).max().unwrap_or(0);
    let mut merged: Vec<WordImportance> = splitting
        .split(text)
        .into_iter()
        .take_while(|word| word.span.start < read_up_to)
        .map(|word| WordImportance { word: word.text, span: word.span, importance: 0.0 })
        .collect();

    for token in saliency.tokens.iter().filter(|token| !token.span.is_empty()) {
        let first = merged.partition_point(|word| word.span.end <= token.span.start);
        let count = merged[first..].partition_point(|word| word.span.start < token.span.end);
        let touched = &mut merged[first..first + count];
        let total: usize = touched.iter().map(|word| overlap(&word.span, &token.span)).sum();
        for word in touched {
            let share = overlap(&word.span, &token.span) as f32 / total.max(1) as f32;
            word.importance += share * additive_part(token, pooling);
        }
    }
    if pooling == GradientPooling::L2 {
        merged.iter_mut().for_each(|word| word.importance = word.importance.sqrt());
    }
    merged
}

/// Lengths add up in squares: a word's L2 is that of its pieces' gradients laid end to end.
fn additive_part(token: &TokenSaliency, pooling: GradientPooling) -> f32 {
    match pooling {
        GradientPooling::L2 => token.l2 * token.l2,
        GradientPooling::Sum => token.sum,
        GradientPooling::Dot => token.dot,
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> usize {
    a.end.min(b.end).saturating_sub(a.start.max(b.start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merge(
        text: &str,
        tokens: &[(Range<usize>, f32)],
        pooling: GradientPooling,
    ) -> Vec<(String, f32)> {
        let tokens = tokens
            .iter()
            .map(|(span, x)| TokenSaliency { span: span.clone(), l2: x.abs(), sum: -x, dot: *x })
            .collect();
        word_importances(
            text,
            &TextSaliency { logits: vec![0.0, 1.0], tokens },
            pooling,
            Splitting::default(),
        )
        .into_iter()
        .map(|word| (word.word, word.importance))
        .collect()
    }

    #[test]
    fn pieces_merge_under_each_pooling_and_special_tokens_are_dropped() {
        let tokens = [(0..0, 9.0), (0..2, 3.0), (2..7, -4.0), (8..12, 1.0), (0..0, 9.0)];
        for (pooling, first, second) in [
            (GradientPooling::Dot, -1.0, 1.0),
            (GradientPooling::Sum, 1.0, -1.0),
            (GradientPooling::L2, 5.0, 1.0),
        ] {
            let expected = [("unfunny".to_owned(), first), ("film".to_owned(), second)];
            assert_eq!(merge("Unfunny film", &tokens, pooling), expected);
        }
    }

    #[test]
    fn a_token_across_two_words_is_shared_by_length() {
        let expected = [("wow".to_owned(), 3.0), ("!".to_owned(), 1.0)];
        assert_eq!(merge("wow!", &[(0..4, 4.0)], GradientPooling::Dot), expected);
    }

    #[test]
    fn words_that_the_model_did_not_read_are_left_out() {
        assert_eq!(
            merge("one two", &[(0..3, 1.0)], GradientPooling::Dot),
            [("one".to_owned(), 1.0)]
        );
        assert_eq!(merge("", &[(0..0, 1.0)], GradientPooling::Dot), []);
    }
}
