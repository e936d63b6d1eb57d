//! Splits text into words, the same way for raw text and for corpora that are already split.
//!
//! Case, accents, quotation marks and single hyphens are dropped. English clitics are words of
//! their own (`do n't`, `it 's`), and so is each punctuation mark, emoji and CJK character. Thai,
//! Lao, Burmese and Khmer are cut into letters, each with its vowels and marks.

mod normalize;
mod splitter;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use splitter::Splitter;
pub(crate) use splitter::{Key, key_of};

/// Names these rules in a dictionary's file. Other rules would need another name.
pub const RULES: &str = "folded-clitics-1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    /// As a dictionary spells it.
    pub text: String,
    /// Bytes of the original text.
    pub span: Range<usize>,
}

pub fn split(text: &str) -> Vec<Word> {
    let mut splitter = Splitter::default();
    splitter.split(text);
    let word = |at| Word { text: splitter.text(at).to_owned(), span: splitter.span(at) };
    (0..splitter.len()).map(word).collect()
}

/// The words of `text` with a space between them: the way a dictionary spells an n-gram.
pub fn spell(text: &str) -> String {
    let mut splitter = Splitter::default();
    splitter.split(text);
    splitter.texts().collect::<Vec<_>>().join(" ")
}

/// Whether it is a whole word of Thai or a like script, as earlier releases stored them.
pub(crate) fn is_unsplit(word: &str) -> bool {
    word.contains(normalize::is_unspaced_letter) && split(word).len() > 1
}

/// Whether a word from [`split`] is only a punctuation mark.
pub fn is_punctuation(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_punctuation())
}
