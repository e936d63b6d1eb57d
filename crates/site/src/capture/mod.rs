//! Captured texts: the only place where a classifier's traffic is stored.
//!
//! One file gathers what the teacher labelled, to learn from. Those texts are mostly the hard
//! ones, so certifying gets a file of its own: a uniform sample, kept out of the first.

mod file;
mod rows;

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use emb_gam_cascade::certificate::Certificate;
use emb_gam_cascade::teacher::Facts;

pub(crate) use self::file::RowCount;
pub use self::file::{LatestRows, count_lines};
pub use self::rows::{Labelled, Sampled, from_lines, to_lines};
use crate::history::seconds_now;

/// While there is no cascade to trust, the teacher answers everything, so a sample costs nothing.
const FIRST_SAMPLE_SHARE: f64 = 0.4;
/// A sample of n texts from this many times √n ÷ n of the traffic balances the calls that it takes
/// against the coverage that a narrower margin gives.
const SAMPLE_SCALE: f64 = 4.0;
const LEAST_SAMPLE_SHARE: f64 = 0.02;
/// Texts this near their age go with the first that reaches it, so that a file is seldom rewritten.
const NEARLY_EXPIRED: f64 = 0.97;
/// Far more than people will get to, and quick to read.
const MOST_FOR_REVIEW: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct CaptureConfig {
    pub directory: PathBuf,
    pub max_bytes: u64,
    /// `None` lets it fall as the evidence grows.
    pub sample_share: Option<f64>,
    pub max_age: Option<Duration>,
    /// They are people's work, so only an age that someone has stated applies to them.
    pub corrections_expire: bool,
}

pub struct CaptureFiles {
    pub labelled: LatestRows,
    pub sample: LatestRows,
    /// What the teacher has said of sampled texts, so that a learner need not ask again.
    pub sample_answers: LatestRows,
    /// What it has said of frequent texts.
    pub remembered: LatestRows,
    /// Texts that a person should look at, and the labels that people have given.
    pub review: LatestRows,
    pub corrections: LatestRows,
    /// With no teacher: the part of the sample that people are to label, and texts outside the
    /// sample that a tier answered.
    pub drawn: LatestRows,
    pub answered: LatestRows,
}

impl CaptureConfig {
    pub fn files(&self, classifier: &str) -> CaptureFiles {
        let file = |name| LatestRows {
            path: self.directory.join(format!("{classifier}.{name}.jsonl")),
            max_bytes: self.max_bytes,
        };
        let [labelled, sample, sample_answers, remembered] =
            ["labelled", "sample", "sample-answers", "remembered"].map(file);
        let [corrections, drawn, answered] = ["corrections", "drawn", "answered"].map(file);
        let review =
            LatestRows { max_bytes: self.max_bytes.min(MOST_FOR_REVIEW), ..file("review") };
        CaptureFiles {
            labelled,
            sample,
            sample_answers,
            remembered,
            review,
            corrections,
            drawn,
            answered,
        }
    }

    /// `certified` is the served cascade's certificate, if that still holds.
    pub fn share_to_sample(&self, certified: Option<&Certificate>) -> f64 {
        let scaled = |scale: f64, it: &Certificate| scale / (it.texts as f64).sqrt();
        let falling = match certified {
            // This sample is kept, and a text for it costs a call only where a tier is sure. So it
            // is best drawn early, while the coverage is low.
            Some(it) if it.folds.is_some() => scaled(it.coverage.powi(-2), it).min(1.0),
            Some(it) => scaled(SAMPLE_SCALE, it).min(FIRST_SAMPLE_SHARE),
            None => FIRST_SAMPLE_SHARE,
        };
        self.sample_share.unwrap_or(falling.max(LEAST_SAMPLE_SHARE))
    }

    pub fn sampled(&self, text: &str) -> Sampled {
        Sampled { text: text.to_owned(), at: self.max_age.map(|_| seconds_now()) }
    }

    pub fn row(&self, text: &str, teacher: &Facts, logits: &[f32]) -> Labelled {
        Labelled::new(self.sampled(text), teacher, logits)
    }

    /// For a reply that was overheard, and whose label may not be a class yet.
    pub fn overheard(&self, text: &str, teacher: &Facts, label: Option<&str>) -> Labelled {
        Labelled::named(self.sampled(text), teacher, label.unwrap_or_default())
    }

    /// Deletes the texts that are past their age. One with no time goes with the first that follows it.
    pub fn expire(&self, classifier: &str) -> anyhow::Result<()> {
        let Some(max_age) = self.max_age else { return Ok(()) };
        let is_past = |share: f64, at: u64| {
            seconds_now().saturating_sub(at) as f64 >= share * max_age.as_secs_f64()
        };
        let time_of = |line: &[u8]| from_lines(line).next().and_then(|row: Sampled| row.at);
        for file in self.files(classifier).existing(self.corrections_expire) {
            let mut first = None;
            file.first(|line| first.insert(time_of(line)).is_some())?;
            let Some(first) = first.flatten().filter(|&at| is_past(1.0, at)) else { continue };
            file.retain(|line| !is_past(NEARLY_EXPIRED, time_of(line).unwrap_or(first)))?;
        }
        Ok(())
    }

    /// Deletes every text, and says how many rows there were.
    pub fn forget(&self, classifier: &str) -> anyhow::Result<u64> {
        self.files(classifier).existing(true).map(|file| file.delete()).sum()
    }

    /// Makes the directory.
    pub fn prepare(&self) -> anyhow::Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o770).create(&self.directory);
        self.try_in(made.map(|()| &*self.directory))
    }

    /// Fails where [`Self::prepare`] would, and leaves nothing behind.
    pub fn check(&self) -> anyhow::Result<()> {
        self.try_in(Ok(self.directory.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."))))
    }

    fn try_in(&self, folder: io::Result<&Path>) -> anyhow::Result<()> {
        let tried = folder.and_then(tempfile::tempfile_in).map(drop);
        tried.with_context(|| {
            format!("cannot write in capture.directory {}", self.directory.display())
        })
    }
}

impl CaptureFiles {
    fn existing(self, with_corrections: bool) -> impl Iterator<Item = LatestRows> {
        let Self {
            labelled,
            sample,
            sample_answers,
            remembered,
            review,
            corrections,
            drawn,
            answered,
        } = self;
        let others = [labelled, sample, sample_answers, remembered, review, drawn, answered];
        others
            .into_iter()
            .chain(with_corrections.then_some(corrections))
            .filter(|file| file.path.exists())
    }
}
