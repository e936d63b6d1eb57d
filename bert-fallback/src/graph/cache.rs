//! Keeps built graphs on disk, so that a restart only maps them.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{Design, Plan, Task};
use crate::checkpoint::{ONNX, digest, parts_of};
use crate::error::{Error, InFile};
use crate::onnx::{Storage, data_path};
use crate::runtime::cache_folder;

/// Raise this whenever the same plan would give other answers. It voids users' certificates.
const ANSWERS_VERSION: u32 = 3;
/// Raise this whenever the same plan would give another graph.
const GRAPH_VERSION: u32 = 5;
const CHECKSUM: &str = "checksum";
const KEEP_UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

impl Design<'_> {
    /// The graph that the user gave for this task, if any.
    pub(crate) fn own_graph(self) -> Option<PathBuf> {
        self.checkpoint.own_graph().filter(|_| self.plan.task == Task::Classify)
    }

    /// Names a graph's answers, and is the same on every CPU. Certificates hold it.
    pub(crate) fn fingerprint(self) -> Result<String, Error> {
        let (files, variant) = match self.own_graph() {
            Some(graph) => ([vec![graph.clone()], parts_of(&graph)?].concat(), "own graph".into()),
            None => {
                let variant = format!("{ANSWERS_VERSION} {:?}", self.plan.portable());
                (self.checkpoint.weight_files()?, variant)
            }
        };
        let pairs = if self.checkpoint.reads_pairs() { " of pairs" } else { "" };
        self.checkpoint.fingerprint(&files, &(variant + pairs + &self.tokenizer.departures))
    }

    /// The graph's file.
    pub(crate) fn cached(self, fingerprint: &str) -> Result<PathBuf, Error> {
        let (cache, Plan { layout, numbers, .. }) = (cache_folder("graphs")?, self.plan);
        let name = format!("{fingerprint}-{GRAPH_VERSION}-{layout:?}-{numbers:?}");
        let folder = cache.join(name.to_lowercase());
        if !is_intact(&folder) {
            remove_unused(&cache);
            let staging = tempfile::tempdir_in(&cache).in_file(&cache)?;
            self.write(&staging.path().join(ONNX), Storage::Beside)?;
            let sum = checksum(staging.path())?;
            std::fs::write(staging.path().join(CHECKSUM), sum).in_file(&cache)?;
            // Another process may have built it meanwhile, which serves as well.
            if !is_intact(&folder) {
                if folder.exists() {
                    tracing::warn!("the cached graph {} was damaged", folder.display());
                    let _ = std::fs::remove_dir_all(&folder);
                }
                let moved = std::fs::rename(staging.path(), &folder);
                moved
                    .or_else(|error| is_intact(&folder).then_some(()).ok_or(error))
                    .in_file(&folder)?;
            }
        }
        // Failing to note the use only means an earlier rebuild.
        let _ = std::fs::File::open(&folder).and_then(|it| it.set_modified(SystemTime::now()));
        Ok(folder.join(ONNX))
    }
}

fn checksum(folder: &Path) -> Result<String, Error> {
    digest("", [folder.join(ONNX), data_path(&folder.join(ONNX))])
}

fn is_intact(folder: &Path) -> bool {
    let stored = std::fs::read_to_string(folder.join(CHECKSUM));
    stored.is_ok_and(|stored| checksum(folder).is_ok_and(|found| found == stored))
}

/// Each retrained model leaves a graph behind. A process that still maps one keeps its copy.
fn remove_unused(cache: &Path) {
    for entry in cache.read_dir().into_iter().flatten().flatten() {
        let idle = entry.metadata().and_then(|facts| facts.modified()).map(|used| used.elapsed());
        if matches!(idle, Ok(Ok(idle)) if idle > KEEP_UNUSED_FOR) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}
