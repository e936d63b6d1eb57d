//! Fetches a checkpoint into the cache that Python's huggingface_hub shares.
//!
//! A cached checkpoint is used without asking the Hub: a restart needs no network, and the model
//! does not change under the dictionary that was fitted to it.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use hf_hub::{HFClientSync, HFError, split_id};

use super::{CONFIG, ONNX, SAFETENSORS, TOKENIZER_FILES};
use crate::error::Error;

/// hf-hub sets no timeout, and a firewall that drops packets would stall the start for good.
const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(45);

pub(super) fn is_id(model: &str) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    model.split('/').count() <= 2 && model.split('/').all(is_name)
}

/// The snapshot's folder, holding at least its config.
pub(super) fn fetch_config(model: &str) -> Result<PathBuf, Error> {
    let config = download(model, CONFIG, None, true).or_else(|_| {
        let (sender, answer) = mpsc::channel();
        let id = model.to_owned();
        std::thread::spawn(move || sender.send(download(&id, CONFIG, None, is_offline())));
        let silence = || std::io::Error::new(std::io::ErrorKind::TimedOut, "no answer").into();
        answer.recv_timeout(FIRST_ANSWER_WITHIN).unwrap_or_else(|_| Err(silence()))
    });
    let config = config.map_err(|error| not_found(model, &error))?;
    Ok(config.parent().expect("a cached file is in a snapshot").to_owned())
}

pub(super) fn fetch_rest(model: &str, snapshot: &Path) -> Result<(), Error> {
    let has = |name: &str| snapshot.join(name).exists();
    let has_tokenizer = has("tokenizer.json") || has("vocab.txt") || has("merges.txt");
    if has_tokenizer && (has(SAFETENSORS) || has(ONNX)) {
        return Ok(());
    }
    eprintln!("Downloading {model}");
    let commit = snapshot.file_name().and_then(|name| name.to_str());
    let fetch_if_published = |name| match download(model, name, commit, is_offline()) {
        Ok(_) => Ok(true),
        Err(HFError::EntryNotFound { .. }) => Ok(false),
        Err(error) => Err(not_found(model, &error)),
    };
    // The weights come last, so that having them means having everything.
    for name in TOKENIZER_FILES {
        fetch_if_published(name)?;
    }
    if !fetch_if_published(SAFETENSORS)? {
        fetch_if_published(ONNX)?;
    }
    Ok(())
}

fn download(
    model: &str,
    file: &str,
    commit: Option<&str>,
    cache_only: bool,
) -> Result<PathBuf, HFError> {
    let (owner, name) = split_id(model);
    let repository = HFClientSync::new()?.model(owner, name);
    let request = repository.download_file().filename(file).maybe_revision(commit);
    request.local_files_only(cache_only).send()
}

fn is_offline() -> bool {
    let value = std::env::var("HF_HUB_OFFLINE").unwrap_or_default();
    ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
}

fn not_found(model: &str, error: &HFError) -> Error {
    let way_out = if is_offline() {
        "unset HF_HUB_OFFLINE to download it"
    } else {
        "check the id and the network, and set HF_TOKEN if the model is private"
    };
    let reason = format!("it is no folder, and Hugging Face did not give it ({error}); {way_out}");
    Error::NotFound { model: model.to_owned(), reason }
}
