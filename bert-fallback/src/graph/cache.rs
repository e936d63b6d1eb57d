//! Keeps built graphs on disk, so that a restart only maps them.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::{Plan, Task, write_graph};
use crate::checkpoint::{Checkpoint, ONNX};
use crate::error::{Error, InFile};
use crate::runtime::cache_folder;

/// Raise this whenever the same plan would give other answers. It voids users' certificates.
const ANSWERS_VERSION: u32 = 3;
/// Raise this whenever the same plan would give another graph.
const GRAPH_VERSION: u32 = 4;
const KEEP_UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Names a graph's answers, and is the same on every CPU. Certificates hold it.
pub(crate) fn fingerprint(checkpoint: &Checkpoint, plan: Plan) -> Result<String, Error> {
    match checkpoint.own_graph().filter(|_| plan.task == Task::Classify) {
        Some(graph) => checkpoint.fingerprint(&graph, "own graph"),
        None => {
            let variant = format!("{ANSWERS_VERSION} {:?}", plan.portable());
            checkpoint.fingerprint(&checkpoint.weights_file()?, &variant)
        }
    }
}

/// The graph's file.
pub(crate) fn cached_graph(
    checkpoint: &Checkpoint,
    plan: Plan,
    fingerprint: &str,
) -> Result<PathBuf, Error> {
    let cache = cache_folder("graphs")?;
    let name = format!("{fingerprint}-{GRAPH_VERSION}-{:?}-{:?}", plan.layout, plan.numbers);
    let folder = cache.join(name.to_lowercase());
    let graph = folder.join(ONNX);
    if !graph.exists() {
        remove_unused(&cache);
        let staging = tempfile::tempdir_in(&cache).in_file(&cache)?;
        write_graph(checkpoint, plan, &staging.path().join(ONNX), true)?;
        let moved = std::fs::rename(staging.path(), &folder);
        // Another process may have built it meanwhile, which serves as well.
        if !graph.exists() {
            moved.in_file(&folder)?;
        }
    }
    // Failing to note the use only means an earlier rebuild.
    let _ = std::fs::File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
    Ok(graph)
}

/// Each retrained model leaves a graph behind. A process that still maps one keeps its copy.
fn remove_unused(cache: &std::path::Path) {
    for entry in cache.read_dir().into_iter().flatten().flatten() {
        let idle = entry.metadata().and_then(|facts| facts.modified()).map(|used| used.elapsed());
        if matches!(idle, Ok(Ok(idle)) if idle > KEEP_UNUSED_FOR) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}
