//! Fits the temperature on texts that were scored by dictionaries which had not seen them.

use serde_json::{Map, Value};

use crate::Dictionary;
use crate::curve::Curve;
use crate::dictionary::temperature::{Evidence, FEATURES, Temperature};
use crate::fit::minimize::{add_scaled, dot, minimize, ridge};
use crate::fit::{Examples, FitError, Progress};
use crate::head::Head;
use crate::model::top_class;

/// Keeps the temperature near 1 until there are enough texts to say otherwise.
const PENALTY: f32 = 3.0;
const EVALUATIONS: usize = 100;

#[derive(Default)]
pub(super) struct HeldOut(Vec<Scored>);

struct Scored {
    logits: Vec<f32>,
    evidence: Evidence,
    answer: usize,
}

impl HeldOut {
    pub(super) fn add(
        &mut self,
        dictionary: &Dictionary,
        examples: &Examples<'_>,
        texts: impl Iterator<Item = usize>,
    ) {
        let mut scorer = dictionary.scorer();
        self.0.extend(texts.filter_map(|text| {
            let (logits, evidence) = scorer.logits(examples.texts[text])?;
            Some(Scored { logits: logits.to_vec(), evidence, answer: examples.answer(text) })
        }));
    }

    pub(super) fn temperature(
        &self,
        head: Head,
        progress: &dyn Progress,
    ) -> Result<Temperature, FitError> {
        let features: Vec<_> = self.0.iter().map(|scored| scored.evidence.features()).collect();
        let coefficients =
            minimize(vec![0.0; FEATURES], EVALUATIONS, progress, |point, gradient| {
                let mut loss = ridge(PENALTY, point, gradient);
                for (Scored { logits, answer, .. }, features) in self.0.iter().zip(&features) {
                    let scale = (-dot(point, features).clamp(-10.0, 10.0)).exp();
                    let mut errors: Vec<f32> = logits.iter().map(|logit| logit * scale).collect();
                    loss += head.cross_entropy(&mut errors, &head.target(*answer, logits.len()));
                    add_scaled(gradient, -scale * dot(&errors, logits), features);
                }
                loss
            })?;
        Ok(Temperature(coefficients.try_into().expect("there is one for each feature")))
    }

    /// Measured against the fit's labels, whoever gave them.
    pub(super) fn figures(&self, temperature: &Temperature, head: Head) -> Map<String, Value> {
        let curve = Curve::new(self.0.iter().map(|Scored { logits, evidence, answer }| {
            let mut shares: Vec<f32> =
                logits.iter().map(|l| l / temperature.of(evidence)).collect();
            head.activate(&mut shares);
            let (given, sureness) = head.read(top_class(&shares), &shares);
            (sureness, given != *answer)
        }));
        let figures = [
            ("held_out_accuracy", 1.0 - curve.at_threshold(0.0).disagreement()),
            ("held_out_coverage_at_1_percent", curve.at_disagreement(0.01).coverage()),
            ("held_out_coverage_at_2_percent", curve.at_disagreement(0.02).coverage()),
        ];
        let figures = figures.into_iter().filter(|_| curve.texts() > 0);
        figures.map(|(name, share)| (name.into(), ((share * 1e4).round() / 1e4).into())).collect()
    }
}
