use std::sync::Arc;

use emb_gam_core::calls::{TokenEncoder, runs};
use emb_gam_core::head::{Head, lead};
use emb_gam_core::model::{ModelError, top_class};
use emb_gam_core::words::Splitter;
use emb_gam_core::{Contribution, Explanation, Score};
use hashbrown::HashMap;

use super::blend::cooling;
use super::descent::add_cells;
use super::encoded::{BYTES_PER_PASS, Encoded, features};
use super::file::{Regression, VectorWeights};
use super::neighbours::Shift;
use super::terms::Cell;
use crate::StudentError;
use crate::matrix::{add_scaled, dot};

pub struct RegressionStudent {
    encoder: Option<Arc<dyn TokenEncoder>>,
    regression: Regression,
    version: String,
}

pub struct RegressionScorer<'s> {
    student: &'s RegressionStudent,
    splitter: Splitter,
    cells: Vec<Cell>,
    logits: Vec<f32>,
    probabilities: Vec<f32>,
}

/// What is left to know of a text once its logits are summed.
struct Reading {
    knows_something: bool,
    temperature: f32,
    shift: Option<Shift>,
}

pub(super) fn log_length(words: usize) -> f32 {
    (words as f32).ln_1p()
}

impl RegressionStudent {
    pub fn new(
        encoder: Option<Arc<dyn TokenEncoder>>,
        regression: Regression,
    ) -> Result<Self, StudentError> {
        let needed = regression.encoder();
        let given = encoder.as_ref().map(|it| (it.fingerprint(), it.width()));
        if given != needed.as_ref().map(|it| (it.fingerprint, it.width)) {
            return Err(StudentError::OtherEncoder(needed.map_or("", |it| it.name).to_owned()));
        }
        Ok(Self { version: regression.version(), encoder, regression })
    }

    pub fn labels(&self) -> &[String] {
        &self.regression.header.labels
    }

    pub fn head(&self) -> Head {
        self.regression.header.head
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    /// On a usual core.
    pub fn cost_per_word(&self) -> f64 {
        self.regression.header.seconds_per_word
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.regression.to_bytes()
    }

    pub fn scorer(&self) -> RegressionScorer<'_> {
        let (splitter, logits) = (Splitter::default(), vec![0.0; self.labels().len()]);
        RegressionScorer { student: self, splitter, cells: vec![], logits, probabilities: vec![] }
    }

    /// Empty without an encoder.
    fn encode(&self, texts: &[&str]) -> Result<Vec<Encoded>, ModelError> {
        self.encoder.as_ref().map_or(Ok(Vec::new()), |it| Encoded::of_each(texts, &**it))
    }
}

