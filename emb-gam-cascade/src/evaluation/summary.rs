//! An evaluation's figures. These fields are the keys of `eval --json`.

use serde::Serialize;

use super::{Evaluation, Figures, share};
use crate::{Bar, Thresholds, TierKind};

/// A class that loses more than this is mostly lost.
const MOSTLY: f64 = 0.5;

#[derive(Serialize)]
pub struct Summary {
    pub texts: usize,
    #[serde(flatten)]
    pub cascade: Figures,
    pub dictionary_accuracy: Option<f64>,
    pub model_accuracy: Option<f64>,
    pub dictionary_agreement: Option<f64>,
    pub coverage_at_1_percent: Option<f64>,
    pub threshold_at_1_percent: Option<f64>,
    pub coverage_at_2_percent: Option<f64>,
    pub threshold_at_2_percent: Option<f64>,
    pub accuracy_lost_at_half_coverage: Option<f64>,
    pub unknown_word_share: f64,
    pub fitted_share: f64,
    pub dictionary_version: String,
    pub tiers: Vec<TierFigures>,
    pub classes: Vec<Class>,
}

#[derive(Serialize)]
pub struct TierFigures {
    pub tier: TierKind,
    pub version: String,
    #[serde(flatten)]
    pub thresholds: Thresholds,
    /// These two are shares of all texts, in the cascade.
    pub coverage: f64,
    pub disagreement: Option<f64>,
    /// These two are of the tier alone, on every text.
    pub accuracy: Option<f64>,
    pub agreement: Option<f64>,
}

#[derive(Serialize)]
pub struct Class {
    pub label: String,
    /// By the file's labels, or else by the model's.
    pub texts: usize,
    pub coverage: Option<f64>,
    /// The share of the answered texts that got this label.
    pub answered_recall: Option<f64>,
    /// How many texts the model gives this label, and the share of them that get another.
    pub model_texts: usize,
    pub miss: Option<f64>,
}

impl Summary {
    /// `fitted_share` is how much of the texts the tiers have learned from.
    pub fn new(evaluation: &Evaluation<'_>, fitted_share: f64) -> Self {
        let Evaluation { texts, model, rows, .. } = evaluation;
        let curve = evaluation.curve();
        let [at_1, at_2] = [0.01, 0.02].map(|rate| model.map(|_| curve.at_disagreement(rate)));
        let model_accuracy = model.and(evaluation.at(1.0).accuracy);
        let at_half = evaluation.at(curve.at_coverage(0.5).threshold).accuracy;
        let tiers = tiers(evaluation);
        let (words, unknown_words) =
            rows.iter().fold((0, 0), |sum, row| (sum.0 + row.words, sum.1 + row.unknown_words));
        Self {
            texts: texts.len(),
            cascade: evaluation.figures(),
            dictionary_accuracy: tiers[0].accuracy,
            model_accuracy,
            dictionary_agreement: tiers[0].agreement,
            coverage_at_1_percent: at_1.map(|point| point.coverage()),
            threshold_at_1_percent: at_1.map(|point| point.threshold),
            coverage_at_2_percent: at_2.map(|point| point.coverage()),
            threshold_at_2_percent: at_2.map(|point| point.threshold),
            accuracy_lost_at_half_coverage: model_accuracy.zip(at_half).map(|(a, b)| a - b),
            unknown_word_share: share(unknown_words, words).unwrap_or(0.0),
            fitted_share,
            dictionary_version: tiers[0].version.clone(),
            tiers,
            classes: classes(evaluation),
        }
    }

    /// The classes of which most texts get another label than the model's.
    pub fn mostly_lost(&self) -> impl Iterator<Item = &Class> {
        self.classes.iter().filter(|class| class.miss.is_some_and(|miss| miss >= MOSTLY))
    }
}

fn tiers(evaluation: &Evaluation<'_>) -> Vec<TierFigures> {
    let Evaluation { cascade, rows, model, truth, .. } = evaluation;
    let answers: Vec<_> = evaluation.answers(cascade.threshold()).collect();
    let of_all = |is_counted: &dyn Fn(usize) -> bool| {
        share((0..rows.len()).filter(|&row| is_counted(row)).count(), rows.len())
    };
    let figures = cascade.stages().iter().enumerate().map(|(tier, stage)| {
        let is_answered = |row: usize| answers[row].is_some_and(|(by, _)| by == tier);
        let matches = |classes: &[usize], row: usize| rows[row].guesses[tier].class == classes[row];
        TierFigures {
            tier: stage.tier.kind(),
            version: stage.tier.version().to_owned(),
            thresholds: cascade.thresholds(tier, Bar::default()),
            coverage: of_all(&is_answered).unwrap_or(0.0),
            disagreement: model
                .and_then(|model| of_all(&|row| is_answered(row) && !matches(model, row))),
            accuracy: truth.and_then(|truth| of_all(&|row| matches(truth, row))),
            agreement: model.and_then(|model| of_all(&|row| matches(model, row))),
        }
    });
    figures.collect()
}

fn classes(evaluation: &Evaluation<'_>) -> Vec<Class> {
    let threshold = evaluation.cascade.threshold();
    let by_reference = evaluation.by_class(threshold, evaluation.reference());
    let by_model = evaluation.by_class(threshold, evaluation.model.unwrap_or_default());
    let counts = evaluation.cascade.labels().iter().zip(by_reference).zip(by_model);
    let classes = counts.map(|((label, count), of_model)| Class {
        label: label.clone(),
        texts: count.texts,
        coverage: share(count.answered, count.texts),
        answered_recall: share(count.answered - count.mistakes, count.answered),
        model_texts: of_model.texts,
        miss: share(of_model.mistakes, of_model.texts),
    });
    classes.collect()
}
