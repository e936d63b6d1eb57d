//! A Hugging Face checkpoint on disk: its settings, weights and tokenizer.

mod config;
mod hub;
mod tokenizer;
mod weights;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

pub(crate) use self::config::{Activation, Architecture, Config, Family};
pub(crate) use self::tokenizer::{TextTokenizer, Tokens};
pub(crate) use self::weights::Weights;
use crate::error::{Error, InFile};

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const ONNX: &str = "model.onnx";
const SAFETENSORS: &str = "model.safetensors";
const TOKENIZER_FILES: [&str; 6] = [
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
];

/// What a checkpoint is opened for, which decides what is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Classify,
    Embed,
}

pub(crate) struct Checkpoint {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) config: Config,
}

/// A classifier's labels, without loading it.
pub fn model_labels(model: &str) -> Result<Vec<String>, Error> {
    Checkpoint::open(model, Use::Classify)?.labels()
}

impl Checkpoint {
    pub(crate) fn open(model: &str, purpose: Use) -> Result<Self, Error> {
        let is_local = Path::new(model).exists() || !hub::is_id(model);
        let folder = if is_local { local_folder(model)? } else { hub::fetch_config(model)? };
        let config = Config::read(&folder.join(CONFIG))?;
        let checkpoint = Self { name: model.to_owned(), folder, config };
        // Refuse before the weights are downloaded.
        if purpose == Use::Classify {
            checkpoint.config.check_classifier().map_err(|reason| checkpoint.refuse(reason))?;
        }
        if !is_local {
            hub::fetch_rest(model, &checkpoint.folder)?;
        }
        Ok(checkpoint)
    }

    pub(crate) fn refuse(&self, reason: impl Into<String>) -> Error {
        Error::Unsupported { model: self.name.clone(), reason: reason.into() }
    }

    pub(crate) fn labels(&self) -> Result<Vec<String>, Error> {
        self.config.labels().map_err(|reason| self.refuse(reason))
    }

    pub(crate) fn architecture(&self) -> Result<Architecture, Error> {
        self.config.architecture().map_err(|reason| self.refuse(reason))
    }

    /// The user's own graph, if the folder has one.
    pub(crate) fn own_graph(&self) -> Option<PathBuf> {
        Some(self.folder.join(ONNX)).filter(|path| path.exists())
    }

    pub(crate) fn weights_file(&self) -> Result<PathBuf, Error> {
        let path = self.folder.join(SAFETENSORS);
        match (path.exists(), self.own_graph()) {
            (true, _) => Ok(path),
            (false, Some(_)) => {
                Err(self.refuse(format!("this needs {SAFETENSORS}; a bare {ONNX} only classifies")))
            }
            (false, None) => Err(self.refuse(format!(
                "it has neither {SAFETENSORS} nor {ONNX}; transformers' `save_pretrained` turns a \
                 pytorch_model.bin or shards into one {SAFETENSORS}"
            ))),
        }
    }

    /// Names the content of `weights`, the settings and the tokenizer, together with `variant`.
    pub(crate) fn fingerprint(&self, weights: &Path, variant: &str) -> Result<String, Error> {
        let mut hash = Sha256::new_with_prefix(variant);
        let small_files =
            TOKENIZER_FILES.iter().chain(&[CONFIG]).map(|name| self.folder.join(name));
        let mut chunk = Vec::new();
        for path in small_files.filter(|path| path.exists()).chain([weights.to_owned()]) {
            let mut file = File::open(&path).in_file(&path)?;
            // A CRC per chunk is ten times quicker than SHA-256, and a restart waits for this.
            while file.by_ref().take(1 << 18).read_to_end(&mut chunk).in_file(&path)? > 0 {
                hash.update(crc32fast::hash(&chunk).to_le_bytes());
                chunk.clear();
            }
        }
        Ok(hash.finalize()[..12].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

fn local_folder(model: &str) -> Result<PathBuf, Error> {
    let folder = Path::new(model);
    let reason = if folder.join(CONFIG).exists() {
        return Ok(folder.to_owned());
    } else if folder.is_dir() {
        "the folder has no config.json; give a folder written by transformers' `save_pretrained`"
    } else if folder.exists() {
        "that is a file; give the folder that holds it, with its config.json and tokenizer"
    } else {
        "there is no such folder, and it is not a Hugging Face id (owner/name)"
    };
    Err(Error::NotFound { model: model.to_owned(), reason: reason.to_owned() })
}
