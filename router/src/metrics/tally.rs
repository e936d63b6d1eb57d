//! One classifier's counts of texts. A label is its rank among the sorted labels, which no reload
//! changes.

use emb_gam_cascade::buckets::{BUCKETS, bucket_of};
use emb_gam_cascade::{Guess, Route, Unfamiliar, Verdict};

use super::{ROUTES, on_the_wire, route_index};

/// A forwarded text stands for at most this many degraded ones. After a long outage, the first
/// answer would otherwise draw a spike in the curve.
const MAX_DEGRADED_WEIGHT: f64 = 20.0;

/// In each bucket, comparisons fade by a factor of e over this many.
const REMEMBERED: f64 = 1000.0;
/// A tier's own confidence counts for this many comparisons.
const TRUST: f64 = 3.0;

/// The texts that one tier saw, by its confidence.
#[derive(Clone, Copy)]
pub(crate) struct TierTally {
    pub(crate) scored: [u64; BUCKETS],
    /// Estimated texts on which it and the teacher disagree and agree.
    pub(crate) agreement: [[f64; 2]; BUCKETS],
    /// Estimated answers that the teacher would have changed.
    pub(crate) changed_answers: f64,
    /// The latest comparisons of its guesses, and the disagreements among them.
    recent: [[f64; 2]; BUCKETS],
}

#[derive(Clone)]
pub(crate) struct Tally {
    /// By label, then route.
    pub(crate) texts: Vec<[u64; ROUTES.len()]>,
    /// The same, counting every label of a multi-label answer.
    pub(crate) labels: Vec<[u64; ROUTES.len()]>,
    /// The answers' confidence, by route.
    pub(crate) confidence: [[u64; BUCKETS]; ROUTES.len()],
    pub(crate) confidence_sum: [f64; ROUTES.len()],
    pub(crate) words: u64,
    pub(crate) unknown_words: u64,
    pub(crate) truncated: u64,
    /// These texts have no label, and no confidence.
    pub(crate) unanswered: u64,
    pub(crate) unfamiliar: [u64; Unfamiliar::ALL.len()],
    /// The dictionary, and whichever tier behind it saw a text last.
    pub(crate) tiers: [TierTally; 2],
    /// Texts that the teacher answered in shadow: by the route that they would have taken, those
    /// whose label would have been another, and the same.
    pub(crate) shadow: [[u64; 2]; ROUTES.len()],
    /// Wrong and right answers by route, then the dictionary's confidence.
    pub(crate) feedback: [[[u64; 2]; BUCKETS]; ROUTES.len()],
    /// Estimated degraded answers that the teacher would have changed.
    pub(crate) changed_degraded: f64,
    pub(crate) changed_remembered: f64,
    /// Degraded texts that no comparison stands for yet.
    uncompared: f64,
}

impl Tally {
    pub(crate) fn new(labels: usize) -> Self {
        Self {
            texts: vec![[0; _]; labels],
            labels: vec![[0; _]; labels],
            confidence: [[0; _]; _],
            confidence_sum: [0.0; _],
            words: 0,
            unknown_words: 0,
            truncated: 0,
            unanswered: 0,
            unfamiliar: [0; _],
            tiers: [TierTally {
                scored: [0; _],
                agreement: [[0.0; _]; _],
                changed_answers: 0.0,
                recent: [[0.0; _]; _],
            }; _],
            shadow: [[0; _]; _],
            feedback: [[[0; _]; _]; _],
            changed_degraded: 0.0,
            changed_remembered: 0.0,
            uncompared: 0.0,
        }
    }

    /// The counts of a label that has gone are no label's.
    pub(crate) fn relabelled(&self, old: &[String], new: &[String]) -> Self {
        let moved = |counts: &[[u64; ROUTES.len()]]| {
            let of = |label| old.binary_search(label).map_or([0; _], |at| counts[at]);
            Vec::from_iter(new.iter().map(of))
        };
        let mut moved =
            Self { texts: moved(&self.texts), labels: moved(&self.labels), ..self.clone() };
        let total = |it: &Self| it.texts.iter().flatten().sum::<u64>();
        moved.unanswered += total(self) - total(&moved);
        moved
    }

