//! A cascade's answers on a file, beside the teacher's answers and the file's labels.

mod summary;
mod tally;

use emb_gam_core::curve::Curve;
use rayon::prelude::*;
use serde::Serialize;
pub use summary::{Class, Summary, TierFigures};
pub use tally::Tally;

use crate::certificate::{Certificate, CertifiedTier};
use crate::sift::MAX_TIERS;
use crate::teacher::Facts;
use crate::{Bar, Cascade, Guess, Promise, Scores};

/// Answers are those of the cascade's head, in the order of its labels. A text may have no label,
/// and then any cheap answer to it is a loss.
pub struct Evaluation<'a> {
    pub cascade: Cascade,
    pub texts: &'a [&'a str],
    pub model: Option<&'a [Option<usize>]>,
    pub truth: Option<&'a [Option<usize>]>,
    pub(crate) rows: Vec<Row>,
}

/// What every tier made of one text.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) guesses: [Guess; MAX_TIERS],
    pub(crate) words: usize,
    pub(crate) unknown_words: usize,
}

/// The cascade at one threshold. A figure is `None` where it lacks labels, a model or texts.
#[derive(Clone, Copy, Serialize)]
pub struct Figures {
    /// The last tier's.
    pub threshold: f64,
    pub coverage: f64,
    /// Of the cascade. Without a model, the last tier's guesses stand for the unsure texts.
    pub accuracy: Option<f64>,
    /// Of the cheap tiers, on the texts that they answer.
    pub answered_accuracy: Option<f64>,
    /// Of the cascade with the model alone.
    pub agreement: Option<f64>,
    pub disagreement: Option<f64>,
    /// How many times fewer texts the model sees.
    pub speedup: Option<f64>,
}

/// Of some texts, how many a cheap tier answers, and how many of those answers are not the class.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub texts: usize,
    pub answered: usize,
    pub mistakes: usize,
}

impl<'a> Evaluation<'a> {
    pub fn new(
        cascade: &Cascade,
        texts: &'a [&'a str],
        model: Option<&'a [Option<usize>]>,
        truth: Option<&'a [Option<usize>]>,
    ) -> Self {
        let ask_every_tier = Bar { at_least: 1.0, ..Bar::default() };
        let rows = cascade.sift_on_every_core(texts, ask_every_tier, Scores::None).map(|verdict| {
            let guesses =
                std::array::from_fn(|at| verdict.guesses().get(at).copied().unwrap_or_default());
            Row { guesses, words: verdict.words, unknown_words: verdict.unknown_words }
        });
        Self { cascade: cascade.clone(), texts, model, truth, rows: rows.collect() }
    }

    /// Moves to the loosest thresholds that keep the promise. These texts must be a random sample
    /// of the traffic, and new to every tier.
    pub fn certify(&mut self, promise: &Promise, teacher: &Facts) -> anyhow::Result<Certificate> {
        let answers = self.model.expect("certifying needs the teacher's answers");
        self.cascade = promise.keep(&self.cascade, &self.rows, answers)?;
        let tiers = self.cascade.stages().iter().enumerate().map(|(tier, stage)| CertifiedTier {
            tier: stage.tier.kind(),
            version: stage.tier.version().to_owned(),
            thresholds: self.cascade.thresholds(tier, Bar::default()),
        });
        let figures = self.figures();
        Ok(Certificate {
            tiers: tiers.collect(),
            teacher: teacher.into(),
            promise: promise.clone(),
            texts: self.texts.len(),
            coverage: figures.coverage,
            disagreement: figures.disagreement.unwrap_or_default(),
        })
    }

    /// At the cascade's own thresholds.
    pub fn figures(&self) -> Figures {
        self.at(self.cascade.threshold())
    }

    pub fn at(&self, threshold: f64) -> Figures {
        let mut outcome = tally::Outcome::default();
        outcome.add(self, threshold);
        outcome.figures(self, threshold)
    }

    /// For each text, the tier that answers it and its class.
    pub(crate) fn answers(&self, threshold: f64) -> impl Iterator<Item = Option<(usize, usize)>> {
        let is_moved = threshold != self.cascade.threshold();
        let bar = Bar { moved_to: is_moved.then_some(threshold), ..Bar::default() };
        self.rows.iter().map(move |row| {
            let tier = self.cascade.answering(&row.guesses, bar)?;
            Some((tier, row.guesses[tier].answer))
        })
    }

    /// For each text, the tier that takes it first as the threshold falls, and that tier's guess.
    pub fn surest(&self) -> impl Iterator<Item = (usize, Guess)> {
        let (cascade, last) = (&self.cascade, self.cascade.stages().len() - 1);
        self.rows.iter().map(move |row| {
            let may_answer =
                |&tier: &usize| cascade.is_sure(tier, row.guesses[tier], Bar::moved_to(0.0));
            let guesses = (0..=last).filter(may_answer).map(|tier| (tier, row.guesses[tier]));
            let unsure = (last, Guess { sureness: 0.0, ..row.guesses[last] });
            guesses.max_by(|a, b| a.1.sureness.total_cmp(&b.1.sureness)).unwrap_or(unsure)
        })
    }

    /// Counts the answers that differ from the model's; none if there is no model.
    pub fn curve(&self) -> Curve {
        let differs = |row: usize, class| self.model.is_some_and(|model| model[row] != Some(class));
        Curve::new(
            self.surest().enumerate().map(|(row, (_, g))| (g.sureness, differs(row, g.answer))),
        )
    }

    /// What the cheap tiers are judged against: the labels, or else the model.
    pub fn reference(&self) -> &'a [Option<usize>] {
        self.truth.or(self.model).unwrap_or_default()
    }

    /// A count for the texts that `answers` put in each class.
    pub fn by_class(&self, threshold: f64, answers: &[Option<usize>]) -> Vec<Count> {
        let mut counts = vec![Count::default(); self.cascade.labels().len()];
        let head = self.cascade.head();
        for (cheap, &answer) in self.answers(threshold).zip(answers) {
            for class in answer.into_iter().flat_map(|answer| head.classes(answer)) {
                counts[class].texts += 1;
                counts[class].answered += usize::from(cheap.is_some());
                counts[class].mistakes +=
                    usize::from(cheap.is_some_and(|(_, given)| !head.has(given, class)));
            }
        }
        counts
    }
}

pub fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
