//! The terms that a regression has weights for: runs of words, and runs of letters within a word.
//!
//! Files hold the terms' hashes, so neither the rules nor the hashing may change.

use std::ops::Range;

use emb_gam_core::rare::{FEWEST_HOLDERS, firsts};
use emb_gam_core::words::{Splitter, is_punctuation};
use hashbrown::HashMap;

use crate::file::as_stored;

/// Past this many words, letters add only noise, and a text's ending says more than its middle.
const SHORT_TEXT: usize = 64;
const ENDING: usize = 40;
const LONGEST_PHRASE: usize = 3;
const NEGATED_WORDS: u8 = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Phrases,
    /// These carry over to misspellings and inflections, and to scripts without spaces.
    Letters,
    Ending,
    /// Single words, told apart by whether an English negation stands just before them.
    Words,
}

pub(super) const KINDS: [Kind; 4] = [Kind::Phrases, Kind::Letters, Kind::Ending, Kind::Words];

/// The terms of one kind. A term's column is its position.
#[derive(Clone)]
pub(super) struct Terms {
    pub(super) kind: Kind,
    pub(super) hashes: Vec<u32>,
    /// Inverse document frequencies.
    pub(super) rarities: Vec<f32>,
    columns: HashMap<u32, u32>,
}

/// A column, and its value in one text.
pub(super) type Cell = (u32, f32);

