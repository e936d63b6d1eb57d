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

pub(crate) use splitter::{Key, key_of};
pub use splitter::{Splitter, Splitting};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    /// As a dictionary spells it.
    pub text: String,
    /// Bytes of the original text.
    pub span: Range<usize>,
}

impl Splitting {
    /// For a file that names none.
    pub fn first() -> Self {
        Self::WholeRuns
    }

    pub fn split(self, text: &str) -> Vec<Word> {
        let mut splitter = Splitter::new(self);
        splitter.split(text);
        let word = |at| Word { text: splitter.text(at).to_owned(), span: splitter.span(at) };
        (0..splitter.len()).map(word).collect()
    }

    /// The words of `text` with a space between them: the way a dictionary spells an n-gram.
    pub fn spell(self, text: &str) -> String {
        let mut splitter = Splitter::new(self);
        splitter.split(text);
        splitter.texts().collect::<Vec<_>>().join(" ")
    }
}

pub fn split(text: &str) -> Vec<Word> {
    Splitting::default().split(text)
}

pub fn spell(text: &str) -> String {
    Splitting::default().spell(text)
}

/// Whether a word from [`split`] is only a punctuation mark.
pub fn is_punctuation(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_punctuation())
}
