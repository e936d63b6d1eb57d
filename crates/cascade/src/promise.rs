//! What a cascade may lose, in all and in each class.

use std::collections::BTreeMap;

use anyhow::Context;
use emb_gam_core::labels::find_or_index;
use emb_gam_core::threshold::Guarantee;
use serde::{Deserialize, Serialize};

const USUAL_BUDGET: f64 = 0.02;
pub const USUAL_RISK: f64 = 0.05;
/// Nine texts of a class can show this much on average.
const USUAL_MISS: f64 = 0.1;
/// Among more labels than this, each has so few texts that one unlucky miss would have to be ruled
/// out in many of them, at a cost of several points of coverage. So their bound is wider.
const MANY_LABELS: (usize, f64) = (50, 0.15);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    /// The share of all texts that may get another label than the teacher's.
    pub max_disagreement: f64,
    /// The same, among the texts to which the teacher gives this label. 1 lifts the usual bound.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub max_miss: BTreeMap<String, f64>,
    /// The chance that any part which is stated with confidence is false.
    pub risk: f64,
}

/// The parts of a promise that someone has stated. Whoever reads them checks that each share is
/// above 0, and below 1 unless it lifts a bound.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub max_disagreement: Option<f64>,
    /// By a label's name or index. Of two for one class, the later counts.
    pub max_miss: Vec<(String, f64)>,
    pub risk: Option<f64>,
}

/// How much of one class may be missed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MissBound {
    /// Asked for by name, so it is proven with confidence.
    Stated(f64),
    /// It holds on average over samples, which takes far fewer texts to show.
    Usual(f64),
    Lifted,
}

impl Terms {
    /// These terms, with `earlier` ones for whatever they leave out.
    pub fn over(&self, earlier: &Self) -> Self {
        Self {
            max_disagreement: self.max_disagreement.or(earlier.max_disagreement),
            max_miss: [&earlier.max_miss[..], &self.max_miss].concat(),
            risk: self.risk.or(earlier.risk),
        }
    }

    /// With defaults for the rest, and the labels spelled as `labels` does.
    pub fn promise(&self, labels: &[String]) -> anyhow::Result<Promise> {
        let spelled = self.max_miss.iter().map(|(given, share)| {
            let class = find_or_index(labels, given).with_context(|| {
                format!("max_miss names {given:?}, but the labels are {labels:?}")
            })?;
            Ok((labels[class].clone(), *share))
        });
        Ok(Promise { max_miss: spelled.collect::<anyhow::Result<_>>()?, ..self.unchecked() })
    }

    /// Before the labels are known.
    pub fn unchecked(&self) -> Promise {
        Promise {
            max_disagreement: self.max_disagreement.unwrap_or(USUAL_BUDGET),
            max_miss: self.max_miss.iter().cloned().collect(),
            risk: self.risk.unwrap_or(USUAL_RISK),
        }
    }
}

/// The risk that a confidence leaves, or the reverse, without the noise of a subtraction.
pub fn complement(share: f64) -> f64 {
    ((1.0 - share) * 1e12).round() / 1e12
}

impl Promise {
    pub(crate) fn is_possible(&self) -> bool {
        Guarantee::new(self.max_disagreement, self.risk).is_some()
            && self.max_miss.values().all(|&share| share > 0.0)
    }

    /// Whether whatever keeps this promise keeps `other` too.
    pub fn implies(&self, other: &Self) -> bool {
        let is_kept = |(label, &share): (&String, &f64)| {
            share >= 1.0 || self.max_miss.get(label).is_some_and(|&ours| ours <= share)
        };
        let is_not_lifted = |(label, &share): (&String, &f64)| {
            share <= USUAL_MISS || other.max_miss.contains_key(label)
        };
        self.max_disagreement <= other.max_disagreement
            && self.risk <= other.risk
            && other.max_miss.iter().all(is_kept)
            && self.max_miss.iter().all(is_not_lifted)
    }

    pub fn terms(&self) -> Terms {
        Terms {
            max_disagreement: Some(self.max_disagreement),
            max_miss: self.max_miss.clone().into_iter().collect(),
            risk: Some(self.risk),
        }
    }

    pub fn overall(&self) -> Guarantee {
        self.part(self.max_disagreement)
    }

    /// The stated parts share the risk equally, so that all hold at once.
    pub(crate) fn part(&self, share: f64) -> Guarantee {
        let parts = 1 + self.max_miss.values().filter(|&&share| share < 1.0).count();
        Guarantee::new(share, self.risk / parts as f64).expect("the terms were checked")
    }

    /// The bound of a class that has none of its own. A large budget would be of no use under 10%.
    pub(crate) fn usual_miss(&self, labels: usize) -> f64 {
        let least = if labels > MANY_LABELS.0 { MANY_LABELS.1 } else { USUAL_MISS };
        (2.0 * self.max_disagreement).clamp(least, 1.0)
    }

    /// One for each label.
    pub(crate) fn miss_bounds(&self, labels: &[String]) -> Vec<MissBound> {
        let mut bounds = vec![MissBound::Usual(self.usual_miss(labels.len())); labels.len()];
        for (label, &share) in &self.max_miss {
            if let Some(class) = find_or_index(labels, label) {
                bounds[class] = MissBound::Stated(share);
            }
        }
        let lift = |bound| match bound {
            MissBound::Stated(share) | MissBound::Usual(share) if share >= 1.0 => MissBound::Lifted,
            bound => bound,
        };
        bounds.into_iter().map(lift).collect()
    }

    /// The same promise, with the share of its risk that the `attempt`th of an endless series may
    /// spend. The shares add up to one, so all of the cascades that are published hold at once.
    pub fn for_attempt(&self, attempt: usize) -> Self {
        let share = 4.0 / ((attempt + 3) * (attempt + 4)) as f64;
        Self { risk: self.risk * share, ..self.clone() }
    }
}

impl std::fmt::Display for Promise {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let percent = |share: f64| (100.0 * share) as f32;
        write!(formatter, "at most {}% disagreement", percent(self.max_disagreement))?;
        for (label, &share) in self.max_miss.iter().filter(|&(_, &share)| share < 1.0) {
            write!(formatter, " and at most {}% of {label:?} missed", percent(share))?;
        }
        write!(formatter, " with {}% confidence", percent(1.0 - self.risk))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_terms_change_only_what_they_name() {
        let labels = ["ok", "Fraud", "spam"].map(String::from);
        let max_miss = vec![("fraud".into(), 0.05), ("spam".into(), 0.2)];
        let earlier = Terms { max_disagreement: Some(0.005), max_miss, risk: Some(0.01) };
        let later = Terms { max_miss: vec![("2".into(), 1.0)], ..Terms::default() };
        let promise = later.over(&earlier).promise(&labels).unwrap();
        assert_eq!(
            promise.to_string(),
            "at most 0.5% disagreement and at most 5% of \"Fraud\" missed with 99% confidence"
        );
        let bounds = [MissBound::Usual(0.1), MissBound::Stated(0.05), MissBound::Lifted];
        assert_eq!(promise.miss_bounds(&labels), bounds);
    }

    #[test]
    fn all_attempts_together_spend_the_risk_once() {
        let promise = Terms::default().unchecked();
        let spent: f64 = (1..100_000).map(|attempt| promise.for_attempt(attempt).risk).sum();
        assert!((0.0499..=0.05).contains(&spent), "{spent}");
    }
}
