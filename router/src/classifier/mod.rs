//! One named classifier: its tiers and settings, its fallback, and its counts.

mod audit;
mod budget;
mod cascade;
mod explain;
mod feedback;
pub(crate) mod sampling;
mod tuning;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwap;
use emb_gam_cascade::teacher::Status;

use self::audit::AuditQueue;
pub(crate) use self::cascade::{Batch, Caller, Sifted};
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
    pub(crate) requests: RequestMetrics,
    /// Why the cascade was last said to be uncertified, so that only news is logged.
    last_warning: Mutex<Option<String>>,
}

impl Classifier {
    pub(crate) fn new(name: &str, tuning: Tuning, fallback: Fallback, limits: Limits) -> Self {
        let (labels, head) = (tuning.cascade.labels().to_vec(), tuning.cascade.head());
        Self {
            name: name.to_owned(),
            limits,
            tuning: ArcSwap::from_pointee(tuning),
            fallback,
            audits: AuditQueue::new(name),
            receipts: Receipts::new(name, &labels, head),
            tally: Mutex::new(Tally::new(labels.len())),
            requests: RequestMetrics::new(name),
            last_warning: Mutex::default(),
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
        if let Ok(teacher) = self.fallback.teacher() {
            teacher.expect(tuning.expected());
        }
        self.tuning.store(Arc::new(tuning));
    }

    /// Says why not, unless a certificate covers the cascade and every server that it calls.
    pub(crate) fn certified(&self) -> Result<(), String> {
        match self.fallback.status() {
            Status::Ready(servers) => self.tuning().certified(&servers),
            _ => self.tuning().certified(&self.fallback.seen()),
        }
    }

    pub(crate) fn warn_if_uncertified(&self) {
        let why = self.certified().err();
        let before = std::mem::replace(&mut *locked(&self.last_warning), why.clone());
        if let Some(why) = why.filter(|why| before.as_ref() != Some(why)) {
            tracing::warn!(
                classifier = self.name,
                "the cascade is not certified, so nothing bounds its disagreement: {why}; run \
                 `emb-gam learn` or `emb-gam tune --config`"
            );
        }
    }

    pub(crate) fn tally(&self) -> MutexGuard<'_, Tally> {
        locked(&self.tally)
    }
}

/// Every lock here guards counts or buffers, which a panic cannot leave unusable.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
