//! What calls to a teacher or an encoder take and give, whichever it is.

use std::ops::Range;

use hashbrown::HashMap;

use crate::head::Head;
use crate::model::ModelError;

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// In the order of the labels. Empty if the teacher's reply was no label.
    pub logits: Vec<f32>,
    /// The text was longer than the model can read.
    pub truncated: bool,
}

impl Answer {
    pub fn has_label(&self) -> bool {
        !self.logits.is_empty()
    }

    pub fn under(&self, head: Head) -> Option<usize> {
        self.has_label().then(|| head.answer(&self.logits))
    }
}

/// An encoder that gives a vector for each token, on the caller's thread.
pub trait TokenEncoder: Send + Sync {
    /// The Hugging Face id or folder.
    fn name(&self) -> &str;

    fn fingerprint(&self) -> &str;

    fn width(&self) -> usize;

    /// The vectors, one after another, and each token's bytes in the text. Special tokens have none.
    fn encode(&self, text: &str) -> Result<(Vec<f32>, Vec<Range<usize>>), ModelError>;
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
