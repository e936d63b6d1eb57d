//! A text's skipgrams and their importances.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::function_words::has_content;

/// Which skipgrams are taken from a text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipgrams {
    pub max_words: usize,
    /// The most words skipped in one skipgram, over all its gaps.
    pub max_skips: usize,
    /// Only this many count in a text: those of largest absolute importance.
    pub per_text: usize,
    /// Nor does one count unless it has more than this share of the importance of the text's most
    /// important word. A short text has too few skipgrams for `per_text` to cut the feeble ones,
    /// and any word with a slight but steady lean gives the answer away by its sign.
    #[serde(default)]
    pub min_share: f32,
    /// Leaves out skipgrams with punctuation or a function word, which would fill `per_text` with
    /// padded copies of the most important word.
    #[serde(default)]
    pub content_words_only: bool,
}

impl Default for Skipgrams {
    fn default() -> Self {
        Self { min_share: 0.2, content_words_only: true, ..Self::PAPER }
    }
}

/// One place in a text where a skipgram stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    start: usize,
    /// Bit `i` is set if the word at `start + i` belongs to it.
    taken: u16,
}

impl Place {
    pub(crate) fn positions(self) -> impl Iterator<Item = usize> {
        (0..self.width()).filter(move |i| self.taken >> i & 1 == 1).map(move |i| self.start + i)
    }

    pub(crate) fn words(self) -> usize {
        self.taken.count_ones() as usize
    }

    fn width(self) -> usize {
        (u16::BITS - self.taken.leading_zeros()) as usize
    }

    /// Writes its words with a space between them: gaps are no part of a skipgram's name.
    pub(crate) fn spell(self, words: &[impl AsRef<str>], name: &mut String) {
        name.clear();
        for position in self.positions() {
            if position > self.start {
                name.push(' ');
            }
            name.push_str(words[position].as_ref());
        }
    }
}

impl Skipgrams {
    pub(crate) const PAPER: Self = Self {
        max_words: 4,
        max_skips: 2,
        per_text: 50,
        min_share: 0.0,
        content_words_only: false,
    };

    pub(crate) const LONGEST: usize = 6;
    pub(crate) const MOST_SKIPS: usize = 4;

    pub(crate) fn is_within_limits(self) -> bool {
        (1..=Self::LONGEST).contains(&self.max_words)
            && self.max_skips <= Self::MOST_SKIPS
            && self.per_text > 0
            && (0.0..1.0).contains(&self.min_share)
    }

    /// Visits each skipgram of a text, and extends only those for which `visit` returns true.
    pub(crate) fn walk(self, text_words: usize, mut visit: impl FnMut(Place) -> bool) {
        let mut pending = Vec::new();
        for start in 0..text_words {
            pending.push(Place { start, taken: 1 });
            while let Some(place) = pending.pop() {
                if visit(place) && place.words() < self.max_words {
                    let end = (place.words() + self.max_skips + 1).min(text_words - start);
                    let longer = |next: usize| Place { start, taken: place.taken | 1 << next };
                    pending.extend((place.width()..end).rev().map(longer));
                }
            }
        }
    }

    /// The skipgrams that count in a text, each where it is strongest. A skipgram's importance is
    /// the mean of its words'.
    pub(crate) fn strongest(
        self,
        words: &[impl AsRef<str>],
        importances: &[f32],
    ) -> HashMap<String, (f32, Place)> {
        let is_allowed = |word: &_| !self.content_words_only || has_content(AsRef::as_ref(word));
        let allowed: Vec<bool> = words.iter().map(is_allowed).collect();
        let mut all = Vec::new();
        self.walk(words.len(), |place| {
            if !place.positions().all(|position| allowed[position]) {
                return false;
            }
            let share = |position: usize| importances[position] / place.words() as f32;
            all.push((place.positions().map(share).sum::<f32>(), place));
            true
        });
        let largest = importances.iter().fold(0.0, |largest, one| one.abs().max(largest));
        all.retain(|(importance, _)| importance.abs() > self.min_share * largest);
        all.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));

        let (mut kept, mut name) = (HashMap::new(), String::new());
        for (importance, place) in all {
            if kept.len() == self.per_text {
                break;
            }
            place.spell(words, &mut name);
            kept.entry_ref(name.as_str()).or_insert((importance, place));
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(skipgrams: Skipgrams, text: &str) -> Vec<String> {
        let words: Vec<&str> = text.split(' ').collect();
        let mut names = Vec::new();
        skipgrams.walk(words.len(), |place| {
            let mut name = String::new();
            place.spell(&words, &mut name);
            names.push(name);
            true
        });
        names
    }

    #[test]
    fn skips_are_counted_over_all_gaps() {
        let names = names(Skipgrams { max_words: 3, ..Skipgrams::default() }, "a b c d e f");
        let from_a: Vec<_> = names.iter().filter(|name| name.starts_with('a')).collect();
        let expected =
            ["a", "a b", "a b c", "a b d", "a b e", "a c", "a c d", "a c e", "a d", "a d e"];
        assert_eq!(from_a, expected);
    }

    #[test]
    fn a_length_of_one_gives_single_words() {
        assert_eq!(names(Skipgrams { max_words: 1, ..Skipgrams::default() }, "a b"), ["a", "b"]);
    }

    #[test]
    fn only_the_strongest_count_whatever_their_sign() {
        let skipgrams = Skipgrams { max_words: 2, max_skips: 0, per_text: 3, ..Skipgrams::PAPER };
        let kept = skipgrams.strongest(&["bad", "bad", "plot", "."], &[1.0, -8.0, 0.0, 0.5]);
        let mut kept: Vec<_> = kept.iter().map(|(name, found)| (name.as_str(), found.0)).collect();
        kept.sort_by_key(|(name, _)| *name);
        assert_eq!(kept, [("bad", -8.0), ("bad bad", -3.5), ("bad plot", -4.0)]);
    }

    #[test]
    fn by_default_feeble_words_and_function_words_do_not_count() {
        let (words, importances) = (["not", "a", "comedy", "today"], [10.0, 9.0, -3.0, 1.0]);
        let skipgrams = Skipgrams { max_words: 2, ..Skipgrams::default() };
        let mut kept: Vec<String> = skipgrams.strongest(&words, &importances).into_keys().collect();
        kept.sort();
        assert_eq!(kept, ["comedy", "not", "not comedy", "not today"]);
    }
}
