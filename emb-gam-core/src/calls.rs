//! What a call to a teacher takes and gives, whichever teacher it is.

use hashbrown::HashMap;

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// In the order of the labels.
    pub logits: Vec<f32>,
    /// The text was longer than the model can read.
    pub truncated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Request,
    /// Runs when no request waits, and is refused first.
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
