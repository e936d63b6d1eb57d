//! What the teacher said about a text.

use emb_gam_core::head::Head;

#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    pub text: &'a str,
    /// Its answer, and its logits in the order of its labels; unless it gave the text no label.
    pub taught: Option<(usize, &'a [f32])>,
}

impl<'a> Lesson<'a> {
    pub fn each(texts: &[&'a str], logits: &'a [Option<Vec<f32>>], head: Head) -> Vec<Self> {
        let taught = |logits| (head.answer(logits), logits);
        let rows = texts.iter().zip(logits);
        rows.map(|(text, row)| Self { text, taught: row.as_deref().map(taught) }).collect()
    }

    pub fn answer(&self) -> Option<usize> {
        self.taught.map(|(answer, _)| answer)
    }

    /// The text and its logits.
    pub fn example(&self) -> Option<(&'a str, &'a [f32])> {
        self.taught.map(|(_, logits)| (self.text, logits))
    }
}
