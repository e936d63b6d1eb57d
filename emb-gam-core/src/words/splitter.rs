//! The one splitter behind scoring, fitting and editing.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::normalize::fold;

/// A word of at most [`KEY_BYTES`], padded with zeros: it hashes and compares as two integers.
pub(crate) type Key = (u64, u64);

const KEY_BYTES: usize = 16;
/// Zeros after the text, so that a whole key can be read at any position.
const PADDING: &str = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
const CLITICS: [&[u8]; 6] = [b"s", b"re", b"ve", b"ll", b"d", b"m"];

pub(crate) fn key_of(word: &str) -> Option<Key> {
    let mut padded = [0; KEY_BYTES];
    padded.get_mut(..word.len())?.copy_from_slice(word.as_bytes());
    Some(halves(u128::from_le_bytes(padded)))
}

const fn mixed(word: u128) -> u64 {
    let folded =
        (word as u64 ^ 0x243f_6a88_85a3_08d3) as u128 * (word >> 64 ^ 0x9e37_79b9_7f4a_7c15);
    (folded as u64 ^ (folded >> 64) as u64).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// A stored file names the rules that its words were split by, and keeps them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Splitting {
    /// A run of Thai or a like script is one word.
    #[serde(rename = "folded-clitics-1")]
    WholeRuns,
    #[default]
    #[serde(rename = "folded-clitics-2")]
    Syllables,
}

/// Holds the words of the last text that it split, in buffers that it reuses.
#[derive(Debug, Default, PartialEq)]
pub struct Splitter {
    splitting: Splitting,
    folded: String,
    /// For each byte of `folded`: 0 in a word, 0xff outside one.
    breaks: Vec<u8>,
    /// Where each byte of `folded` came from. Empty for ASCII, whose bytes do not move.
    sources: Vec<Range<usize>>,
    words: Vec<Range<usize>>,
}

impl Splitter {
    pub fn new(splitting: Splitting) -> Self {
        Self { splitting, ..Self::default() }
    }

    pub fn split(&mut self, text: &str) {
        self.folded.clear();
        self.sources.clear();
        if text.is_ascii() {
            self.folded.push_str(text);
            self.folded.make_ascii_lowercase();
        } else {
            fold(text, self.splitting == Splitting::Syllables, &mut self.folded, &mut self.sources);
        }
        let end = self.folded.len();
        self.folded.push_str(PADDING);
        self.breaks.clear();
        self.breaks.extend(self.folded.as_bytes().iter().map(|&byte| {
            let in_word = byte.is_ascii_lowercase() | byte.is_ascii_digit() | !byte.is_ascii();
            if in_word { 0 } else { 0xff }
        }));
        self.words.clear();
        let mut at = 0;
        while at < end {
            at = if self.breaks[at] == 0 { self.take_word(at) } else { self.take_mark(at) };
        }
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn text(&self, word: usize) -> &str {
        &self.folded[self.words[word].clone()]
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|word| self.text(word))
    }

    /// What [`key_of`] gives for this word, without a copy of unknown length.
    #[inline]
    pub(crate) fn key(&self, word: usize) -> Option<Key> {
        let Range { start, end } = self.words[word];
        let spare_bytes = KEY_BYTES.checked_sub(end - start)?;
        Some(halves(sixteen(self.folded.as_bytes(), start) & (u128::MAX >> (8 * spare_bytes))))
    }

    /// A well-mixed hash of each word's first sixteen bytes. Certificates store bits of these, so
    /// it never changes.
    #[inline]
    pub fn hashes(&self) -> impl Iterator<Item = u64> {
        self.words.iter().map(|word| {
            let spare_bytes = KEY_BYTES.saturating_sub(word.len());
            mixed(sixteen(self.folded.as_bytes(), word.start) & (u128::MAX >> (8 * spare_bytes)))
        })
    }

    /// Those of the marks that end a sentence.
    pub const SENTENCE_ENDS: [u64; 4] =
        [mixed(b'.' as u128), mixed(b'!' as u128), mixed(b'?' as u128), mixed(0x82_80_e3)];

    pub fn span(&self, word: usize) -> Range<usize> {
        let Range { start, end } = self.words[word];
        if self.sources.is_empty() {
            return start..end;
        }
        self.sources[start].start..self.sources[end - 1].end
    }

    /// Reads sixteen bytes at a time: a loop over bytes would mispredict each word's end.
    #[inline]
    fn end_of_run(&self, mut at: usize) -> usize {
        loop {
            let run = sixteen(&self.breaks, at).trailing_zeros() as usize / 8;
            at += run;
            if run < KEY_BYTES {
                return at;
            }
        }
    }

    /// Takes the word that starts here, and returns where to go on.
    #[inline]
    fn take_word(&mut self, start: usize) -> usize {
        let bytes = self.folded.as_bytes();
        let mut end = self.end_of_run(start);
        if bytes[end] == b' ' {
            self.words.push(start..end);
            return end + 1;
        }
        while matches!(bytes[end - 1..end + 2], [b'0'..=b'9', b'.' | b',', b'0'..=b'9']) {
            end = self.end_of_run(end + 1);
        }
        if bytes[end - 1..].starts_with(b"n't") && self.breaks[end + 2] != 0 {
            if end - 1 > start {
                self.words.push(start..end - 1);
            }
            self.words.push(end - 1..end + 2);
            return end + 2;
        }
        self.words.push(start..end);
        end
    }

    /// Takes or skips whatever is here that is not a letter or digit.
    fn take_mark(&mut self, start: usize) -> usize {
        let bytes = self.folded.as_bytes();
        let end = match bytes[start] {
            b'\'' => {
                let end = self.end_of_run(start + 1);
                if !CLITICS.contains(&&bytes[start + 1..end]) {
                    return start + 1;
                }
                self.words.push(start..end);
                return end;
            }
            b'-' if bytes[start + 1] == b'-' => start + 2,
            b'-' if matches!(&bytes[start..start + 5], b"-lrb-" | b"-rrb-") => {
                // The Penn Treebank's way to write a bracket.
                let bracket = if bytes[start + 1] == b'l' { "(" } else { ")" };
                self.folded.replace_range(start..=start, bracket);
                self.take_mark(start);
                return start + 5;
            }
            b'-' | b'"' | b'`' | b'\\' => return start + 1,
            mark if mark.is_ascii_punctuation() => start + 1,
            _ => return start + 1,
        };
        // "!!!" and "! ! !" are both one mark.
        let repeats = self
            .words
            .last()
            .is_some_and(|last| bytes[last.start] == bytes[start] && last.len() == end - start);
        if !repeats {
            self.words.push(start..end);
        }
        end
    }
}

#[inline]
fn sixteen(bytes: &[u8], at: usize) -> u128 {
    u128::from_le_bytes(*bytes[at..].first_chunk().expect("the text is padded"))
}

#[inline]
fn halves(bytes: u128) -> Key {
    (bytes as u64, (bytes >> 64) as u64)
}
