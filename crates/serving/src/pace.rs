//! How fast a queue is served, and so whether a new job would end in time.

use std::time::{Duration, Instant};

/// Timings fade by a factor of e over this many runs.
const MEMORY: f64 = 32.0;
/// The share of a job's time that may be planned for. The rest is for the estimate's error.
const PLANNED: f64 = 0.75;
/// A job that is too large to end in time is begun if it need wait only this share of its time.
const NEGLIGIBLE: f64 = 0.1;

/// Work is in any unit that time grows with.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    seconds: f64,
    work: f64,
}

impl Pace {
    pub fn record(&mut self, work: usize, took: Duration) {
        let kept = 1.0 - 1.0 / MEMORY;
        self.seconds = self.seconds * kept + took.as_secs_f64();
        self.work = self.work * kept + work as f64;
    }

    /// 0 until something has been timed.
    pub fn seconds_each(self) -> f64 {
        if self.work > 0.0 { self.seconds / self.work } else { 0.0 }
    }
}

/// Whether to begin a job that waits `ahead` seconds and then runs for `own`. An idle queue
/// begins every job, so that a wrong pace cannot shut all work out.
pub fn is_worth_beginning(ahead: f64, own: f64, deadline: Option<Instant>) -> bool {
    deadline.is_none_or(|deadline| {
        let left = deadline.saturating_duration_since(Instant::now()).as_secs_f64();
        ahead + own < PLANNED * left || ahead < NEGLIGIBLE * left
    })
}