fn extend(hash: u64, next: u64) -> u64 {
    (hash.rotate_left(23) ^ next).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Kind {
    /// Gives `take` each term's hash, and the words that it lies in.
    pub(super) fn find(self, text: &Splitter, mut take: impl FnMut(u32, Range<usize>)) {
        let mut take = |hash: u64, words| take((hash >> 32) as u32, words);
        let (first, longest) = match self {
            Self::Letters => return letters(text, take),
            Self::Words => return words(text, take),
            Self::Phrases => (0, LONGEST_PHRASE),
            Self::Ending if text.len() > SHORT_TEXT => (text.len() - ENDING, 2),
            Self::Ending => return,
        };
        // Those of the runs that end at the word before, by length.
        let mut runs = [0; LONGEST_PHRASE + 1];
        for (at, word) in text.hashes().enumerate().skip(first) {
            for length in (1..=longest.min(at - first + 1)).rev() {
                runs[length] = extend(runs[length - 1], word);
                take(runs[length], at + 1 - length..at + 1);
            }
        }
    }
}

fn words(text: &Splitter, mut take: impl FnMut(u64, Range<usize>)) {
    let mut negated = 0;
    for (at, (word, hash)) in text.texts().zip(text.hashes()).enumerate() {
        take(extend(u64::from(negated > 0), hash), at..at + 1);
        negated = match word {
            "n't" | "not" | "no" | "never" | "nothing" | "without" => NEGATED_WORDS,
            _ if is_punctuation(word) => 0,
            _ => u8::saturating_sub(negated, 1),
        };
    }
}

fn letters(text: &Splitter, mut take: impl FnMut(u64, Range<usize>)) {
    let words = text.texts().enumerate().take(SHORT_TEXT);
    // The parts of a number say nothing, and could give it away.
    for (at, word) in words.filter(|(_, word)| !word.bytes().any(|byte| byte.is_ascii_digit())) {
        if word.chars().nth(1).is_none() {
            continue;
        }
        // Other scripts have more letters, so fewer of them make a syllable.
        let (shortest, longest) = if word.is_ascii() { (3, 5) } else { (2, 4) };
        let mut runs = [0; 6];
        for (seen, letter) in " ".chars().chain(word.chars()).chain([' ']).enumerate() {
            for length in (1..=longest.min(seen + 1)).rev() {
                runs[length] = extend(runs[length - 1], letter.into());
                if length >= shortest {
                    take(runs[length], at..at + 1);
                }
            }
        }
    }
}

impl Terms {
    pub(super) fn new(kind: Kind, hashes: Vec<u32>, rarities: Vec<f32>) -> Self {
        let columns = hashes.iter().copied().zip(0..).collect();
        Self { kind, hashes, rarities, columns }
    }

    /// The `most` that the most texts hold, and none that is rare.
    pub(super) fn common(kind: Kind, texts: &[&str], most: usize) -> Self {
        // For each term, its holders and the last of them.
        let (mut holders, mut splitter) = (HashMap::<u32, [u32; 2]>::new(), Splitter::default());
        for ((text, _), at) in texts.iter().zip(firsts(texts)).filter(|it| it.1).zip(1..) {
            splitter.split(text);
            kind.find(&splitter, |hash, _| {
                let [count, last] = holders.entry(hash).or_default();
                *count += u32::from(std::mem::replace(last, at) != at);
            });
        }
        let all = holders.into_iter().map(|(hash, [count, _])| (hash, count));
        let mut common = Vec::from_iter(all.filter(|&(_, count)| count >= FEWEST_HOLDERS));
        common.sort_unstable_by_key(|&(hash, count)| (std::cmp::Reverse(count), hash));
        common.truncate(most);
        let rarity = |count: u32| as_stored(1.0 + (texts.len() as f32 / count as f32).ln());
        let (hashes, rarities) = common.into_iter().map(|(hash, it)| (hash, rarity(it))).unzip();
        Self::new(kind, hashes, rarities)
    }

    /// Gives `take` each known term's column, and the words that it lies in.
    pub(super) fn find(&self, text: &Splitter, mut take: impl FnMut(u32, Range<usize>)) {
        if !self.columns.is_empty() {
            self.kind.find(text, |hash, words| {
                self.columns.get(&hash).into_iter().for_each(|&it| take(it, words.clone()));
            });
        }
    }

    /// Leaves the text's TF-IDF in `cells`, by column and with a length of one.
    pub(super) fn read(&self, text: &Splitter, cells: &mut Vec<Cell>) {
        cells.clear();
        self.find(text, |column, _| cells.push((column, 1.0)));
        cells.sort_unstable_by_key(|cell| cell.0);
        cells.dedup_by(|next, kept| {
            kept.1 += f32::from(next.0 == kept.0);
            next.0 == kept.0
        });
        for (column, count) in cells.iter_mut() {
            let frequency = if *count > 1.0 { 1.0 + count.ln() } else { 1.0 };
            *count = frequency * self.rarities[*column as usize];
        }
        let length = cells.iter().map(|cell| cell.1 * cell.1).sum::<f32>().sqrt();
        cells.iter_mut().for_each(|cell| cell.1 /= length.max(f32::MIN_POSITIVE));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(kind: Kind, text: &str) -> Vec<(u32, Range<usize>)> {
        let (mut splitter, mut all) = (Splitter::default(), Vec::new());
        splitter.split(text);
        kind.find(&splitter, |hash, words| all.push((hash, words)));
        all
    }

    #[test]
    fn a_term_has_the_same_hash_wherever_it_stands() {
        let phrases = found(Kind::Phrases, "not bad not bad");
        let of = |words: Range<usize>| phrases.iter().find(|it| it.1 == words).unwrap().0;
        assert_eq!((phrases.len(), of(0..2)), (9, of(2..4)));
        assert_ne!(of(0..2), of(1..3));

        let shared = |one, other| {
            let (one, other) = (found(Kind::Letters, one), found(Kind::Letters, other));
            one.iter().filter(|it| other.iter().any(|theirs| theirs.0 == it.0)).count()
        };
        assert_eq!(shared("fees", "coffee"), 1);
        assert_eq!(shared("ไม่ดีเลย", "อาหารดีมาก"), shared("ดี", "ดี"));
        assert_eq!(shared("zq71", "zq71"), 0);
    }

    #[test]
    fn a_term_that_two_texts_hold_is_not_kept() {
        let texts = ["a secret", "A SECRET!", "a secret too", "a word", "a thing"];
        let [phrases, letters, ..] = KINDS.map(|kind| Terms::common(kind, &texts, 100).hashes);
        assert_eq!((phrases, letters), (vec![found(Kind::Phrases, "a")[0].0], vec![]));
    }
}
