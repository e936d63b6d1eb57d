//! A Hugging Face checkpoint on disk: its settings, weights and tokenizer.

pub(crate) mod architecture;
mod config;
mod families;
mod files;
mod head;
mod hub;
mod settings;
mod tokenizer;
mod weights;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use emb_gam_core::head::Head;
use sha2::{Digest, Sha256};

use self::architecture::Architecture;
use self::config::ModelConfig;
pub(crate) use self::files::{CONFIG, ONNX, WEIGHTS, parts_of};
use self::files::{GRAPHS, first_present};
pub(crate) use self::head::{Classes, HeadKind, Verdicts};
use self::hub::Snapshot;
use self::settings::JsonSettings;
pub(crate) use self::tokenizer::{Passes, TextTokenizer, Tokenized};
pub(crate) use self::weights::Weights;
use crate::error::{Error, InFile};
use crate::options::{ModelOptions, ZeroShot};

/// What a checkpoint is opened for, which decides what is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Classify,
    Embed,
    /// A folder then needs nothing but the labels in its `config.json`.
    ReadLabels,
}

pub(crate) struct Checkpoint {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) config: ModelConfig,
    /// `None` for a folder.
    commit: Option<String>,
    pub(crate) zero_shot: ZeroShot,
}

/// A classifier's labels and head, without loading it.
pub fn model_labels(model: &str, options: &ModelOptions) -> Result<(Vec<String>, Head), Error> {
    let classes = Checkpoint::open(model, options, Use::ReadLabels)?.classes()?;
    Ok((classes.labels.clone(), classes.head()))
}

/// The commit on the Hub that a classifier is loaded from; `None` for a folder.
pub fn model_commit(model: &str, options: &ModelOptions) -> Result<Option<String>, Error> {
    Ok(Checkpoint::open(model, options, Use::Classify)?.commit)
}

impl Checkpoint {
    pub(crate) fn open(model: &str, options: &ModelOptions, purpose: Use) -> Result<Self, Error> {
        let pinned = model.split_once('@').filter(|_| !Path::new(model).exists());
        let (model, pin) = pinned.map_or((model, None), |(id, commit)| (id, Some(commit)));
        let revision = options.revision.as_deref().or(pin);
        let refuse = |reason| Error::Unsupported { model: model.to_owned(), reason };
        let is_local = Path::new(model).exists() || !hub::is_id(model);
        let snapshot = (!is_local).then(|| Snapshot::open(model, revision)).transpose()?;
        let folder = match &snapshot {
            Some(snapshot) => snapshot.folder(),
            None => local_folder(model)?,
        };
        if is_local && revision.is_some() {
            return Err(refuse(
                "it is a folder, and a revision goes with a Hugging Face id".into(),
            ));
        }
        let config = ModelConfig::new(JsonSettings::read(&folder.join(CONFIG))?).map_err(refuse)?;
        let commit = snapshot.as_ref().map(|snapshot| snapshot.commit.clone());
        let zero_shot =
            if purpose == Use::Embed { ZeroShot::default() } else { options.zero_shot.clone() };
        let checkpoint = Self { name: model.to_owned(), folder, config, commit, zero_shot };
        if purpose != Use::Embed {
            checkpoint.classes()?;
        }
        if let Some(snapshot) = snapshot {
            checkpoint.download(&snapshot, purpose)?;
        }
        if purpose == Use::Embed || (purpose == Use::Classify && checkpoint.own_graph().is_none()) {
            checkpoint.architecture()?;
        }
        Ok(checkpoint)
    }

