//! What a student is trained on.

use emb_gam_core::head::Head;
use emb_gam_core::model::top_class;
use emb_gam_core::words::Splitter;

use super::Words;
use crate::Student;
use crate::matrix::Matrix;
use crate::vocabulary::Token;

/// The teacher's logits are divided by one of these, so that how sure it is teaches too: the
/// largest that leaves its own answers this much probability, on average.
const SOFTENINGS: [f32; 4] = [5.0, 3.0, 2.0, 1.5];
const KEPT_BY_THE_ANSWER: f32 = 0.7;

/// The texts as the student reads them, and what it should answer.
pub struct Lessons<'a> {
    pub(super) labels: &'a [String],
    pub(super) head: Head,
    pub(super) words: &'a Words,
    /// A student of its size goes on from this one, which must have the same labels.
    pub earlier: Option<&'a Student>,
    tokens: Vec<Token>,
    /// Where each text's tokens start, and where the last ones end.
    starts: Vec<usize>,
    logits: Matrix,
    splitter: Splitter,
}

impl<'a> Lessons<'a> {
    pub fn new(labels: &'a [String], head: Head, words: &'a Words) -> Self {
        let (logits, splitter) = (Matrix::zeros(0, labels.len()), Splitter::default());
        Self {
            labels,
            head,
            words,
            earlier: None,
            tokens: Vec::new(),
            starts: vec![0],
            logits,
            splitter,
        }
    }

    /// Takes a text with the teacher's logits.
    pub fn add(&mut self, text: &str, logits: &[f32]) {
        self.words.vocabulary.read(text, &mut self.splitter, &mut self.tokens);
        self.starts.push(self.tokens.len());
        self.logits.values.extend_from_slice(logits);
    }

    /// A row of probabilities for each text.
    pub(super) fn targets(&self) -> Matrix {
        let softened = |by: f32| {
            let mut targets = self.logits.clone();
            targets.values.iter_mut().for_each(|logit| *logit /= by);
            targets.values.chunks_mut(targets.columns).for_each(|row| self.head.activate(row));
            targets
        };
        let keeps_enough = |targets: &Matrix| {
            let kept = targets
                .values
                .chunks(targets.columns)
                .map(|row| self.head.read(top_class(row), row).1);
            kept.sum::<f32>() >= KEPT_BY_THE_ANSWER * self.texts() as f32
        };
        SOFTENINGS.into_iter().map(softened).find(keeps_enough).unwrap_or_else(|| softened(1.0))
    }

    pub fn texts(&self) -> usize {
        self.logits.rows()
    }

    pub fn words_read(&self) -> usize {
        self.tokens.len()
    }

    pub(super) fn tokens(&self, text: usize) -> &[Token] {
        &self.tokens[self.starts[text]..self.starts[text + 1]]
    }
}
