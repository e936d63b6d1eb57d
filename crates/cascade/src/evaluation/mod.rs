//! A cascade's answers on a file, beside the teacher's answers and the file's labels.

mod summary;
mod tally;

use emb_gam_core::curve::Curve;
use serde::Serialize;
pub use summary::{Class, Summary, TierFigures};
pub use tally::Tally;

use crate::cascade::{Bar, Cascade, Guess};
use crate::sift::{Guesses, Scores, Verdict};

/// Answers are those of the cascade's head, in the order of its labels. A text may have no label,
/// and then any cheap answer to it is a loss.
pub struct Evaluation<'a> {
    pub cascade: Cascade,
    pub texts: Vec<&'a str>,
    pub model: Option<&'a [Option<usize>]>,
    pub truth: Option<&'a [Option<usize>]>,
    pub(crate) rows: Vec<Row>,
}

/// What every tier made of one text.
#[derive(Clone, Default)]
pub(crate) struct Row {
    pub(crate) guesses: Guesses,
    /// Only while it is certified: see [`Scores::OfEveryTier`].
    pub(crate) probabilities: Vec<f32>,
    pub(crate) is_unfamiliar: bool,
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
        texts: &[&'a str],
        model: Option<&'a [Option<usize>]>,
        truth: Option<&'a [Option<usize>]>,
    ) -> anyhow::Result<Self> {
        Ok(Self { truth, ..Self::scored(cascade, texts, model, Scores::None)? })
    }

    pub(crate) fn scored(
        cascade: &Cascade,
        texts: &[&'a str],
        model: Option<&'a [Option<usize>]>,
        scores: Scores,
    ) -> anyhow::Result<Self> {
        anyhow::ensure!(!cascade.stages().is_empty(), "the cascade has no tiers to measure yet");
        let row = |Verdict { guesses, scores, unfamiliar, words, unknown_words, .. }| Row {
            guesses,
            probabilities: scores,
            is_unfamiliar: unfamiliar.is_some(),
            words,
            unknown_words,
        };
        let ask_every_tier = Bar::default().raised_to(1.0);
        let rows = cascade.sift_on_every_core(texts, ask_every_tier, scores, row)?;
        Ok(Self { cascade: cascade.clone(), texts: texts.to_vec(), model, truth: None, rows })
    }

    /// At the cascade's own thresholds.
    pub fn figures(&self) -> Figures {
        self.at(self.cascade.threshold())
    }

    pub fn at(&self, threshold: f64) -> Figures {
        let mut totals = tally::Totals::default();
        totals.add(self, threshold);
        totals.figures(self, threshold)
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
        self.rows.iter().map(|row| self.cascade.surest(&row.guesses, Bar::moved_to(0.0)))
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