    /// Returns the estimated losses among the degraded answers, if there are any such.
    pub(crate) fn add_batch(&mut self, verdicts: &[Verdict], in_shadow: bool) -> Option<f64> {
        let mut degraded = None;
        let forwarded = verdicts.iter().filter(|verdict| verdict.route == Route::Teacher).count();
        let mut weight = 1.0;
        if forwarded > 0 {
            let standing_in = std::mem::take(&mut self.uncompared) / forwarded as f64;
            weight = (weight + standing_in).min(MAX_DEGRADED_WEIGHT);
        }
        for verdict in verdicts {
            match verdict.route {
                Route::Teacher => self.compare(verdict, Some(verdict.answer), weight),
                Route::Degraded => {
                    self.uncompared += 1.0;
                    *degraded.get_or_insert(0.0) += self.chance_of_loss(verdict);
                }
                Route::Tier(_)
                | Route::Remembered
                | Route::Corrected
                | Route::Abstained
                | Route::Unanswered
                | Route::Awaiting => {}
            }
            if in_shadow && verdict.route == Route::Teacher {
                let route = on_the_wire(verdict.sure.map_or(Route::Teacher, Route::Tier));
                let agreed =
                    verdict.sure.is_none() || verdict.last_guess().answer == verdict.answer;
                self.shadow[route_index(route)][usize::from(agreed)] += 1;
            }
            for (tier, guess) in self.tiers.iter_mut().zip(first_and_last(verdict)) {
                tier.scored[bucket_of(guess.sureness)] += 1;
            }
            verdict.unfamiliar.inspect(|&why| self.unfamiliar[why as usize] += 1);
            self.words += verdict.words as u64;
            self.unknown_words += verdict.unknown_words as u64;
            if verdict.route == Route::Unanswered {
                self.unanswered += 1;
                continue;
            }
            let route = route_index(on_the_wire(verdict.route));
            self.texts[verdict.class][route] += 1;
            verdict.head.classes(verdict.answer).for_each(|class| self.labels[class][route] += 1);
            self.confidence[route][bucket_of(verdict.confidence)] += 1;
            self.confidence_sum[route] += f64::from(verdict.confidence);
            self.truncated += u64::from(verdict.truncated);
        }
        self.changed_degraded += degraded.unwrap_or(0.0);
        degraded
    }

    /// For an audit that could not be made.
    pub(crate) fn add_unchecked(&mut self, verdict: &Verdict, weight: f64) {
        if verdict.route == Route::Remembered {
            return;
        }
        self.tiers[first_and_last(verdict).count() - 1].changed_answers +=
            weight * self.chance_of_loss(verdict);
    }

    /// By how often the teacher has lately changed guesses that were as sure.
    fn chance_of_loss(&self, verdict: &Verdict) -> f64 {
        let tier = &self.tiers[first_and_last(verdict).count() - 1];
        let [compared, disagreed] = tier.recent[bucket_of(verdict.last_guess().sureness)];
        let claimed = if verdict.head.is_single() {
            verdict.confidence
        } else {
            verdict.last_guess().sureness
        };
        (disagreed + TRUST * f64::from(1.0 - claimed)) / (compared + TRUST)
    }

    /// `answer` is the teacher's, and `weight` is how many cheap answers this one stands for.
    pub(crate) fn add_audit(&mut self, verdict: &Verdict, answer: Option<usize>, weight: f64) {
        self.compare(verdict, answer, weight);
        if answer != Some(verdict.answer) && verdict.route == Route::Remembered {
            self.changed_remembered += weight;
        } else if answer != Some(verdict.answer) {
            self.tiers[first_and_last(verdict).count() - 1].changed_answers += weight;
        }
    }

    fn compare(&mut self, verdict: &Verdict, answer: Option<usize>, weight: f64) {
        for (tier, guess) in self.tiers.iter_mut().zip(first_and_last(verdict)) {
            tier.agreement[bucket_of(guess.sureness)][usize::from(Some(guess.answer) == answer)] +=
                weight;
            let recent = &mut tier.recent[bucket_of(guess.sureness)];
            let [compared, disagreed] = recent.map(|count| count * (1.0 - 1.0 / REMEMBERED));
            *recent = [compared + 1.0, disagreed + f64::from(Some(guess.answer) != answer)];
        }
    }

    pub(crate) fn add_feedback(&mut self, route: usize, bucket: usize, correct: bool) {
        self.feedback[route][bucket][usize::from(correct)] += 1;
    }
}

fn first_and_last(verdict: &Verdict) -> impl Iterator<Item = Guess> {
    let last = verdict.guesser().filter(|&tier| tier > 0).map(|_| verdict.last_guess());
    verdict.guesses().first().copied().into_iter().chain(last)
}
