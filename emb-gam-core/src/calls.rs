//! What calls to a teacher or an encoder take and give, whichever it is.

use std::ops::Range;

use hashbrown::HashMap;

use crate::head::Head;
use crate::model::ModelError;

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// In the order of the labels.
    pub logits: Vec<f32>,
    /// The text was longer than the model can read.
    pub truncated: bool,
}

/// What a teacher that is working makes of one text.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Answer(Answer),
    /// It said something else, which starts so. That may quote the text, so it is never logged.
    NoLabel(String),
    /// It refuses this text, or fails on it, while it takes others. That may pass.
    Refused,
}

impl Reply {
    /// A logit that is not a finite number is a failure on this text.
    pub fn of(answer: Answer) -> Self {
        let is_finite = answer.logits.iter().all(|logit| logit.is_finite());
        if is_finite { Self::Answer(answer) } else { Self::Refused }
    }

    pub fn answer(&self) -> Option<&Answer> {
        if let Self::Answer(answer) = self { Some(answer) } else { None }
    }

    pub fn under(&self, head: Head) -> Option<usize> {
        self.answer().map(|answer| head.answer(&answer.logits))
    }
}

/// An encoder that gives a vector for each token, on the caller's thread.
pub trait TokenEncoder: Send + Sync {
    /// The Hugging Face id or folder.
    fn name(&self) -> &str;

    fn fingerprint(&self) -> &str;

    fn width(&self) -> usize;

    /// In one pass. No text's vectors depend on the others.
    fn encode(&self, texts: &[&str]) -> Result<Vec<TokenVectors>, ModelError>;
}

/// The vectors, one after another, and each token's bytes in the text. Special tokens have none.
pub type TokenVectors = (Vec<f32>, Vec<Range<usize>>);

/// Cuts the texts into runs that are no longer than `bytes` as lines, or else have one text.
pub fn runs<T: AsRef<str>>(texts: &[T], bytes: usize) -> impl Iterator<Item = &[T]> {
    let (mut spent, length) = (0, |text: &T| text.as_ref().len() + 1);
    texts.chunk_by(move |last, next| {
        spent += length(last);
        let fits = spent + length(next) <= bytes;
        if !fits {
            spent = 0;
        }
        fits
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Request,
    /// Gets a small share of a busy teacher.
    Background,
}

/// Each text once, and where among those each of `texts` is.
pub fn without_repeats<'a>(texts: impl Iterator<Item = &'a str>) -> (Vec<&'a str>, Vec<usize>) {
    let (mut distinct, mut seen) = (Vec::new(), HashMap::new());
    let position = |text| {
        *seen.entry(text).or_insert_with(|| {
            distinct.push(text);
            distinct.len() - 1
        })
    };
    let positions = texts.map(position).collect();
    (distinct, positions)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_run_is_as_long_as_fits_and_a_long_text_runs_alone() {
        let texts = ["a", "b", "c", "a long one", "", "", "", "", ""];
        let runs: Vec<usize> = super::runs(&texts, 4).map(<[_]>::len).collect();
        assert_eq!(runs, [2, 1, 1, 4, 1]);
    }
}
