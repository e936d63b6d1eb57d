//! Keeps a checkpoint's files in the cache that Python's huggingface_hub shares: each is a blob
//! named by its ETag, with a link to it in the snapshot of its commit.

mod remote;

use std::fs::{File, create_dir_all};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use emb_gam_core::write_atomically;

use self::remote::{RemoteFile, home, is_on, variable};
use super::files::CONFIG;
use crate::error::Error;

pub(super) fn is_id(model: &str) -> bool {
    model.split('/').count() <= 2 && model.split('/').all(is_name)
}

fn is_name(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// One commit of a model.
pub(super) struct Snapshot {
    model: String,
    /// The model's part of the cache.
    root: PathBuf,
    pub(super) commit: String,
}

impl Snapshot {
    /// Holds at least its config. A cached one is used without asking the Hub, so that a restart
    /// needs no network.
    pub(super) fn open(model: &str, revision: Option<&str>) -> Result<Self, Error> {
        let revision = revision.unwrap_or("main");
        if !revision.split('/').all(is_name) {
            let reason = format!("the revision `{revision}` is no commit, branch or tag");
            return Err(Error::NotFound { model: model.to_owned(), reason });
        }
        let cache = variable("HF_HUB_CACHE").or(variable("HUGGINGFACE_HUB_CACHE"));
        let cache = cache.map_or(home().join("hub"), PathBuf::from);
        let root = cache.join(format!("models--{}", model.replace('/', "--")));
        let named = std::fs::read_to_string(root.join("refs").join(revision));
        let commit = named.as_deref().map_or(revision, str::trim).to_owned();
        let mut snapshot = Self { model: model.to_owned(), root, commit };
        if !snapshot.folder().join(CONFIG).exists() {
            let commit = snapshot.download(revision, CONFIG)?;
            snapshot.commit = commit.ok_or_else(|| snapshot.failure(revision, CONFIG, "404"))?;
        }
        Ok(snapshot)
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.root.join("snapshots").join(&self.commit)
    }

    /// Replicas that share a cache take turns, so that only the first downloads the weights.
    pub(super) fn take_turn(&self) -> Option<File> {
        File::open(self.folder()).ok().filter(|folder| folder.lock().is_ok())
    }

    /// Whether the file is published, in which case it is now in the folder.
    pub(super) fn fetch(&self, file: &str) -> Result<bool, Error> {
        Ok(self.folder().join(file).exists() || self.download(&self.commit, file)?.is_some())
    }

    /// Gives the file's commit, or `None` if it is not published.
    fn download(&self, revision: &str, file: &str) -> Result<Option<String>, Error> {
        // A blocking client may not run on a thread of an async runtime, which the caller's can be.
        let stored = std::thread::scope(|scope| scope.spawn(|| self.store(revision, file)).join());
        let stored = stored.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        stored.map_err(|error| self.failure(revision, file, &error.root_cause().to_string()))
    }

    fn store(&self, revision: &str, file: &str) -> anyhow::Result<Option<String>> {
        ensure!(!is_on("HF_HUB_OFFLINE"), "it is not in the cache");
        let Some(found) = RemoteFile::find(&self.model, revision, file)? else { return Ok(None) };
        ensure!(
            is_name(&found.commit) && is_name(&found.etag),
            "its headers name no commit or ETag"
        );
        let blob = Path::new("blobs").join(&found.etag);
        if !self.root.join(&blob).exists() {
            found.save(&self.place_for(&blob)?)?;
        }
        let link = Path::new("snapshots").join(&found.commit).join(file);
        let target = Path::new(&"../".repeat(link.components().count() - 1)).join(blob);
        match std::os::unix::fs::symlink(target, self.place_for(&link)?) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ if found.commit == revision => {}
            _ => {
                let name = self.place_for(&Path::new("refs").join(revision))?;
                write_atomically(name, found.commit.as_bytes())?;
            }
        }
        Ok(Some(found.commit))
    }

    /// Makes the folders above a path in the model's part of the cache.
    fn place_for(&self, path: &Path) -> anyhow::Result<PathBuf> {
        let path = self.root.join(path);
        let made = create_dir_all(path.parent().unwrap_or(&path));
        made.map_err(|error| anyhow::anyhow!("cannot write in {}: {error}", self.root.display()))?;
        Ok(path)
    }

    fn failure(&self, revision: &str, file: &str, cause: &str) -> Error {
        let way_out = match is_on("HF_HUB_OFFLINE") {
            true => "unset HF_HUB_OFFLINE to download it",
            false => "check the id and the network, and set HF_TOKEN if the model is private",
        };
        let reason = format!(
            "it is no folder, and Hugging Face did not give its {file} at revision {revision} \
             ({cause}); {way_out}"
        );
        Error::NotFound { model: self.model.clone(), reason }
    }
}
