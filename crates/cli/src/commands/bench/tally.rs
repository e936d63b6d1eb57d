//! Counts a run's answers, and turns them into figures.

use std::time::Duration;

use anyhow::ensure;
use emb_gam_cascade::Head;
use emb_gam_proto::v1::{ClassifyResponse, Prediction, Route};
use hdrhistogram::Histogram;
use serde::Serialize;

const ROUTES: [Route; 8] = [
    Route::Corrected,
    Route::Remembered,
    Route::Dictionary,
    Route::Student,
    Route::Fallback,
    Route::Degraded,
    Route::Abstained,
    Route::Unanswered,
];
const SIGNIFICANT_DIGITS: u8 = 3;

pub(super) struct Tally {
    /// Per route, each text's wait in nanoseconds, which is that of its whole request.
    waits: [Histogram<u64>; ROUTES.len()],
    labelled: usize,
    correct: usize,
    failed: usize,
    first_failure: Option<String>,
}

/// The figures of one threshold.
#[derive(Serialize)]
pub(super) struct Run {
    pub(super) threshold: f64,
    pub(super) seconds: f64,
    pub(super) answered: u64,
    pub(super) failed: usize,
    pub(super) texts_per_second: f64,
    pub(super) coverage: f64,
    pub(super) accuracy: Option<f64>,
    pub(super) corrected: Option<Latency>,
    pub(super) remembered: Option<Latency>,
    pub(super) dictionary: Option<Latency>,
    pub(super) student: Option<Latency>,
    pub(super) fallback: Option<Latency>,
    pub(super) degraded: Option<Latency>,
    pub(super) abstained: Option<Latency>,
    pub(super) unanswered: Option<Latency>,
    /// The most that the router's process was seen to hold.
    pub(super) memory_bytes: Option<u64>,
}

#[derive(Serialize)]
pub(super) struct Latency {
    pub(super) texts: u64,
    pub(super) p50_ms: f64,
    pub(super) p99_ms: f64,
}

impl Default for Tally {
    fn default() -> Self {
        let waits = ROUTES.map(|_| Histogram::new(SIGNIFICANT_DIGITS).expect("it allows up to 5"));
        Self { waits, labelled: 0, correct: 0, failed: 0, first_failure: None }
    }
}

impl Tally {
    pub(super) fn add_response(
        &mut self,
        response: &ClassifyResponse,
        truth: &[String],
        wait: Duration,
    ) {
        let predictions = &response.predictions;
        for (route, waits) in ROUTES.iter().zip(&mut self.waits) {
            let texts = predictions.iter().filter(|answer| answer.route == *route as i32).count();
            waits.record_n(wait.as_nanos() as u64, texts as u64).expect("it grows as needed");
        }
        self.labelled += truth.len();
        let is_right = |(given, truth): &(&Prediction, &String)| match &given.labels[..] {
            _ if !given.multi_label => given.label == **truth,
            [] => **truth == Head::MultiLabel.spell(0, &[]),
            labels => labels.join(", ") == **truth,
        };
        self.correct += predictions.iter().zip(truth).filter(is_right).count();
    }

    pub(super) fn add_failure(&mut self, texts: usize, cause: &str) {
        self.failed += texts;
        self.first_failure.get_or_insert_with(|| crate::output::printable(cause));
    }

    pub(super) fn run(
        &self,
        threshold: f64,
        elapsed: Duration,
        memory_bytes: Option<u64>,
    ) -> anyhow::Result<Run> {
        let answered: u64 = self.waits.iter().map(Histogram::len).sum();
        if let Some(cause) = &self.first_failure {
            ensure!(answered > 0, "every request failed, the first with: {cause}");
            eprintln!("warning: {} texts failed, the first with: {cause}", self.failed);
        }
        let [corrected, remembered, dictionary, student, fallback, degraded, abstained, unanswered] =
            self.waits.each_ref().map(|waits| {
                let at = |quantile| waits.value_at_quantile(quantile) as f64 / 1e6;
                (!waits.is_empty()).then(|| Latency {
                    texts: waits.len(),
                    p50_ms: at(0.5),
                    p99_ms: at(0.99),
                })
            });
        Ok(Run {
            threshold,
            seconds: elapsed.as_secs_f64(),
            answered,
            failed: self.failed,
            texts_per_second: answered as f64 / elapsed.as_secs_f64(),
            coverage: self.waits[..4].iter().map(Histogram::len).sum::<u64>() as f64
                / answered as f64,
            accuracy: (self.labelled > 0).then(|| self.correct as f64 / self.labelled as f64),
            corrected,
            remembered,
            dictionary,
            student,
            fallback,
            degraded,
            abstained,
            unanswered,
            memory_bytes,
        })
    }
}
