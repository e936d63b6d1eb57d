//! Estimates what every threshold would lose now, and picks the one to move to.
//!
//! Forwarded texts show what a looser threshold would cost, and audits what the present one does.
//! Each confidence bucket has a rate of its own, so it does not matter how many of either there are.

use crate::buckets::{BUCKETS, EDGES, first_above};

/// A rare bucket remembers at least this many comparisons.
const SHORTEST_MEMORY: f64 = 10.0;
/// Loosening asks for more room than staying does, so that noise cannot rock the threshold.
const DEVIATIONS_TO_LOOSEN: f64 = 2.0;
/// Nothing is loosened before this many losses could have been seen within the bound, or so
/// many texts.
const LOSSES_TO_LOOSEN: f64 = 8.0;
const LONGEST_LOOK: f64 = 4000.0;

#[derive(Clone)]
pub(super) struct Evidence {
    /// How many comparisons it goes by, over all buckets.
    pub(super) memory: f64,
    all_texts: f64,
    texts: [f64; BUCKETS],
    compared: [f64; BUCKETS],
    lost: [f64; BUCKETS],
    /// All the texts that it has seen.
    age: f64,
}

/// Shares of all texts.
#[derive(Clone, Copy, Default)]
struct Loss {
    estimate: f64,
    variance: f64,
    /// What one more loss would add at most. It is large while comparisons are few.
    step: f64,
    /// The texts in buckets that have no comparison.
    unseen: f64,
}

impl Evidence {
    pub(super) fn new(memory: f64) -> Self {
        Self {
            memory,
            all_texts: 0.0,
            texts: [0.0; _],
            compared: [0.0; _],
            lost: [0.0; _],
            age: 0.0,
        }
    }

    /// A text has no bucket if no threshold would give it a cheap answer.
    pub(super) fn add_text(&mut self, bucket: Option<usize>) {
        (self.age, self.all_texts) = (self.age + 1.0, self.all_texts + 1.0);
        bucket.inspect(|&bucket| self.texts[bucket] += 1.0);
        if self.all_texts > 2.0 * self.memory {
            self.all_texts /= 2.0;
            self.texts = self.texts.map(|texts| (texts / 2.0).floor());
        }
    }

    pub(super) fn compare(&mut self, bucket: usize, is_lost: bool) {
        let share = self.texts[bucket] / self.all_texts.max(1.0);
        let room = (self.memory * share).max(SHORTEST_MEMORY) - 1.0;
        let kept = (room / self.compared[bucket]).min(1.0);
        self.compared[bucket] = kept * self.compared[bucket] + 1.0;
        // Arithmetic on subnormal numbers is slow, so a count that has faded away becomes zero.
        let lost = Some(kept * self.lost[bucket]).filter(|&lost| lost > 1e-9).unwrap_or(0.0);
        self.lost[bucket] = lost + f64::from(is_lost);
    }

    /// Than so many texts, and than the few looks that it takes to loosen.
    pub(super) fn is_older(&self, texts: f64, allowed: f64) -> bool {
        self.age > texts.max(3.0 * look(allowed))
    }

    /// The threshold from `floor` to `ceiling` to use in place of `current`.
    pub(super) fn choose(&self, current: f32, (floor, ceiling): (f32, f32), allowed: f64) -> f32 {
        let losses = self.losses();
        let at = |threshold: f32| losses[first_above(threshold)];
        let inner = EDGES.into_iter().filter(|&edge| floor < edge && edge < ceiling);
        let mut candidates = [floor].into_iter().chain(inner);
        let fits = |loss: Loss| loss.estimate + loss.variance.sqrt() <= allowed;
        let now = at(current);
        if fits(now) {
            let has_room = |Loss { estimate, variance, step, unseen }| {
                let deviation = (variance + step * step).sqrt();
                estimate + unseen + DEVIATIONS_TO_LOOSEN * deviation <= allowed
            };
            let is_informed = self.all_texts >= look(allowed);
            let looser = candidates.find(|&looser| looser < current && has_room(at(looser)));
            return looser.filter(|_| is_informed).unwrap_or(current);
        }
        let is_surely_over = now.estimate - now.variance.sqrt() > allowed;
        if 4.0 * now.step > allowed && !is_surely_over {
            return current;
        }
        candidates.find(|&stricter| stricter > current && fits(at(stricter))).unwrap_or(ceiling)
    }

    /// Entry `b` is the loss of answering bucket `b` and those above it.
    fn losses(&self) -> [Loss; BUCKETS + 1] {
        let mut losses = [Loss::default(); _];
        for bucket in (0..BUCKETS).rev() {
            let (mut loss, share) =
                (losses[bucket + 1], self.texts[bucket] / self.all_texts.max(1.0));
            if self.compared[bucket] == 0.0 {
                loss.unseen += share;
            } else {
                let step = share / self.compared[bucket];
                loss.estimate += step * self.lost[bucket];
                loss.variance += step * step * self.lost[bucket];
                loss.step = loss.step.max(step);
            }
            losses[bucket] = loss;
        }
        losses
    }
}

/// The texts that must be seen before anything is loosened.
fn look(allowed: f64) -> f64 {
    (LOSSES_TO_LOOSEN / allowed).min(LONGEST_LOOK)
}
