//! Judges, from how int8 moved a few texts' margins, where a model needs more precision.

use emb_gam_core::model::top_two;
use serde::{Deserialize, Serialize};

use crate::checkpoint::HeadKind;

const MOST_CHANGED: f32 = 0.01;
/// After a second look. It leaves room for the estimate's error, and for that of 16 bits.
const MOST_STILL_CHANGED: f32 = 0.003;
/// With more second looks than this, the first saves no time.
const MOST_LOOKED_AT_TWICE: f32 = 0.4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Widen {
    Nothing,
    /// The texts that int8 leaves with a margin under this.
    CloseCalls(f32),
    Everything,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Margins {
    texts: usize,
    /// Each decision's margin in fp32 and in int8.
    pairs: Vec<[f32; 2]>,
}

impl Margins {
    pub(super) fn new(head: HeadKind, exact: &[Vec<f32>], rounded: &[Vec<f32>]) -> Self {
        let of_text = |(exact, rounded): (&Vec<f32>, &Vec<f32>)| {
            let both = margins(head, exact, exact).into_iter().zip(margins(head, exact, rounded));
            both.map(<[f32; 2]>::from)
        };
        Self { texts: exact.len(), pairs: exact.iter().zip(rounded).flat_map(of_text).collect() }
    }

    /// Of a text's `passes`, a second look repeats about two.
    pub(super) fn verdict(&self, passes: usize) -> Widen {
        if self.share_changed(0.0) <= MOST_CHANGED {
            return Widen::Nothing;
        }
        // A coarse grid, since the margin is in the fingerprint and floats differ between CPUs.
        let grid = (-40..20).map(|step| 2.0_f32.powi(step)).flat_map(|low| [low, 1.5 * low]);
        let close = grid.into_iter().find(|&close| self.share_changed(close) <= MOST_STILL_CHANGED);
        let is_rare = |close: &f32| {
            let texts = self.share_between(|exact, _| [exact - close, exact + close]);
            texts * (2.0 / passes as f32).min(1.0) <= MOST_LOOKED_AT_TWICE
        };
        close.filter(is_rare).map_or(Widen::Everything, Widen::CloseCalls)
    }

    /// The share of texts to which int8 gives another label, by a margin over `close`.
    pub(super) fn share_changed(&self, close: f32) -> f32 {
        self.share_between(|exact, error| [exact, exact + error - error.clamp(-close, close)])
    }

    /// Estimates the share of texts for which zero lies between two ends.
    ///
    /// A few dozen texts are too few to count those. So the step at zero is smoothed into a
    /// sigmoid, and a text counts by how much of that lies between its ends.
    fn share_between(&self, ends: impl Fn(f32, f32) -> [f32; 2]) -> f32 {
        let sizes = self.pairs.iter().map(|[exact, _]| exact.abs());
        let usual = (sizes.sum::<f32>() / self.pairs.len() as f32).max(1e-6);
        let smooth = |margin: f32| (1.0 + (-4.0 * margin / usual).exp()).recip();
        let ends = self.pairs.iter().map(|&[exact, rounded]| ends(exact, rounded - exact));
        let between = ends.map(|[one, other]| (smooth(one) - smooth(other)).abs());
        between.sum::<f32>() / self.texts.max(1) as f32
    }
}

pub(super) fn is_close_call(head: HeadKind, logits: &[f32], close: f32) -> bool {
    margins(head, logits, logits).iter().any(|margin| margin.abs() < close)
}

/// Each label's own logit, or else the lead of the class that `ranking` has first over its second.
fn margins(head: HeadKind, ranking: &[f32], logits: &[f32]) -> Vec<f32> {
    if head == HeadKind::MultiLabel {
        return logits.to_vec();
    }
    let (first, second) = top_two(&mut ranking.to_vec());
    vec![logits[first] - logits[second]]
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADS: [(HeadKind, f32); 2] = [(HeadKind::Softmax, 0.01), (HeadKind::MultiLabel, 30.0)];

    /// Margins spread evenly from -1 to 1, so that a shift changes half its size of the labels.
    fn texts((head, scale): (HeadKind, f32), shift: impl Fn(usize) -> f32) -> Vec<Vec<f32>> {
        let other = if head == HeadKind::Softmax { 0.0 } else { -0.9 * scale };
        let margin = |at| scale * (at as f32 / 5000.0 - 1.0 + shift(at));
        (0..10_000).map(|at| vec![other, margin(at)]).collect()
    }

    #[test]
    fn the_estimate_is_near_the_count_on_many_texts_whatever_the_logits_scale() {
        for kind in HEADS {
            let shifted = |by| Margins::new(kind.0, &texts(kind, |_| 0.0), &texts(kind, |_| by));
            assert!((shifted(0.04).share_changed(0.0) - 0.02).abs() < 0.001);
            assert_eq!(shifted(0.0).share_changed(0.0), 0.0);
            assert_eq!(shifted(0.015).verdict(1), Widen::Nothing);
            assert_eq!(shifted(0.6).verdict(1), Widen::Everything);
        }
    }

    #[test]
    fn a_second_look_at_a_few_texts_mends_nearly_every_label() {
        for kind @ (head, _) in HEADS {
            let noise = |at| 0.24 * (fastrand::Rng::with_seed(at as u64).f32() - 0.5);
            let (exact, rounded) = (texts(kind, |_| 0.0), texts(kind, noise));
            let Widen::CloseCalls(close) = Margins::new(head, &exact, &rounded).verdict(1) else {
                panic!("int8 changes 3% of the labels")
            };
            let both = exact.iter().zip(&rounded);
            let (twice, once): (Vec<_>, Vec<_>) =
                both.partition(|(_, rounded)| is_close_call(head, rounded, close));
            let wrong = once.iter().filter(|(one, other)| (one[1] > 0.0) != (other[1] > 0.0));
            assert!(wrong.count() <= 40 && twice.len() <= 1300, "{}", twice.len());
        }
    }
}
