//! One classifier's counts of texts. A label is its rank among the sorted labels, which no reload
//! changes.

use emb_gam_proto::v1::{Prediction, Route};

use super::buckets::{BUCKETS, bucket_of};
use super::{ROUTES, route_index};

/// A forwarded text stands for at most this many degraded ones. After a long outage, the first
/// answer would otherwise draw a spike in the curve.
const MAX_DEGRADED_WEIGHT: f64 = 20.0;

/// What the dictionary made of a text, whoever answered it.
#[derive(Clone, Copy)]
pub(crate) struct Guess {
    pub(crate) label: usize,
    pub(crate) bucket: usize,
    /// The label given to the caller.
    pub(crate) answer: usize,
    pub(crate) words: u32,
    pub(crate) unknown_words: u32,
}

#[derive(Clone)]
pub(crate) struct Tally {
    /// By label, then route.
    pub(super) texts: Vec<[u64; ROUTES.len()]>,
    /// The answers' confidence, by route.
    pub(super) confidence: [[u64; BUCKETS]; ROUTES.len()],
    pub(super) confidence_sum: [f64; ROUTES.len()],
    pub(super) words: u64,
    pub(super) unknown_words: u64,
    pub(super) truncated: u64,
    /// All texts, by the dictionary's confidence.
    pub(super) scored: [u64; BUCKETS],
    /// Estimated texts on which the two models disagree and agree, by the dictionary's confidence.
    pub(super) agreement: [[f64; 2]; BUCKETS],
    /// Estimated dictionary answers that the fallback would have changed.
    pub(super) changed_answers: f64,
    /// Wrong and right answers by route, then the dictionary's confidence.
    pub(super) feedback: [[[u64; 2]; BUCKETS]; ROUTES.len()],
    /// Degraded texts that no comparison stands for yet.
    uncompared: f64,
}

impl Tally {
    pub(crate) fn new(labels: usize) -> Self {
        Self {
            texts: vec![[0; _]; labels],
            confidence: [[0; _]; _],
            confidence_sum: [0.0; _],
            words: 0,
            unknown_words: 0,
            truncated: 0,
            scored: [0; _],
            agreement: [[0.0; _]; _],
            changed_answers: 0.0,
            feedback: [[[0; _]; _]; _],
            uncompared: 0.0,
        }
    }

    pub(crate) fn add_batch(&mut self, guesses: &[Guess], predictions: &[Prediction]) {
        let forwarded = predictions.iter().filter(|p| p.route == Route::Fallback as i32).count();
        let mut weight = 1.0;
        if forwarded > 0 {
            let standing_in = std::mem::take(&mut self.uncompared) / forwarded as f64;
            weight = (weight + standing_in).min(MAX_DEGRADED_WEIGHT);
        }
        for (guess, prediction) in guesses.iter().zip(predictions) {
            let mut bucket = guess.bucket;
            match prediction.route() {
                Route::Fallback => {
                    self.agreement[bucket][usize::from(guess.answer == guess.label)] += weight;
                    self.truncated += u64::from(prediction.truncated);
                    bucket = bucket_of(prediction.confidence);
                }
                Route::Degraded => self.uncompared += 1.0,
                Route::Dictionary | Route::Unspecified => {}
            }
            let route = route_index(prediction.route);
            self.texts[guess.answer][route] += 1;
            self.confidence[route][bucket] += 1;
            self.confidence_sum[route] += f64::from(prediction.confidence);
            self.scored[guess.bucket] += 1;
            self.words += u64::from(guess.words);
            self.unknown_words += u64::from(guess.unknown_words);
        }
    }

    /// `weight` is how many dictionary answers this one stands for.
    pub(crate) fn add_audit(&mut self, bucket: usize, agreed: bool, weight: f64) {
        self.agreement[bucket][usize::from(agreed)] += weight;
        if !agreed {
            self.changed_answers += weight;
        }
    }

    pub(crate) fn add_feedback(&mut self, route: usize, bucket: usize, correct: bool) {
        self.feedback[route][bucket][usize::from(correct)] += 1;
    }
}
