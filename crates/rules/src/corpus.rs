//! The texts that rules are learned from, tuned on and scored on.

use hashbrown::{HashMap, HashSet};

use crate::importance::Provenance;

/// Fewer different training texts than this leave nothing to hold out.
pub const FEWEST_TEXTS: usize = 10;
/// One in this many training texts is held out for each part that was not given.
const HOLD_OUT_ONE_IN: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Train,
    Validation,
    Test,
}

impl Split {
    pub(crate) const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];

    pub fn name(self) -> &'static str {
        ["train", "validation", "test"][self as usize]
    }
}

/// One text as the model saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    pub split: Split,
    pub text: String,
    pub words: Vec<String>,
    /// One per word.
    pub importances: Vec<f32>,
    /// What the rules should say: an index into [`Corpus::labels`].
    pub class: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Corpus {
    pub source: Option<Provenance>,
    pub labels: Vec<String>,
    pub examples: Vec<Example>,
}

impl Corpus {
    pub(crate) fn part(&self, split: Split) -> Vec<&Example> {
        self.examples.iter().filter(|example| example.split == split).collect()
    }
}

/// Takes a fixed random fifth of the texts out. Copies of a text stay together, or a held-out
/// figure would count what was merely remembered.
pub(crate) fn hold_out<'a>(examples: &mut Vec<&'a Example>) -> Vec<&'a Example> {
    let mut seen = HashSet::new();
    let mut distinct: Vec<&[String]> =
        examples.iter().map(|example| &example.words[..]).filter(|w| seen.insert(*w)).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut distinct);
    let rank: HashMap<&[String], usize> = distinct.into_iter().zip(1..).collect();
    examples
        .extract_if(.., |example| rank[&example.words[..]].is_multiple_of(HOLD_OUT_ONE_IN))
        .collect()
}

/// How many of `examples` have the same words as one of `others`.
pub(crate) fn shared_texts(examples: &[&Example], others: &[&Example]) -> usize {
    let known: HashSet<&[String]> = others.iter().map(|other| &other.words[..]).collect();
    examples.iter().filter(|example| known.contains(&example.words[..])).count()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn example(words: &[(&str, f32)], class: usize) -> Example {
        let (words, importances): (Vec<String>, Vec<f32>) =
            words.iter().map(|&(word, importance)| (word.to_owned(), importance)).unzip();
        Example { split: Split::Train, text: words.join(" "), words, importances, class }
    }

    #[test]
    fn copies_of_a_text_are_held_out_together() {
        let examples: Vec<Example> =
            (0..150).map(|n| example(&[(&(n % 50).to_string(), 1.0)], 0)).collect();
        let mut kept: Vec<&Example> = examples.iter().collect();
        let held = hold_out(&mut kept);
        assert_eq!((kept.len(), held.len()), (120, 30));
        assert_eq!(shared_texts(&held, &kept), 0);
        assert_eq!(shared_texts(&held, &held[..1]), 3);
    }
}
