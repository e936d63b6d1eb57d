//! The router's metrics. Those about texts are plain counts in a [`Tally`], updated once a batch
//! and written out at a scrape; those about requests and events go through the recorder.

mod tally;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use emb_gam_cascade::teacher::Failure;
use emb_gam_cascade::tier::DICTIONARY;
use emb_gam_proto::v1::{ClassifyResponse, Route};
use metrics::{Counter, Histogram, counter, describe_counter, describe_histogram, histogram};

pub(crate) use tally::{Tally, TierTally};

use crate::refusal::Refusal;
use crate::threads::locked;

/// A tier that fails does so on every batch.
const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(10);

pub(crate) const ROUTES: [Route; 8] = [
    Route::Dictionary,
    Route::Fallback,
    Route::Degraded,
    Route::Student,
    Route::Abstained,
    Route::Unanswered,
    Route::Remembered,
    Route::Corrected,
];

const OUTCOMES: [&str; 7] =
    ["ok", "invalid", "overloaded", "unavailable", "timed_out", "failed", "cancelled"];

/// A route's position in [`ROUTES`].
pub(crate) fn route_index(route: Route) -> usize {
    route as usize - 1
}

/// Every tier behind the dictionary counts as a student.
pub(crate) fn on_the_wire(route: emb_gam_cascade::Route) -> Route {
    match route {
        emb_gam_cascade::Route::Tier(DICTIONARY) => Route::Dictionary,
        emb_gam_cascade::Route::Tier(_) => Route::Student,
        emb_gam_cascade::Route::Teacher => Route::Fallback,
        emb_gam_cascade::Route::Remembered => Route::Remembered,
        emb_gam_cascade::Route::Corrected => Route::Corrected,
        emb_gam_cascade::Route::Degraded => Route::Degraded,
        emb_gam_cascade::Route::Abstained => Route::Abstained,
        emb_gam_cascade::Route::Unanswered => Route::Unanswered,
        emb_gam_cascade::Route::Awaiting => unreachable!("every verdict is settled first"),
    }
}

pub(crate) fn describe() {
    describe_counter!("embgam_requests_total", "Batches by how they ended");
    describe_histogram!("embgam_request_seconds", "Time to answer a batch, by its slowest route");
    describe_histogram!("embgam_batch_texts", "Texts in each answered batch");
    describe_counter!("embgam_fallback_failures_total", "Batches that the teacher did not answer");
    describe_counter!("embgam_fallback_retries_total", "Calls repeated on a second replica");
    describe_counter!("embgam_audits_total", "Cheap answers picked for a second opinion");
    describe_counter!("embgam_alarms_total", "Times that audits showed the promise to be broken");
    describe_counter!("embgam_tier_failures_total", "Times that a cheap tier failed");
    describe_counter!("embgam_learning_rounds_total", "Rounds of learning, by how they ended");
    metrics::describe_gauge!("embgam_learner", "1 in the router that learns for the others");
    describe_counter!("embgam_captured_texts_total", "Texts offered to the capture files");
    describe_counter!("embgam_llm_passed_total", "Requests that went to the LLM, by the reason");
    describe_counter!("embgam_reloads_total", "Attempts to reload the configuration");
    metrics::describe_gauge!("embgam_reload_ok", "0 while the files on disk are not in force");
}

/// One classifier's handles, registered once so that a request looks nothing up.
pub(crate) struct RequestMetrics {
    outcomes: [Counter; OUTCOMES.len()],
    failures: [Counter; Failure::ALL.len()],
    classifier: String,
    seconds: [Histogram; ROUTES.len()],
    pub(crate) alarms: Counter,
    tier_failures: Counter,
    last_complaint: Mutex<Option<Instant>>,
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
        let own = [("classifier", classifier.to_owned())];
        Self {
            classifier: classifier.to_owned(),
            outcomes: OUTCOMES
                .map(|name| counter!("embgam_requests_total", &with("outcome", name))),
            failures: Failure::ALL.map(|failure| {
                counter!("embgam_fallback_failures_total", &with("reason", failure.name()))
            }),
            seconds: ROUTES
                .map(|route| histogram!("embgam_request_seconds", &with("route", route.name()))),
            alarms: counter!("embgam_alarms_total", &own),
            tier_failures: counter!("embgam_tier_failures_total", &own),
            last_complaint: Mutex::default(),
            batch_texts: histogram!("embgam_batch_texts", &own),
        }
    }

    pub(crate) fn tier_failed(&self, error: &anyhow::Error) {
        self.tier_failures.increment(1);
        let mut last = locked(&self.last_complaint);
        if last.is_none_or(|last| last.elapsed() > BETWEEN_COMPLAINTS) {
            *last = Some(Instant::now());
            tracing::error!(classifier = self.classifier, "{error:#}; its texts go on without it");
        }
    }

    pub(crate) fn start(&self) -> RequestTimer<'_> {
        self.since(Instant::now())
    }

    pub(crate) fn since(&self, started: Instant) -> RequestTimer<'_> {
        RequestTimer { metrics: self, started, outcome: "cancelled" }
    }

    pub(crate) fn fallback_failed(&self, failure: Failure) {
        self.failures[failure as usize].increment(1);
    }
}

impl RequestTimer<'_> {
    pub(crate) fn finish(self, result: &Result<ClassifyResponse, Refusal>) {
        use Route::{Abstained, Degraded, Dictionary, Fallback, Student, Unanswered};
        self.end(result.as_ref().map(|ClassifyResponse { predictions, .. }| {
            let is_taken = |route: &Route| predictions.iter().any(|one| one.route() == *route);
            let slowest =
                [Degraded, Fallback, Unanswered, Abstained, Student].into_iter().find(is_taken);
            (slowest.unwrap_or(Dictionary), predictions.len())
        }));
    }

    /// Takes an answered request's slowest route, and its number of texts.
    pub(crate) fn end(mut self, result: Result<(Route, usize), &Refusal>) {
        self.outcome = match result {
            Ok((route, texts)) => {
                self.metrics.seconds[route_index(route)].record(self.started.elapsed());
                self.metrics.batch_texts.record(texts as f64);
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
