//! Moves the threshold so that disagreement stays within `max_disagreement`.
//!
//! Forwarded texts show what a looser threshold would cost, and audits what the present one does.
//! Together they estimate the loss at every threshold, so the controller steps straight to the
//! loosest that fits, with a standard deviation to spare.
//!
//! Degraded answers are charged too, and paid back once the fallback has room again. Tightening
//! sooner would only send it more texts to refuse.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use super::locked;
use crate::config::Budget;
use crate::metrics::buckets::{BUCKETS, EDGES, first_above};

/// Paying back takes at most this share of the budget, and begins this share of a window after the
/// last degraded answer.
const MOST_REPAID: f64 = 0.5;
const CALM_WINDOW: f64 = 0.05;

pub(crate) struct Controller {
    budget: Budget,
    /// The YAML's threshold.
    initial: f32,
    /// An `f32`'s bits, so that requests read it without the lock.
    threshold: AtomicU32,
    evidence: Mutex<Evidence>,
}

/// Recent traffic. Every count fades as more texts arrive.
#[derive(Clone)]
struct Evidence {
    answered: Stratum,
    unsure: Stratum,
    /// Estimated losses among degraded answers, and the texts since the last such answer.
    debt: f64,
    calm_texts: f64,
    /// What each text counts for.
    pace: f64,
}

/// Texts that all had the same chance of being compared with the fallback.
#[derive(Clone)]
struct Stratum {
    texts: f64,
    compared: f64,
    disagreed: [f64; BUCKETS],
}

/// In texts.
struct Loss {
    estimate: f64,
    deviation: f64,
}

impl Controller {
    pub(super) fn new(budget: Budget, initial: f32) -> Self {
        let start = initial.clamp(budget.min_threshold, budget.max_threshold);
        let empty = Stratum { texts: 0.0, compared: 0.0, disagreed: [0.0; _] };
        let evidence = Mutex::new(Evidence {
            answered: empty.clone(),
            unsure: empty,
            debt: 0.0,
            calm_texts: 0.0,
            pace: 1.0,
        });
        Self { budget, initial, threshold: start.to_bits().into(), evidence }
    }

    /// The controller after a reload that kept the dictionary, and so keeps the evidence.
    pub(super) fn retuned(self: &Arc<Self>, budget: Budget, initial: f32) -> Arc<Self> {
        if (budget, initial) == (self.budget, self.initial) {
            return self.clone();
        }
        let evidence = Mutex::new(locked(&self.evidence).clone());
        Arc::new(Self { evidence, ..Self::new(budget, initial) })
    }

    pub(super) fn threshold(&self) -> f32 {
        f32::from_bits(self.threshold.load(Ordering::Relaxed))
    }

    /// `forwarded` gives the bucket of each unsure text that the fallback answered, and whether
    /// it agreed. `degraded` is the estimated loss among the others, if there are any.
    pub(super) fn add_batch(
        &self,
        answered: usize,
        unsure: usize,
        forwarded: impl Iterator<Item = (usize, bool)>,
        degraded: Option<f64>,
    ) {
        let mut evidence = locked(&self.evidence);
        let [answered, unsure] = [answered, unsure].map(|texts| texts as f64 * evidence.pace);
        let fading = (-(answered + unsure) / self.budget.window_texts).exp();
        evidence.answered.fade_and_add(fading, answered);
        evidence.unsure.fade_and_add(fading, unsure);
        evidence.debt = faded(evidence.debt, fading) + degraded.unwrap_or(0.0) * evidence.pace;
        evidence.calm_texts = degraded.map_or(evidence.calm_texts + answered + unsure, |_| 0.0);
        let mut learnt = false;
        for (bucket, agreed) in forwarded {
            evidence.unsure.compare(bucket, agreed);
            learnt = true;
        }
        if learnt {
            self.adjust(&evidence);
        }
    }

    /// While only `kept_share` of the audits are made, the window must be that much longer to hold
    /// enough of them.
    pub(super) fn set_pace(&self, kept_share: f64) {
        locked(&self.evidence).pace = kept_share;
    }

    pub(super) fn add_audit(&self, bucket: usize, agreed: bool) {
        let mut evidence = locked(&self.evidence);
        evidence.answered.compare(bucket, agreed);
        self.adjust(&evidence);
    }

    fn adjust(&self, evidence: &Evidence) {
        let Budget { max_disagreement, min_threshold, max_threshold, window_texts } = self.budget;
        let mut allowed = max_disagreement * (evidence.answered.texts + evidence.unsure.texts);
        if evidence.calm_texts > CALM_WINDOW * window_texts {
            allowed -= evidence.debt.min(MOST_REPAID * allowed);
        }
        // What one more disagreement would add. It is large while comparisons are few.
        let step = evidence.answered.weight().max(evidence.unsure.weight());
        let fits = |threshold: f32, spare: f64| {
            let loss = evidence.loss_at(threshold);
            loss.estimate + loss.deviation + spare <= allowed
        };
        let inner = EDGES.into_iter().filter(|&edge| min_threshold < edge && edge < max_threshold);
        let mut candidates = [min_threshold].into_iter().chain(inner);

        let current = self.threshold();
        let is_informed = allowed >= 4.0 * step;
        let chosen = if fits(current, 0.0) {
            // Loosening asks for more room than staying does, so that noise cannot rock it.
            let looser = candidates.find(|&looser| looser >= current || fits(looser, step));
            looser.filter(|_| is_informed).map_or(current, |looser| looser.min(current))
        } else {
            let loss = evidence.loss_at(current);
            let is_surely_over = loss.estimate - loss.deviation > allowed;
            let stricter = candidates.find(|&stricter| stricter > current && fits(stricter, 0.0));
            if is_informed || is_surely_over { stricter.unwrap_or(max_threshold) } else { current }
        };
        if chosen != current {
            self.threshold.store(chosen.to_bits(), Ordering::Relaxed);
            tracing::debug!(from = current, to = chosen, "moved the threshold");
        }
    }
}

impl Evidence {
    fn loss_at(&self, threshold: f32) -> Loss {
        let (mut estimate, mut variance) = (0.0, 0.0);
        for stratum in [&self.answered, &self.unsure] {
            let seen: f64 = stratum.disagreed[first_above(threshold)..].iter().sum();
            estimate += stratum.weight() * seen;
            variance += stratum.weight().powi(2) * seen;
        }
        Loss { estimate, deviation: f64::sqrt(variance) }
    }
}

impl Stratum {
    fn fade_and_add(&mut self, fading: f64, texts: f64) {
        self.texts = self.texts * fading + texts;
        self.compared *= fading;
        self.disagreed = self.disagreed.map(|count| faded(count, fading));
    }

    fn compare(&mut self, bucket: usize, agreed: bool) {
        self.compared += 1.0;
        self.disagreed[bucket] += f64::from(!agreed);
    }

    /// How many texts each comparison stands for.
    fn weight(&self) -> f64 {
        self.texts / self.compared.max(1.0)
    }
}

/// Arithmetic on subnormal numbers is slow, so a count that has faded away becomes zero.
fn faded(count: f64, fading: f64) -> f64 {
    if count > 1e-9 { count * fading } else { 0.0 }
}

#[cfg(test)]
mod tests;
