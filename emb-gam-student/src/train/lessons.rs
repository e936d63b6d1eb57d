//! What a student is trained on.

use emb_gam_core::model::softmax;
use emb_gam_core::words::Splitter;

use super::Words;
use crate::matrix::Matrix;
use crate::vocabulary::Token;

/// The teacher's logits are divided by this, so that how sure it is teaches too.
const SOFTENING: f32 = 5.0;

/// The texts as the student reads them, and what it should answer.
pub struct Lessons<'a> {
    pub(super) labels: &'a [String],
    pub(super) words: &'a Words,
    tokens: Vec<Token>,
    /// Where each text's tokens start, and where the last ones end.
    starts: Vec<usize>,
    pub(super) targets: Matrix,
    splitter: Splitter,
}

impl<'a> Lessons<'a> {
    pub fn new(labels: &'a [String], words: &'a Words) -> Self {
        let (targets, splitter) = (Matrix::zeros(0, labels.len()), Splitter::default());
        Self { labels, words, tokens: Vec::new(), starts: vec![0], targets, splitter }
    }

    /// Takes a text with the teacher's logits.
    pub fn add(&mut self, text: &str, logits: &[f32]) {
        self.words.vocabulary.read(text, &mut self.splitter, &mut self.tokens);
        self.starts.push(self.tokens.len());
        self.targets.values.extend(logits.iter().map(|logit| logit / SOFTENING));
        softmax(self.targets.row_mut(self.texts() - 1));
    }

    pub fn texts(&self) -> usize {
        self.targets.rows()
    }

    pub fn words_read(&self) -> usize {
        self.tokens.len()
    }

    pub(super) fn tokens(&self, text: usize) -> &[Token] {
        &self.tokens[self.starts[text]..self.starts[text + 1]]
    }
}
