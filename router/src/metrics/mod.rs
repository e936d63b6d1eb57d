//! The router's metrics. Those about texts are plain counts in a [`Tally`], updated once a batch
//! and written out at a scrape; those about requests and events go through the recorder.

pub(crate) mod buckets;
mod page;
mod tally;

use std::time::Instant;

use emb_gam_proto::v1::{ClassifyResponse, Route};
use metrics::{Counter, Histogram, counter, describe_counter, describe_histogram, histogram};

pub(crate) use page::render;
pub(crate) use tally::{Guess, Tally};

use crate::fallback::Failure;
use crate::refusal::Refusal;

pub(crate) const ROUTES: [Route; 3] = [Route::Dictionary, Route::Fallback, Route::Degraded];

const OUTCOMES: [&str; 7] =
    ["ok", "invalid", "overloaded", "unavailable", "timed_out", "failed", "cancelled"];

/// A route's position in [`ROUTES`], from its number on the wire.
pub(crate) fn route_index(route: i32) -> usize {
    route as usize - 1
}

pub(crate) fn describe() {
    describe_counter!("embgam_requests_total", "Batches by how they ended");
    describe_histogram!("embgam_request_seconds", "Time to answer a batch, by its slowest route");
    describe_histogram!("embgam_batch_texts", "Texts in each answered batch");
    describe_counter!("embgam_fallback_failures_total", "Batches that the fallback did not answer");
    describe_counter!("embgam_fallback_retries_total", "Calls repeated on a second replica");
    describe_counter!("embgam_audits_total", "Dictionary answers picked for a second opinion");
    describe_counter!("embgam_captured_texts_total", "Texts offered to the capture files");
    describe_counter!("embgam_reloads_total", "Attempts to reload the configuration");
    metrics::describe_gauge!("embgam_reload_ok", "0 while the files on disk are not in force");
}

/// One classifier's handles, registered once so that a request looks nothing up.
pub(crate) struct RequestMetrics {
    outcomes: [Counter; OUTCOMES.len()],
    failures: [Counter; Failure::ALL.len()],
    seconds: [Histogram; ROUTES.len()],
    batch_texts: Histogram,
}

/// Counts its request as cancelled if it is dropped unfinished.
pub(crate) struct RequestTimer<'a> {
    metrics: &'a RequestMetrics,
    started: Instant,
    outcome: &'static str,
}

impl RequestMetrics {
    pub(crate) fn new(classifier: &str) -> Self {
        let with = |key: &'static str, value: &str| {
            [("classifier", classifier.to_owned()), (key, value.to_owned())]
        };
        Self {
            outcomes: OUTCOMES
                .map(|name| counter!("embgam_requests_total", &with("outcome", name))),
            failures: Failure::ALL.map(|failure| {
                counter!("embgam_fallback_failures_total", &with("reason", failure.name()))
            }),
            seconds: ROUTES
                .map(|route| histogram!("embgam_request_seconds", &with("route", route.name()))),
            batch_texts: histogram!("embgam_batch_texts", "classifier" => classifier.to_owned()),
        }
    }

    pub(crate) fn start(&self) -> RequestTimer<'_> {
        RequestTimer { metrics: self, started: Instant::now(), outcome: "cancelled" }
    }

    pub(crate) fn fallback_failed(&self, failure: Failure) {
        self.failures[failure as usize].increment(1);
    }
}

impl RequestTimer<'_> {
    pub(crate) fn finish(mut self, result: &Result<ClassifyResponse, Refusal>) {
        self.outcome = match result {
            Ok(ClassifyResponse { predictions, .. }) => {
                let slowest = predictions.iter().map(|answer| route_index(answer.route)).max();
                self.metrics.seconds[slowest.unwrap_or(0)].record(self.started.elapsed());
                self.metrics.batch_texts.record(predictions.len() as f64);
                "ok"
            }
            Err(Refusal::Fallback(failure)) => failure.name(),
            Err(_) => "invalid",
        };
    }
}

impl Drop for RequestTimer<'_> {
    fn drop(&mut self) {
        if let Some(index) = OUTCOMES.iter().position(|name| *name == self.outcome) {
            self.metrics.outcomes[index].increment(1);
        }
    }
}