impl RegressionScorer<'_> {
    /// Also says whether it knew anything. If its encoder fails, `take` has had only the first texts.
    pub fn judge_each(
        &mut self,
        texts: &[&str],
        take: &mut dyn FnMut(Score<'_>, bool),
    ) -> Result<(), ModelError> {
        for texts in runs(texts, BYTES_PER_PASS) {
            let encoded = self.student.encode(texts)?;
            for (at, text) in texts.iter().enumerate() {
                let Reading { knows_something, .. } = self.read(text, encoded.get(at));
                let (class, probabilities) = (top_class(&self.logits), &self.probabilities);
                let score = Score {
                    class,
                    confidence: probabilities[class],
                    probabilities,
                    words: self.splitter.len(),
                    unknown_words: 0,
                    text: &self.splitter,
                };
                take(score, knows_something);
            }
        }
        Ok(())
    }

    /// A contribution for each word. A phrase's is shared among its words.
    pub fn explain(&mut self, text: &str) -> Result<Explanation, ModelError> {
        let encoded = self.student.encode(&[text])?.pop();
        let Reading { temperature, shift, .. } = self.read(text, encoded.as_ref());
        let (class, runner_up) = self.student.head().contest(&mut self.logits);
        let word = |at| Contribution {
            ngram: self.splitter.text(at).to_owned(),
            weight: 0.0,
            span: self.splitter.span(at),
            scopes: Vec::new(),
        };
        let mut contributions: Vec<_> = (0..self.splitter.len()).map(word).collect();
        let mut intercept = self.credit_terms((class, runner_up), &mut contributions);
        if let Some((weights, encoded)) = self.student.regression.of_vectors.as_ref().zip(encoded) {
            let text = (&encoded, shift.as_ref());
            intercept += credit_tokens(weights, text, (class, runner_up), &mut contributions);
        }
        contributions.retain(|word| word.weight != 0.0);
        Ok(Explanation {
            class,
            runner_up,
            confidence: self.probabilities[class],
            probabilities: self.probabilities.clone(),
            intercept,
            margin: intercept + contributions.iter().map(|word| word.weight).sum::<f32>(),
            temperature,
            words: self.splitter.len(),
            unknown_words: 0,
            contributions,
        })
    }

    /// Gives the intercepts' push.
    fn credit_terms(&mut self, contest: (usize, usize), words: &mut [Contribution]) -> f32 {
        let mut intercept = 0.0;
        for (terms, weights) in &self.student.regression.terms {
            intercept += lead(weights.row(0), contest);
            let mut places = HashMap::<u32, Vec<usize>>::new();
            terms.find(&self.splitter, |column, at| places.entry(column).or_default().extend(at));
            terms.read(&self.splitter, &mut self.cells);
            for &(column, value) in &self.cells {
                let push = value * lead(weights.row(1 + column as usize), contest);
                let places = &places[&column];
                places.iter().for_each(|&at| words[at].weight += push / places.len() as f32);
            }
        }
        intercept
    }

    fn read(&mut self, text: &str, encoded: Option<&Encoded>) -> Reading {
        let Regression { header, terms, of_vectors } = &self.student.regression;
        self.splitter.split(text);
        self.logits.fill(0.0);
        let mut knows_something = encoded.is_some() && !self.splitter.is_empty();
        for (terms, weights) in terms {
            terms.read(&self.splitter, &mut self.cells);
            add_cells(&mut self.logits, weights, &self.cells);
            knows_something |= !self.cells.is_empty();
        }
        let shift = of_vectors.as_ref().zip(encoded).and_then(|(vectors, encoded)| {
            let features = features(&vectors.folds, &encoded.sum, &encoded.extremes.values);
            add_scaled(&mut self.logits, 1.0, &vectors.weights.affine(&features));
            vectors.neighbours.shift(&mut self.logits, &encoded.sum)
        });
        let [power, usual] = header.temperature.unwrap_or_default();
        let scale = cooling(power, log_length(self.splitter.len()) - usual);
        self.probabilities.clear();
        self.probabilities.extend(self.logits.iter().map(|logit| logit * scale));
        header.head.activate(&mut self.probabilities);
        Reading { knows_something, temperature: scale.recip(), shift }
    }
}

/// Gives the push of the intercept, and of the tokens that are in no word.
fn credit_tokens(
    VectorWeights { folds, weights, .. }: &VectorWeights,
    (Encoded { vectors, spans, sum, extremes }, shift): (&Encoded, Option<&Shift>),
    contest: (usize, usize),
    words: &mut [Contribution],
) -> f32 {
    let mut leads = Vec::from_iter((0..weights.rows()).map(|row| lead(weights.row(row), contest)));
    let of_extremes = leads.split_off(leads.len() - extremes.values.len());
    leads = folds.unfold(&leads, sum);
    if let Some(Shift { sides, direction }) = shift {
        add_scaled(&mut leads[1..], lead(sides, contest), direction);
    }
    let mut intercept = leads[0];
    for (token, span) in spans.iter().enumerate() {
        let push = dot(vectors.row(token), &leads[1..]) + extremes.push_of(token, &of_extremes);
        let at = words.partition_point(|word| word.span.end <= span.start);
        match words.get_mut(at).filter(|word| word.span.start < span.end) {
            Some(word) => word.weight += push,
            None => intercept += push,
        }
    }
    intercept
}
