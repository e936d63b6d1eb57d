//! Weighs several regressions against each other, by their logits for texts that they have not seen.

use emb_gam_core::fit::{FitError, Progress, minimize};
use emb_gam_core::head::Head;

use crate::matrix::{Matrix, add_scaled, dot};

/// A handful of numbers learn nothing from more.
const MOST_TEXTS: usize = 3_000;
const EVALUATIONS: usize = 25;
/// Keeps the weights near equal until there are enough texts to say otherwise.
const PENALTY: f32 = 2.0;

/// A text that no regression was fitted on.
pub(super) struct Unseen {
    /// A row for the prior, then one for each regression.
    pub(super) logits: Matrix,
    /// The logarithm of its length, less that of a usual text.
    pub(super) length: f32,
    pub(super) answer: usize,
}

pub(super) struct Blend {
    /// For the prior, then for each regression.
    pub(super) weights: Vec<f32>,
    /// The temperature is the length to this power.
    pub(super) power: f32,
    /// The mean cross-entropy of the texts that it was fitted on.
    pub(super) loss: f64,
}

impl Blend {
    /// Only the first `parts` rows of the logits count.
    pub(super) fn fit<'u>(
        texts: impl Iterator<Item = &'u Unseen>,
        (parts, head): (usize, Head),
        progress: &dyn Progress,
    ) -> Result<Self, FitError> {
        let with_target = |it: &'u Unseen| (it, head.target(it.answer, it.logits.columns));
        let texts = Vec::from_iter(texts.take(MOST_TEXTS).map(with_target));
        let mut start = vec![1.0 / (parts - 1).max(1) as f32; parts + 1];
        (start[0], start[parts]) = (1.0, 0.0);
        let share = 1.0 / texts.len().max(1) as f32;
        let mut least = f64::INFINITY;
        let mut weights = minimize(start.clone(), EVALUATIONS, progress, |point, gradient| {
            add_scaled(gradient, share * PENALTY, point);
            add_scaled(gradient, -share * PENALTY, &start);
            let mut loss = f64::from(dot(gradient, gradient) / (2.0 * share * PENALTY));
            for (text, target) in &texts {
                let (logits, scale) = blended(&point[..parts], point[parts], text);
                let mut errors = logits.clone();
                loss += f64::from(share) * head.cross_entropy(&mut errors, target);
                for (part, slope) in gradient[..parts].iter_mut().enumerate() {
                    *slope += share * scale * dot(&errors, text.logits.row(part));
                }
                gradient[parts] -= share * text.length * dot(&errors, &logits);
            }
            least = least.min(loss);
            loss
        })?;
        Ok(Self { power: weights.pop().expect("it comes last"), weights, loss: least })
    }

    pub(super) fn logits(&self, text: &Unseen) -> Vec<f32> {
        blended(&self.weights, self.power, text).0
    }
}

/// What the logits are multiplied by.
pub(super) fn cooling(power: f32, length: f32) -> f32 {
    (-power * length).clamp(-3.0, 3.0).exp()
}

/// Also gives the cooling.
fn blended(weights: &[f32], power: f32, text: &Unseen) -> (Vec<f32>, f32) {
    let (mut logits, scale) = (vec![0.0; text.logits.columns], cooling(power, text.length));
    for (part, weight) in weights.iter().enumerate() {
        add_scaled(&mut logits, scale * weight, text.logits.row(part));
    }
    (logits, scale)
}
