use std::ops::Range;
use std::sync::Arc;

use emb_gam_core::calls::{TokenEncoder, TokenVectors, runs};
use emb_gam_core::head::{Head, lead};
use emb_gam_core::model::{ModelError, top_class};
use emb_gam_core::words::Splitter;
use emb_gam_core::{Contribution, Explanation, Score};

use super::extremes::Extremes;
use super::file::EncoderHead;
use super::folds::Folds;
use super::neighbours::Shift;
use crate::StudentError;
use crate::matrix::{Matrix, add_scaled, dot, length};

/// A short text alone spends most of its time waiting for the weights, so texts share a pass.
pub(super) const BYTES_PER_PASS: usize = 1024;

pub struct EncoderStudent {
    encoder: Arc<dyn TokenEncoder>,
    pub(super) head: EncoderHead,
    version: String,
}

pub struct EncoderScorer<'s> {
    student: &'s EncoderStudent,
    splitter: Splitter,
    probabilities: Vec<f32>,
}

/// A text's tokens.
pub(super) struct Encoded {
    /// Scaled so that their sum has a length of one.
    vectors: Matrix,
    spans: Vec<Range<usize>>,
    pub(super) sum: Vec<f32>,
    pub(super) extremes: Extremes,
}

impl Encoded {
    pub(super) fn of_each(
        texts: &[&str],
        encoder: &dyn TokenEncoder,
    ) -> Result<Vec<Self>, ModelError> {
        let encoded = encoder.encode(texts)?.into_iter();
        Ok(encoded.map(|tokens| Self::new(tokens, encoder.width())).collect())
    }

    fn new((values, spans): TokenVectors, columns: usize) -> Self {
        let (mut vectors, mut sum) = (Matrix { values, columns }, vec![0.0; columns]);
        (0..vectors.rows()).for_each(|token| add_scaled(&mut sum, 1.0, vectors.row(token)));
        let length = length(&sum);
        vectors.values.iter_mut().chain(&mut sum).for_each(|value| *value /= length);
        Self { extremes: Extremes::of(&vectors, &sum), vectors, spans, sum }
    }
}

/// What the head has a weight for.
pub(super) fn features(folds: &Folds, sum: &[f32], extremes: &[f32]) -> Vec<f32> {
    [sum, &folds.distances(sum), extremes].concat()
}

impl EncoderStudent {
    pub fn new(encoder: Arc<dyn TokenEncoder>, head: EncoderHead) -> Result<Self, StudentError> {
        if encoder.fingerprint() != head.header.fingerprint
            || encoder.width() + 1 != head.folds.0.rows()
        {
            return Err(StudentError::OtherEncoder(encoder.name().to_owned()));
        }
        Ok(Self { version: head.version(), encoder, head })
    }

    pub fn labels(&self) -> &[String] {
        &self.head.header.labels
    }

    pub fn head(&self) -> Head {
        self.head.header.head
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    /// As measured when it was trained.
    pub fn timed_per_word(&self) -> f64 {
        self.head.header.seconds_per_word
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.head.to_bytes()
    }

    pub fn scorer(&self) -> EncoderScorer<'_> {
        EncoderScorer { student: self, splitter: Splitter::default(), probabilities: Vec::new() }
    }
}

impl EncoderScorer<'_> {
    /// Also says whether it read anything. If its encoder fails, `take` has had only the first texts.
    pub fn judge_each(
        &mut self,
        texts: &[&str],
        take: &mut dyn FnMut(Score<'_>, bool),
    ) -> Result<(), ModelError> {
        for texts in runs(texts, BYTES_PER_PASS) {
            let encoded = Encoded::of_each(texts, &*self.student.encoder)?;
            for (text, encoded) in texts.iter().zip(&encoded) {
                let class = top_class(&self.read(text, encoded).0);
                let (probabilities, words) = (&self.probabilities, self.splitter.len());
                let confidence = probabilities[class];
                let score = Score {
                    class,
                    confidence,
                    probabilities,
                    words,
                    unknown_words: 0,
                    text: &self.splitter,
                };
                take(score, words > 0);
            }
        }
        Ok(())
    }

    /// A contribution for each word. The tokens that are in no word count toward the intercept.
    pub fn explain(&mut self, text: &str) -> Result<Explanation, ModelError> {
        let encoded = Encoded::of_each(&[text], &*self.student.encoder)?.remove(0);
        let (mut logits, shift) = self.read(text, &encoded);
        let (class, runner_up) = self.student.head().contest(&mut logits);
        let (weights, words) = (&self.student.head.weights, self.splitter.len());
        let word = |at| Contribution {
            ngram: self.splitter.text(at).to_owned(),
            weight: 0.0,
            span: self.splitter.span(at),
            scopes: Vec::new(),
        };
        let mut contributions: Vec<_> = (0..words).map(word).collect();
        let mut leads: Vec<f32> =
            (0..weights.rows()).map(|row| lead(weights.row(row), (class, runner_up))).collect();
        let Encoded { vectors, spans, sum, extremes } = &encoded;
        let of_extremes = leads.split_off(leads.len() - extremes.values.len());
        leads = self.student.head.folds.unfold(&leads, sum);
        if let Some(Shift { sides, direction }) = &shift {
            add_scaled(&mut leads[1..], lead(sides, (class, runner_up)), direction);
        }
        let mut intercept = leads[0];
        for (token, span) in spans.iter().enumerate() {
            let push = dot(vectors.row(token), &leads[1..]) + extremes.push_of(token, &of_extremes);
            let at = contributions.partition_point(|word| word.span.end <= span.start);
            match contributions.get_mut(at).filter(|word| word.span.start < span.end) {
                Some(word) => word.weight += push,
                None => intercept += push,
            }
        }
        // Those past the encoder's last token.
        contributions.retain(|word| word.weight != 0.0);
        Ok(Explanation {
            class,
            runner_up,
            confidence: self.probabilities[class],
            probabilities: self.probabilities.clone(),
            intercept,
            margin: intercept + contributions.iter().map(|word| word.weight).sum::<f32>(),
            temperature: 1.0,
            words,
            unknown_words: 0,
            contributions,
        })
    }

    fn read(&mut self, text: &str, encoded: &Encoded) -> (Vec<f32>, Option<Shift>) {
        let head = &self.student.head;
        self.splitter.split(text);
        let features = features(&head.folds, &encoded.sum, &encoded.extremes.values);
        let mut logits = head.weights.affine(&features);
        let shift = head.neighbours.shift(&mut logits, &encoded.sum);
        self.probabilities.clone_from(&logits);
        head.header.head.activate(&mut self.probabilities);
        (logits, shift)
    }
}
