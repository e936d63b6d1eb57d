//! An evaluation's figures. These fields are the keys of `eval --json`.

use serde::Serialize;

use super::{Evaluation, Figures, Tally, share};
use crate::cascade::{Bar, Thresholds};

#[derive(Serialize)]
pub struct Summary {
    pub texts: usize,
    /// If not all of them, how many texts the figures for other thresholds are of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled_texts: Option<usize>,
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
    /// The texts that no tier may answer, since they are unlike those it was certified on.
    pub unfamiliar_share: f64,
    pub fitted_share: f64,
    pub tiers: Vec<TierFigures>,
    pub classes: Vec<Class>,
}

#[derive(Serialize)]
pub struct TierFigures {
    pub tier: &'static str,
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
        let mut tally = Tally::default();
        tally.add(evaluation);
        Self::with_sample(&tally, evaluation, fitted_share)
    }

    /// The figures at the cascade's own thresholds are the tally's, and the others the sample's.
    pub fn with_sample(tally: &Tally, sample: &Evaluation<'_>, fitted_share: f64) -> Self {
        let (Evaluation { model, truth, .. }, texts) = (sample, tally.totals.texts);
        let curve = sample.curve();
        let [at_1, at_2] = [0.01, 0.02].map(|rate| model.map(|_| curve.at_disagreement(rate)));
        let at_none = model.and(sample.at(1.0).accuracy);
        let at_half = sample.at(curve.at_coverage(0.5).threshold).accuracy;
        let model_accuracy = model.and(*truth).and(share(tally.model_right, texts));
        let tiers = tiers(tally, sample);
        Self {
            texts,
            sampled_texts: Some(sample.texts.len()).filter(|&sampled| sampled < texts),
            cascade: tally.totals.figures(sample, sample.cascade.threshold()),
            dictionary_accuracy: tiers[0].accuracy,
            model_accuracy,
            dictionary_agreement: tiers[0].agreement,
            coverage_at_1_percent: at_1.map(|point| point.coverage()),
            threshold_at_1_percent: at_1.map(|point| point.threshold),
            coverage_at_2_percent: at_2.map(|point| point.coverage()),
            threshold_at_2_percent: at_2.map(|point| point.threshold),
            accuracy_lost_at_half_coverage: at_none.zip(at_half).map(|(a, b)| a - b),
            unknown_word_share: share(tally.unknown_words, tally.words).unwrap_or(0.0),
            unfamiliar_share: share(tally.unfamiliar, texts).unwrap_or(0.0),
            fitted_share,
            tiers,
            classes: classes(tally, sample.cascade.labels()),
        }
    }
}

fn tiers(
    tally: &Tally,
    Evaluation { cascade, model, truth, .. }: &Evaluation<'_>,
) -> Vec<TierFigures> {
    let of_all = |count| share(count, tally.totals.texts);
    let stages = cascade.stages().iter().zip(&tally.tiers).enumerate();
    let figures = stages.map(|(tier, (stage, count))| TierFigures {
        tier: stage.tier.name(),
        version: stage.tier.version().to_owned(),
        thresholds: cascade.thresholds(tier, Bar::default()),
        coverage: of_all(count.answered).unwrap_or(0.0),
        disagreement: model.and(of_all(count.losses)),
        accuracy: truth.and(of_all(count.right)),
        agreement: model.and(of_all(count.agreeing)),
    });
    figures.collect()
}

fn classes(tally: &Tally, labels: &[String]) -> Vec<Class> {
    let counts = labels.iter().zip(&tally.by_reference).zip(&tally.by_model);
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
