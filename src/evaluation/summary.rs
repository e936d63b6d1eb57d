//! The figures that `eval` prints.

use std::io::{self, Write};

use serde::Serialize;

use super::{Evaluation, Figures, share};
use crate::output::{percent, printable};
use crate::pages::thousands;

#[derive(Serialize)]
pub(crate) struct Summary<'a> {
    texts: usize,
    #[serde(flatten)]
    pub(crate) cascade: Figures,
    dictionary_accuracy: Option<f64>,
    model_accuracy: Option<f64>,
    dictionary_agreement: Option<f64>,
    coverage_at_1_percent: Option<f64>,
    threshold_at_1_percent: Option<f64>,
    coverage_at_2_percent: Option<f64>,
    threshold_at_2_percent: Option<f64>,
    accuracy_lost_at_half_coverage: Option<f64>,
    unknown_word_share: f64,
    pub(crate) fitted_share: f64,
    dictionary_version: &'a str,
    classes: Vec<Class<'a>>,
}

#[derive(Serialize)]
struct Class<'a> {
    label: &'a str,
    texts: usize,
    coverage: Option<f64>,
    /// The share of the answered texts that the dictionary gave this label.
    answered_recall: Option<f64>,
}

impl<'a> Summary<'a> {
    pub(crate) fn new(evaluation: &Evaluation<'a>, threshold: f64) -> Self {
        let Evaluation { dictionary, classes, texts, model, curve, .. } = evaluation;
        let [at_1, at_2] = [0.01, 0.02].map(|rate| model.map(|_| curve.at_disagreement(rate)));
        let model_accuracy = model.and(evaluation.at(1.0).accuracy);
        let at_half = evaluation.at(curve.at_coverage(0.5).threshold).accuracy;
        let class_curves = evaluation.class_curves();
        let classes = classes.labels.iter().zip(class_curves).map(|(label, curve)| {
            let point = curve.at_threshold(threshold);
            Class {
                label,
                texts: point.texts,
                coverage: share(point.answered, point.texts),
                answered_recall: share(point.answered - point.losses, point.answered),
            }
        });
        Self {
            texts: texts.len(),
            cascade: evaluation.at(threshold),
            dictionary_accuracy: evaluation.at(0.0).accuracy,
            model_accuracy,
            dictionary_agreement: evaluation.at(0.0).agreement,
            coverage_at_1_percent: at_1.map(|point| point.coverage()),
            threshold_at_1_percent: at_1.map(|point| point.threshold),
            coverage_at_2_percent: at_2.map(|point| point.coverage()),
            threshold_at_2_percent: at_2.map(|point| point.threshold),
            accuracy_lost_at_half_coverage: model_accuracy.zip(at_half).map(|(a, b)| a - b),
            unknown_word_share: evaluation.unknown_word_share,
            fitted_share: dictionary.fitted_share(texts),
            dictionary_version: dictionary.version(),
            classes: classes.collect(),
        }
    }

    pub(crate) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let cascade = &self.cascade;
        let has_model = cascade.agreement.is_some();
        let unknown = percent(self.unknown_word_share);
        writeln!(out, "{} texts; {unknown} of their words are unknown", thousands(self.texts))?;

        writeln!(out, "\nAt threshold {}", cascade.threshold)?;
        row(out, "answered by the dictionary", Some(percent(cascade.coverage)))?;
        row(out, "accuracy of those answers", cascade.answered_accuracy.map(percent))?;
        if has_model {
            row(out, "accuracy of the cascade", cascade.accuracy.map(percent))?;
            row(out, "agreement with the model", cascade.agreement.map(percent))?;
            row(out, "speed-up", cascade.speedup.map(|times| format!("{times:.2}×")))?;
        }

        writeln!(out, "\nEach alone")?;
        row(out, "dictionary's accuracy", self.dictionary_accuracy.map(percent))?;
        row(out, "model's accuracy", self.model_accuracy.map(percent))?;
        row(out, "their agreement", self.dictionary_agreement.map(percent))?;

        if has_model {
            writeln!(out, "\nBest on these texts (`emb-gam tune` gives a guarantee for others)")?;
        }
        for (rate, coverage, threshold) in [
            (1, self.coverage_at_1_percent, self.threshold_at_1_percent),
            (2, self.coverage_at_2_percent, self.threshold_at_2_percent),
        ] {
            let Some((coverage, threshold)) = coverage.zip(threshold) else { continue };
            let name = format!("coverage at {rate}% disagreement");
            writeln!(out, "  {name:<30}{:>8}  at threshold {threshold}", percent(coverage))?;
        }
        let lost = self.accuracy_lost_at_half_coverage.map(percent);
        row(out, "accuracy lost at 50% coverage", lost)?;
        self.write_classes(out)
    }

    fn write_classes(&self, out: &mut impl Write) -> io::Result<()> {
        let (heading, last) = match self.cascade.accuracy {
            Some(_) => ("By label", "right"),
            None => ("By the model's label", "same"),
        };
        let widest = self.classes.iter().map(|class| class.label.chars().count()).max();
        let width = widest.unwrap_or(0).max(30);
        writeln!(out, "\n{heading:<width$}  {:>8} {:>9} {last:>9}", "texts", "answered")?;
        for class in &self.classes {
            let [coverage, recall] = [class.coverage, class.answered_recall]
                .map(|share| share.map_or_else(|| "-".to_owned(), percent));
            let (label, texts) = (printable(class.label), thousands(class.texts));
            writeln!(out, "  {label:<width$}{texts:>8} {coverage:>9} {recall:>9}")?;
        }
        Ok(())
    }
}

fn row(out: &mut impl Write, name: &str, value: Option<String>) -> io::Result<()> {
    value.map_or(Ok(()), |value| writeln!(out, "  {name:<30}{value:>8}"))
}