    /// The weights come last: all that can be refused is refused before, and having them means
    /// having everything.
    fn download(&self, snapshot: &Snapshot, purpose: Use) -> Result<(), Error> {
        let weights = match self.architecture() {
            Err(error) if purpose == Use::Embed => return Err(error),
            Err(_) => &[][..],
            Ok(_) => &WEIGHTS,
        };
        let forms = [weights, if purpose != Use::Embed { &GRAPHS } else { &[] }].concat();
        let is_whole = |file: PathBuf| {
            parts_of(&file).is_ok_and(|parts| parts.iter().all(|part| part.exists()))
        };
        let _turn = snapshot.take_turn();
        if tokenizer::is_in(&self.folder)
            && first_present(&self.folder, &forms).is_some_and(is_whole)
        {
            return Ok(());
        }
        let fetch_model = || {
            for form in &forms {
                if snapshot.fetch(form)? {
                    for part in parts_of(&self.folder.join(form))? {
                        let name = part.strip_prefix(&self.folder).unwrap_or(&part);
                        snapshot.fetch(&name.to_string_lossy())?;
                    }
                    return Ok(true);
                }
            }
            Ok::<_, Error>(false)
        };
        // Only a published graph can serve a family that we do not build.
        if weights.is_empty() && !fetch_model()? {
            self.architecture()?;
        }
        eprintln!("Downloading {}", self.name);
        tokenizer::download(self, snapshot)?;
        fetch_model().map(drop)
    }

    /// A name that opens these very files, wherever and whenever it is used.
    pub(crate) fn pinned_name(&self) -> String {
        self.commit.as_ref().map_or(self.name.clone(), |commit| format!("{}@{commit}", self.name))
    }

    pub(crate) fn refuse(&self, reason: impl Into<String>) -> Error {
        Error::Unsupported { model: self.name.clone(), reason: reason.into() }
    }

    pub(crate) fn classes(&self) -> Result<Classes, Error> {
        Classes::read(&self.config.settings, &self.name, &self.zero_shot)
            .map_err(|reason| self.refuse(reason))
    }

    /// Whether each text is read beside a hypothesis.
    pub(crate) fn reads_pairs(&self) -> bool {
        !self.zero_shot.labels.is_empty()
    }

    pub(crate) fn architecture(&self) -> Result<Architecture, Error> {
        let ModelConfig { model_type, settings, .. } = &self.config;
        families::describe(model_type, settings).map_err(|reason| self.refuse(reason))
    }

    /// The graph that classifies in place of ours: one that the user put in their folder, or any
    /// where we can build none.
    pub(crate) fn own_graph(&self) -> Option<PathBuf> {
        let builds = first_present(&self.folder, &WEIGHTS).is_some() && self.architecture().is_ok();
        let candidates = match (builds, &self.commit) {
            (false, _) => &GRAPHS[..],
            (true, None) => &[ONNX],
            (true, Some(_)) => &[],
        };
        first_present(&self.folder, candidates)
    }

    /// One, or the shards.
    pub(crate) fn weight_files(&self) -> Result<Vec<PathBuf>, Error> {
        let Some(file) = first_present(&self.folder, &WEIGHTS) else {
            let forms = "model.safetensors, pytorch_model.bin or shards of either";
            return Err(self.refuse(match self.own_graph() {
                Some(_) => format!("this needs {forms}; a bare {ONNX} only classifies"),
                None => format!("it has neither weights ({forms}) nor a {ONNX}"),
            }));
        };
        let shards = parts_of(&file)?;
        Ok(if shards.is_empty() { vec![file] } else { shards })
    }

    /// Names the content of `files`, the settings and the tokenizer, together with `variant`.
    pub(crate) fn fingerprint(&self, files: &[PathBuf], variant: &str) -> Result<String, Error> {
        let small = tokenizer::FILES.iter().chain(&[CONFIG]).map(|name| self.folder.join(name));
        digest(variant, small.filter(|path| path.exists()).chain(files.iter().cloned()))
    }
}

pub(crate) fn digest(
    prefix: &str,
    files: impl IntoIterator<Item = PathBuf>,
) -> Result<String, Error> {
    let (mut hash, mut chunk) = (Sha256::new_with_prefix(prefix), Vec::new());
    for path in files {
        let mut file = File::open(&path).in_file(&path)?;
        // A CRC per chunk is ten times quicker than SHA-256, and a restart waits for this.
        while file.by_ref().take(1 << 18).read_to_end(&mut chunk).in_file(&path)? > 0 {
            hash.update(crc32fast::hash(&chunk).to_le_bytes());
            chunk.clear();
        }
    }
    Ok(hash.finalize()[..12].iter().map(|byte| format!("{byte:02x}")).collect())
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
