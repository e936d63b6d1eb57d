//! Captured texts: the only place where a classifier's traffic is stored.
//!
//! One file gathers what the teacher labelled, to learn from. Those texts are mostly the hard
//! ones, so certifying gets a file of its own: a uniform sample, kept out of the first.

mod file;
mod rows;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;

pub use self::file::{LatestRows, count_lines};
pub use self::rows::{Labelled, Sampled, from_lines, to_lines};

#[derive(Clone, Debug, PartialEq)]
pub struct CaptureConfig {
    pub directory: PathBuf,
    pub max_bytes: u64,
    pub sample_share: f64,
}

impl CaptureConfig {
    /// The labelled texts, and the sample.
    pub fn files(&self, classifier: &str) -> [LatestRows; 2] {
        ["labelled", "sample"].map(|file| LatestRows {
            path: self.directory.join(format!("{classifier}.{file}.jsonl")),
            max_bytes: self.max_bytes,
        })
    }

    /// Makes the directory.
    pub fn prepare(&self) -> anyhow::Result<()> {
        self.try_in(std::fs::create_dir_all(&self.directory).map(|()| &*self.directory))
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
