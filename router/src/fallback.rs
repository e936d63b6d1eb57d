//! A classifier's teacher, and the room for requests that wait for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use emb_gam_cascade::teacher::{Facts, Failure, Status, Teacher};
use emb_gam_serving::{Lifecycle, Tokens};
use emb_gam_teachers::{Chat, Opened, Task};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::limits::Limits;

/// What the batches that wait for one classifier's fallback may hold, unless two full ones need more.
const WAITING_BYTES: usize = 64 << 20;

/// Rough costs of keeping a waiting request, and of each of its texts beyond the bytes.
const REQUEST_BYTES: usize = 16 << 10;
const TEXT_BYTES: usize = 256;

/// A teacher stops at the deadline by itself, and has this long more to hand over what it has.
const HANDOVER: Duration = Duration::from_millis(5);

pub(crate) struct Fallback {
    lifecycle: Lifecycle,
    opened: Option<Opened>,
    waiting_bytes: Semaphore,
}

impl Fallback {
    pub(crate) fn new(opened: Option<Opened>, limits: Limits, lifecycle: Lifecycle) -> Self {
        let full_batch = REQUEST_BYTES + limits.max_message_bytes + limits.max_texts * TEXT_BYTES;
        Self { lifecycle, opened, waiting_bytes: Semaphore::new(WAITING_BYTES.max(2 * full_batch)) }
    }

    /// Its logits are in the order of the sorted labels.
    pub(crate) fn teacher(&self) -> Result<&Arc<dyn Teacher>, Failure> {
        self.opened.as_ref().map(|opened| &opened.teacher).ok_or(Failure::Unavailable)
    }

    pub(crate) fn chat(&self) -> Option<&Arc<Chat>> {
        self.opened.as_ref()?.chat.as_ref()
    }

    pub(crate) fn task(&self) -> Option<&Arc<Task>> {
        self.opened.as_ref()?.task.as_ref()
    }

    pub(crate) fn tokens(&self) -> Option<Tokens> {
        self.opened.as_ref()?.tokens.clone()
    }

    /// Having no teacher, it waits for none.
    pub(crate) fn status(&self) -> Status {
        self.teacher().map_or(Status::Ready(Vec::new()), |teacher| teacher.status())
    }

    pub(crate) fn seen(&self) -> Vec<Facts> {
        self.teacher().map(|teacher| teacher.seen()).unwrap_or_default()
    }

    /// Bounds the router's memory even when a replica takes calls and never refuses them.
    pub(crate) fn admit(&self, texts: usize, bytes: usize) -> Result<SemaphorePermit<'_>, Failure> {
        let bytes = u32::try_from(REQUEST_BYTES + texts * TEXT_BYTES + bytes).unwrap_or(u32::MAX);
        self.waiting_bytes.try_acquire_many(bytes).or(Err(Failure::Overloaded))
    }

    /// Drops `call`, and the work behind it, at the deadline or at the end of a drain.
    pub(crate) async fn in_time<T>(
        &self,
        deadline: Option<Instant>,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let out_of_time = async {
            match deadline {
                Some(deadline) => tokio::time::sleep_until((deadline + HANDOVER).into()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            outcome = call => outcome,
            () = out_of_time => Err(Failure::TimedOut),
            () = self.lifecycle.last_call() => Err(Failure::Unavailable),
        }
    }
}
