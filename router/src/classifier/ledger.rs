//! What a classifier has spent and saved since it started, and what its learner is doing.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use emb_gam_cascade::teacher::Failure;
use serde::Serialize;

use crate::threads::locked;

/// At this many, every other mark is dropped, so that they span any age in the same memory.
const MOST_MARKS: usize = 80;
const FIRST_STRIDE: u64 = 100;
/// The coverage of late goes by about this many texts.
const LATELY: f64 = 500.0;

#[derive(Clone)]
pub(crate) struct Ledger {
    pub(crate) started: Instant,
    pub(crate) growth: Growth,
    /// The texts that the teacher was asked about for no caller.
    pub(crate) audit_calls: u64,
    pub(crate) learner_calls: u64,
    pub(crate) teacher: Load,
    /// In core-seconds.
    pub(crate) cheap_seconds: f64,
    pub(crate) learning_seconds: f64,
    pub(crate) failures: u64,
    pub(crate) last_failure: Option<(Instant, Failure)>,
    pub(crate) activity: Activity,
    /// What the last round found, if that was not published.
    pub(crate) last_round: Option<String>,
}

#[derive(Clone, Default, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum Activity {
    #[default]
    Off,
    Starting,
    WaitingForTeacher,
    WaitingForSample {
        texts: usize,
        wanted: usize,
    },
    /// With no teacher.
    WaitingForLabels {
        labelled: usize,
        drawn: usize,
        wanted: usize,
    },
    Learning {
        stage: String,
        done: usize,
        steps: usize,
    },
    /// Another process is the learner.
    Following,
    /// By a rollback.
    Paused,
    Failed {
        why: String,
    },
}

/// Counts of all texts and of the covered ones.
#[derive(Clone, Default)]
pub(crate) struct Growth {
    marks: Vec<[u64; 2]>,
    doublings: u32,
    all: [u64; 2],
    fading: [f64; 2],
}

/// Takes the teacher to use a core for each text that it has, as far as it has cores.
#[derive(Clone)]
pub(crate) struct Load {
    under_way: usize,
    cores: usize,
    since: Instant,
    core_seconds: f64,
    texts: usize,
}

/// A call to the teacher, until it is dropped.
pub(super) struct Calling<'a> {
    ledger: &'a Mutex<Ledger>,
    texts: usize,
}

impl Ledger {
    pub(super) fn new() -> Self {
        let started = Instant::now();
        Self {
            started,
            growth: Growth::default(),
            audit_calls: 0,
            learner_calls: 0,
            teacher: Load { under_way: 0, cores: 0, since: started, core_seconds: 0.0, texts: 0 },
            cheap_seconds: 0.0,
            learning_seconds: 0.0,
            failures: 0,
            last_failure: None,
            activity: Activity::Off,
            last_round: None,
        }
    }

    pub(super) fn add_failure(&mut self, failure: Failure) {
        self.failures += 1;
        self.last_failure = Some((Instant::now(), failure));
    }

    pub(crate) fn failure_within(&self, time: Duration) -> Option<Failure> {
        self.last_failure.filter(|(at, _)| at.elapsed() < time).map(|(_, failure)| failure)
    }
}

impl Growth {
    pub(super) fn add(&mut self, texts: u64, covered: u64) {
        self.all = [self.all[0] + texts, self.all[1] + covered];
        let kept = (-(texts as f64) / LATELY).exp();
        self.fading =
            [kept * self.fading[0] + texts as f64, kept * self.fading[1] + covered as f64];
        if self.all[0] >= self.marks.last().map_or(0, |it| it[0]) + (FIRST_STRIDE << self.doublings)
        {
            self.marks.push(self.all);
        }
        if self.marks.len() == MOST_MARKS {
            self.marks = self.marks.iter().skip(1).step_by(2).copied().collect();
            self.doublings += 1;
        }
    }

    /// The texts served at each mark, and the coverage of those since the mark before.
    pub(crate) fn points(&self) -> impl Iterator<Item = (u64, f64)> {
        let pairs = [[0, 0]].iter().chain(&self.marks).zip(&self.marks);
        pairs.map(|(from, to)| (to[0], (to[1] - from[1]) as f64 / (to[0] - from[0]) as f64))
    }

    pub(crate) fn texts(&self) -> u64 {
        self.all[0]
    }

    pub(crate) fn covered(&self) -> u64 {
        self.all[1]
    }

    pub(crate) fn coverage_lately(&self) -> f64 {
        self.fading[1] / self.fading[0].max(f64::MIN_POSITIVE)
    }
}

impl Load {
    /// `None` unless it says how many cores it has, and has answered.
    pub(crate) fn core_seconds_per_text(&self) -> Option<f64> {
        (self.cores > 0 && self.texts > 0).then(|| self.core_seconds / self.texts as f64)
    }

    fn catch_up(&mut self) -> &mut Self {
        let passed = std::mem::replace(&mut self.since, Instant::now()).elapsed();
        self.core_seconds += passed.as_secs_f64() * self.under_way.min(self.cores) as f64;
        self
    }
}

impl<'a> Calling<'a> {
    pub(super) fn begin(ledger: &'a Mutex<Ledger>, texts: usize, cores: usize) -> Self {
        let load = &mut locked(ledger).teacher;
        load.catch_up().under_way += texts;
        load.cores = if cores > 0 { cores } else { load.cores };
        Self { ledger, texts }
    }

    pub(super) fn answered(self, texts: usize) {
        locked(self.ledger).teacher.texts += texts;
    }
}

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        locked(self.ledger).teacher.catch_up().under_way -= self.texts;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_spans_any_age_with_few_marks() {
        let mut growth = Growth::default();
        (0..100_000).for_each(|batch| growth.add(10, if batch < 50_000 { 0 } else { 7 }));
        let points = Vec::from_iter(growth.points());
        assert!((MOST_MARKS / 2..MOST_MARKS).contains(&points.len()));
        assert!(points.last().is_some_and(|&(texts, share)| texts > 970_000 && share == 0.7));
        assert!(points.iter().all(|&(texts, share)| texts > 500_000 || share == 0.0));
        assert!((growth.coverage_lately() - 0.7).abs() < 1e-9);
    }
}
