//! One named classifier: its dictionary and settings, its fallback, and its counts.

mod audit;
mod budget;
mod capture;
mod cascade;
mod explain;
mod feedback;
mod sampling;
mod tuning;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwap;

use self::audit::AuditQueue;
pub(crate) use self::cascade::{Batch, Caller, Scores};
pub(crate) use self::explain::MAX_SALIENCY_TEXTS;
use self::feedback::Receipts;
pub(crate) use self::tuning::Tuning;
use crate::fallback::Fallback;
use crate::limits::Limits;
use crate::metrics::{RequestMetrics, Tally};

pub(crate) struct Classifier {
    name: String,
    /// Sorted, so that they are the same on every router and after every reload.
    labels: Vec<String>,
    limits: Limits,
    tuning: ArcSwap<Tuning>,
    fallback: Fallback,
    audits: AuditQueue,
    receipts: Receipts,
    tally: Mutex<Tally>,
    requests: RequestMetrics,
}

impl Classifier {
    pub(crate) fn new(name: &str, tuning: Tuning, fallback: Fallback, limits: Limits) -> Self {
        let labels = tuning.sorted_labels();
        Self {
            name: name.to_owned(),
            limits,
            tuning: ArcSwap::from_pointee(tuning),
            fallback,
            audits: AuditQueue::new(name),
            receipts: Receipts::new(name, &labels),
            tally: Mutex::new(Tally::new(labels.len())),
            requests: RequestMetrics::new(name),
            labels,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn labels(&self) -> &[String] {
        &self.labels
    }

    pub(crate) fn fallback(&self) -> &Fallback {
        &self.fallback
    }

    /// A request takes this once and uses it to the end.
    pub(crate) fn tuning(&self) -> Arc<Tuning> {
        self.tuning.load_full()
    }

    pub(crate) fn publish(&self, tuning: Tuning) {
        self.tuning.store(Arc::new(tuning));
    }

    pub(crate) fn tally(&self) -> MutexGuard<'_, Tally> {
        locked(&self.tally)
    }
}

/// Every lock here guards counts or buffers, which a panic cannot leave unusable.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
