//! Counts why clients' requests went to the LLM.

use std::collections::BTreeMap;
use std::sync::Mutex;

use emb_gam_llm::{Passed, Reason};

use crate::threads::locked;

/// For each classifier, and under an empty name for the requests that belong to none.
#[derive(Default)]
pub(crate) struct Passes(Mutex<BTreeMap<String, Counts>>);

type Counts = BTreeMap<Reason, (u64, Passed)>;

impl Passes {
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
