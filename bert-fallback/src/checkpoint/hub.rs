//! Fetches a checkpoint's files into the cache that Python's huggingface_hub shares.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, split_id};

use super::CONFIG;
use crate::error::Error;

/// hf-hub sets no timeout, and a firewall that drops packets would stall the start for good.
const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(45);
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
/// After hf-hub's own retries, which last only seconds.
const WAITS_WHEN_LIMITED: [u64; 3] = [15, 45, 120];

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
    pub(super) commit: String,
    pub(super) folder: PathBuf,
}

impl Snapshot {
    /// Holds at least its config. A cached one is used without asking the Hub, so that a restart
    /// needs no network.
    pub(super) fn open(model: &str, revision: Option<&str>) -> Result<Self, Error> {
        if let Some(odd) = revision.filter(|revision| !revision.split('/').all(is_name)) {
            let reason = format!("the revision `{odd}` is no commit, branch or tag");
            return Err(Error::NotFound { model: model.to_owned(), reason });
        }
        let request = Request::new(model, revision, CONFIG);
        let config = request.send(true, mpsc::channel().0);
        let config = config.or_else(|_| request.download(FIRST_ANSWER_WITHIN));
        let config = config.map_err(|error| request.failure(&error))?;
        let folder = config.parent().expect("a cached file is in a snapshot").to_owned();
        let commit = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { model: model.to_owned(), commit, folder })
    }

    /// Replicas that share a cache take turns: hf-hub's own lock gives up after ten seconds.
    pub(super) fn take_turn(&self) -> Option<File> {
        File::open(&self.folder).ok().filter(|folder| folder.lock().is_ok())
    }

    /// Whether the file is published, in which case it is now in the folder.
    pub(super) fn fetch(&self, file: &str) -> Result<bool, Error> {
        if self.folder.join(file).exists() {
            return Ok(true);
        }
        let request = Request::new(&self.model, Some(&self.commit), file);
        match request.download(LONGEST_SILENCE) {
            Ok(_) => Ok(true),
            Err(HFError::EntryNotFound { .. }) => Ok(false),
            Err(error) => Err(request.failure(&error)),
        }
    }
}

#[derive(Clone)]
struct Request {
    model: String,
    revision: Option<String>,
    file: String,
}

/// Reports each sign of life, with the file's size if that is the news.
struct Watcher(Sender<Option<u64>>);

impl ProgressHandler for Watcher {
    fn on_progress(&self, event: &ProgressEvent) {
        let size = match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => Some(*total_bytes),
            _ => None,
        };
        // Nobody listens to a download that was given up.
        let _ = self.0.send(size.filter(|&size| size > 0));
    }
}

impl Request {
    fn new(model: &str, revision: Option<&str>, file: &str) -> Self {
        Self { model: model.into(), revision: revision.map(str::to_owned), file: file.into() }
    }

    fn download(&self, patience: Duration) -> Result<PathBuf, HFError> {
        let mut waits = WAITS_WHEN_LIMITED.into_iter();
        loop {
            match (self.watched(patience), waits.next()) {
                (Err(HFError::RateLimited { .. }), Some(seconds)) => {
                    eprintln!("Hugging Face limits requests; trying again in {seconds} s");
                    std::thread::sleep(Duration::from_secs(seconds));
                }
                (outcome, _) => return outcome,
            }
        }
    }

    fn watched(&self, patience: Duration) -> Result<PathBuf, HFError> {
        let ((news, heard), (result, outcome)) = (mpsc::channel(), mpsc::channel());
        let request = self.clone();
        std::thread::spawn(move || result.send(request.send(is_offline(), news)));
        let silence = || std::io::Error::new(std::io::ErrorKind::TimedOut, "no answer");
        let mut due = None;
        loop {
            match heard.recv_timeout(patience) {
                Ok(size) => due = size.or(due),
                Err(RecvTimeoutError::Timeout) => return Err(silence().into()),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let path = outcome.recv().map_err(|_| silence())??;
        due.map_or(Ok(()), |due| discard_unless_whole(&path, due))?;
        Ok(path)
    }

    fn send(&self, cache_only: bool, news: Sender<Option<u64>>) -> Result<PathBuf, HFError> {
        let mut client = HFClient::builder();
        // A secret from a file ends with a newline, and hf-hub would then send none.
        if let Some(token) = std::env::var("HF_TOKEN").ok().filter(|token| token != token.trim()) {
            client = client.token(token.trim());
        }
        let (owner, name) = split_id(&self.model);
        let repository = client.build_sync()?.model(owner, name);
        let request = repository.download_file().filename(&self.file).progress(Watcher(news));
        request.maybe_revision(self.revision.as_deref()).local_files_only(cache_only).send()
    }

    fn failure(&self, error: &HFError) -> Error {
        let at = self.revision.as_ref().map_or(String::new(), |it| format!(" at revision {it}"));
        let way_out = if is_offline() {
            "unset HF_HUB_OFFLINE to download it"
        } else {
            "check the id and the network, and set HF_TOKEN if the model is private"
        };
        let reason = format!(
            "it is no folder, and Hugging Face did not give its {}{at} ({error}); {way_out}",
            self.file
        );
        Error::NotFound { model: self.model.clone(), reason }
    }
}

/// hf-hub stores whatever its GET returns, an error page too.
fn discard_unless_whole(path: &Path, due: u64) -> std::io::Result<()> {
    let found = path.metadata()?.len();
    if found == due {
        return Ok(());
    }
    std::fs::remove_file(path.canonicalize()?)?;
    // This is the link to it, where the cache has links.
    let _ = std::fs::remove_file(path);
    Err(std::io::Error::other(format!("{found} bytes came, not {due}")))
}

fn is_offline() -> bool {
    let value = std::env::var("HF_HUB_OFFLINE").unwrap_or_default();
    ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
}
