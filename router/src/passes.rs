//! Counts why clients' requests went to the LLM.

use std::collections::BTreeMap;
use std::sync::Mutex;

use emb_gam_llm::{PassReason, Passed};
use serde::Serialize;

use crate::threads::locked;

/// For each classifier, and under an empty name for the requests that belong to none.
#[derive(Default)]
pub(crate) struct Passes(Mutex<BTreeMap<String, Counts>>);

type Counts = BTreeMap<PassReason, (u64, Passed)>;

#[derive(Serialize)]
pub(crate) struct Pass {
    pub(crate) reason: &'static str,
    pub(crate) requests: u64,
    pub(crate) advice: String,
}

impl Passes {
    /// The commonest first.
    pub(crate) fn of(&self, classifier: &str) -> Vec<Pass> {
        let all = locked(&self.0);
        let counts = all.get(classifier).into_iter().flatten();
        let mut passes = Vec::from_iter(counts.map(|(reason, (requests, latest))| Pass {
            reason: reason.name(),
            requests: *requests,
            advice: latest.advice(),
        }));
        passes.sort_by_key(|pass| std::cmp::Reverse(pass.requests));
        passes
    }

    pub(crate) fn count(&self, classifier: &str, passed: &Passed) {
        let labels = [("classifier", classifier), ("reason", passed.reason.name())];
        metrics::counter!("embgam_llm_passed_total", &labels.map(|(k, v)| (k, v.to_owned())))
            .increment(1);
        let mut all = locked(&self.0);
        let entry = all.entry(classifier.to_owned()).or_default().entry(passed.reason);
        let (count, latest) = entry.or_insert_with(|| (0, passed.clone()));
        *count += 1;
        latest.field = passed.field.clone().or(latest.field.take());
    }
}
