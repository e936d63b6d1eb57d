//! Tells whether a file has changed, without reading it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Changes whenever a path leads to another file or the file is written. `None` if it is missing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp(Option<(u64, u64, u64, [i64; 4])>);

pub type Stamps = BTreeMap<PathBuf, Stamp>;

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self(path.metadata().ok().map(|file| {
            let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
            (file.dev(), file.ino(), file.size(), times)
        }))
    }
}

pub fn stamps<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Stamps {
    paths.map(|path| (path.clone(), Stamp::of(path))).collect()
}
