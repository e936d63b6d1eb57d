//! The calls that wait for one HTTP server: which are admitted, and whose turn it is.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use emb_gam_cascade::teacher::Priority;
use emb_gam_serving::pace::{Pace, is_worth_beginning};
use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_WAITING_TEXTS: usize = 4096;

/// Batches wait here, in order, and only then for the client's own places. So a lone call or an
/// audit, which does not, waits for no more than the calls that are running.
pub(super) struct Line {
    at_once: usize,
    batches: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    texts: usize,
    /// Those that have not ended: lone ones, and parts of batches.
    calls: [usize; 2],
    pace: Pace,
}

/// One admitted call.
pub(super) struct Ticket<'a> {
    line: &'a Line,
    texts: usize,
    is_of_batch: bool,
}

impl Line {
    pub(super) fn new(at_once: usize) -> Self {
        Self { at_once, batches: Semaphore::new(at_once), state: Mutex::default() }
    }

    /// A ticket for each part. Calls are at least `spacing` apart, and none starts within `pause`.
    pub(super) fn admit(
        &self,
        parts: &[&[&str]],
        priority: Priority,
        deadline: Option<Instant>,
        [spacing, pause]: [Duration; 2],
    ) -> Option<Vec<Ticket<'_>>> {
        let mut state = self.state();
        let is_request = priority == Priority::Request;
        let is_of_batch = is_request && parts.len() > 1;
        let texts: usize = parts.iter().map(|part| part.len()).sum();
        let has_room = !is_request || state.texts == 0 || state.texts + texts <= MAX_WAITING_TEXTS;

        let [lone, of_batches] = state.calls;
        let others = lone + if is_of_batch { of_batches } else { of_batches.min(self.at_once) };
        let one_call = state.pace.seconds_each();
        let between = (one_call / self.at_once as f64).max(spacing.as_secs_f64());
        let ahead = (others + 1).saturating_sub(self.at_once) as f64 * between;
        let own = one_call + parts.len().saturating_sub(self.at_once) as f64 * between;
        if !has_room || !is_worth_beginning(pause.as_secs_f64() + ahead, own, deadline) {
            return None;
        }
        state.texts += texts;
        state.calls[usize::from(is_of_batch)] += parts.len();
        Some(
            parts
                .iter()
                .map(|part| Ticket { line: self, texts: part.len(), is_of_batch })
                .collect(),
        )
    }

    pub(super) fn record_call(&self, took: Duration) {
        self.state().pace.record(1, took);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }
}

impl Ticket<'_> {
    pub(super) async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        if self.is_of_batch { self.line.batches.acquire().await.ok() } else { None }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut state = self.line.state();
        state.texts -= self.texts;
        state.calls[usize::from(self.is_of_batch)] -= 1;
    }
}
