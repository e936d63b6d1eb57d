//! Turns any tier's or teacher's weights into a few reasons that a person can read.

use std::ops::Range;

use emb_gam_core::words::{self, Word, is_punctuation};
use serde::Serialize;

const MOST_SHOWN: usize = 8;
/// An n-gram keeps its words together if it weighs this much of the strongest.
const BINDING_SHARE: f32 = 0.3;
const PHRASE_WORDS: usize = 4;
/// What would show as 0% is not worth a row.
const SMALLEST_SHARE: f32 = 0.005;

/// Shares are of all the evidence, for and against: above zero for the answer, below against it.
#[derive(Debug, Default, Serialize)]
pub struct Reasons {
    /// Strongest first. No two overlap.
    pub phrases: Vec<Reason>,
    /// The rest of the text, which never outweighs the strongest phrase.
    pub other_words: f32,
    /// How the tier leans before it reads a word.
    pub before_reading: f32,
}

#[derive(Debug, Serialize)]
pub struct Reason {
    pub text: String,
    pub share: f32,
    /// Bytes of the text.
    pub start: usize,
    pub end: usize,
}

/// Where a text may be cut, from the finest cut to the coarsest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Seam {
    None,
    Word,
    /// The words before and after it push opposite ways.
    Turn,
    Clause,
    Sentence,
}

/// Each word of `text` with its weight. An n-gram's is shared equally among its words.
pub fn by_word(text: &str, weights: &[(Range<usize>, f32)]) -> Vec<(Word, f32)> {
    let mut words: Vec<_> = words::split(text).into_iter().map(|word| (word, 0.0)).collect();
    for (span, weight) in weights {
        let within = words_within(&words, span);
        let part = weight / within.len() as f32;
        words[within].iter_mut().for_each(|(_, total)| *total += part);
    }
    words
}

fn words_within(words: &[(Word, f32)], span: &Range<usize>) -> Range<usize> {
    let first = words.partition_point(|(word, _)| word.span.end <= span.start);
    first..words.partition_point(|(word, _)| word.span.start < span.end).max(first)
}

impl Reasons {
    /// Uses words if a few of them carry the answer, and otherwise ever longer phrases.
    pub fn new(text: &str, weights: &[(Range<usize>, f32)], intercept: f32) -> Self {
        let words = by_word(text, weights);
        let seams = seams(&words, weights);
        let cuts = [Seam::Word, Seam::Turn, Seam::Clause].map(|seam| (seam, 1));
        let sentences = (0..usize::BITS).map(|doubling| (Seam::Sentence, 1 << doubling));
        let mut attempts = cuts.into_iter().chain(sentences).map(|(seam, step)| {
            let starts = (0..words.len()).filter(|&at| seams[at] >= seam).step_by(step);
            let ends: Vec<usize> = starts.chain([words.len()]).collect();
            Self::of_phrases(text, ends.windows(2).map(|pair| &words[pair[0]..pair[1]]), intercept)
        });
        attempts.find_map(|attempt| attempt).expect("a single phrase leaves nothing out")
    }

    /// `None` if those that can be shown would leave too much out.
    fn of_phrases<'w>(
        text: &str,
        phrases: impl Iterator<Item = &'w [(Word, f32)]>,
        intercept: f32,
    ) -> Option<Self> {
        let weighed = phrases.map(|words| {
            let span = words[0].0.span.start..words[words.len() - 1].0.span.end;
            (span, words.iter().map(|(_, weight)| weight).sum::<f32>())
        });
        let mut phrases: Vec<_> = weighed.collect();
        phrases.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let size = |part: &[(_, f32)]| part.iter().map(|(_, weight)| weight.abs()).sum::<f32>();
        let net = |part: &[(_, f32)]| part.iter().map(|(_, weight)| weight).sum::<f32>();
        let (strongest, rest) = phrases.split_at(phrases.len().min(MOST_SHOWN));
        if !rest.is_empty()
            && (size(rest) > size(strongest) / 2.0 || net(rest).abs() > strongest[0].1.abs())
        {
            return None;
        }
        let all = (size(&phrases) + intercept.abs()).max(f32::MIN_POSITIVE);
        let floor = SMALLEST_SHARE * size(&phrases);
        let (shown, rest) = phrases.split_at(strongest.partition_point(|(_, w)| w.abs() > floor));
        let reason = |(span, weight): &(Range<usize>, f32)| Reason {
            text: text[span.clone()].to_owned(),
            share: weight / all,
            start: span.start,
            end: span.end,
        };
        Some(Self {
            phrases: shown.iter().map(reason).collect(),
            other_words: net(rest) / all + 0.0,
            before_reading: intercept / all,
        })
    }
}

/// The seam before each word.
fn seams(words: &[(Word, f32)], weights: &[(Range<usize>, f32)]) -> Vec<Seam> {
    let seam = |pair: &[(Word, f32)]| {
        let ((before, pushed), (word, pushes)) = (&pair[0], &pair[1]);
        match before.text.as_str() {
            _ if is_punctuation(&word.text) || word.span.start < before.span.end => Seam::None,
            "." | "!" | "?" => Seam::Sentence,
            mark if is_punctuation(mark) => Seam::Clause,
            _ if word.text.contains('\'') => Seam::None,
            _ if (*pushed > 0.0) != (*pushes > 0.0) => Seam::Turn,
            _ => Seam::Word,
        }
    };
    let mut seams: Vec<_> =
        [Seam::Sentence].into_iter().chain(words.windows(2).map(seam)).collect();
    let strongest = weights.iter().fold(0.0, |most, (_, weight)| weight.abs().max(most));
    for (span, _) in weights.iter().filter(|(_, weight)| weight.abs() >= BINDING_SHARE * strongest)
    {
        for at in words_within(words, span).skip(1) {
            let joined =
                seams[..at].iter().rev().take(PHRASE_WORDS).take_while(|&&s| s == Seam::None);
            if joined.count() + 1 < PHRASE_WORDS && seams[at] < Seam::Sentence {
                seams[at] = Seam::None;
            }
        }
    }
    seams
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_ngrams_become_one_phrase() {
        let found =
            Reasons::new("Not good, alas", &[(0..8, 4.0), (4..8, -1.0), (10..14, -0.5)], 0.5);
        let phrases: Vec<_> = found.phrases.iter().map(|one| (&*one.text, one.share)).collect();
        assert_eq!(phrases, [("Not good,", 0.75), ("alas", -0.125)]);
        assert_eq!((found.other_words, found.before_reading), (0.0, 0.125));
    }

    #[test]
    fn what_is_left_out_never_outweighs_what_is_shown() {
        let mut random = fastrand::Rng::with_seed(2);
        for length in [0, 1, 9, 40, 500, 5000] {
            let pieces = ["fine ", "dull ", "isn't ", "½ ", "好", "so, ", "end. "];
            let text: String = (0..length).map(|_| random.choice(pieces).unwrap()).collect();
            let weigh = |word: Word| (word.span, random.f32() - 0.3);
            let weights: Vec<_> = words::split(&text).into_iter().map(weigh).collect();
            let Reasons { phrases, other_words, .. } = Reasons::new(&text, &weights, 0.0);
            assert!(phrases.len() <= MOST_SHOWN && phrases.is_empty() == (length == 0));
            assert!(other_words.abs() <= phrases.first().map_or(0.0, |first| first.share.abs()));
            let net = other_words + phrases.iter().map(|phrase| phrase.share).sum::<f32>();
            let margin: f32 = weights.iter().map(|(_, weight)| weight).sum();
            assert_eq!(net > 0.0, margin > 0.0, "{text}");
        }
    }
}
