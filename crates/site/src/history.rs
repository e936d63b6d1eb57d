//! The cascades that a configuration has named before, and what its learners have done since.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_yaml::Mapping;

const FORMAT: u32 = 1;
const MOST_KEPT: usize = 10;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    format: u32,
    /// Each classifier's keys as they were, oldest first.
    classifiers: BTreeMap<String, Vec<Mapping>>,
    #[serde(default)]
    learning: BTreeMap<String, Course>,
    #[serde(skip)]
    path: PathBuf,
}

/// Since an operator last published.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Course {
    /// They share the promise's risk, for as long as the teacher has this fingerprint.
    pub(crate) attempts: usize,
    pub(crate) teacher: String,
    /// The size of the last one's sample.
    pub(crate) last_sample: Option<usize>,
    /// By a rollback.
    pub(crate) is_paused: bool,
}

impl History {
    pub(crate) fn path_beside(config: &Path) -> PathBuf {
        config.with_extension("history.json")
    }

    pub(crate) fn beside(config: &Path) -> anyhow::Result<Self> {
        let path = Self::path_beside(config);
        let read = || match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let (classifiers, learning) = Default::default();
                Ok(Self { format: FORMAT, classifiers, learning, path: path.clone() })
            }
            bytes => {
                let history: Self = serde_json::from_slice(&bytes?)?;
                ensure!(
                    history.format <= FORMAT,
                    "it has format version {}; upgrade emb-gam",
                    history.format
                );
                Ok(Self { path: path.clone(), ..history })
            }
        };
        read().with_context(|| {
            format!("cannot read {}; remove it to start a new history", path.display())
        })
    }

    /// Returns those that no longer fit.
    pub(crate) fn push(&mut self, classifier: &str, keys: Mapping) -> Vec<Mapping> {
        let earlier = self.classifiers.entry(classifier.to_owned()).or_default();
        earlier.push(keys);
        earlier.drain(..earlier.len().saturating_sub(MOST_KEPT)).collect()
    }

    pub(crate) fn pop(&mut self, classifier: &str) -> Option<Mapping> {
        self.classifiers.get_mut(classifier)?.pop()
    }

    pub(crate) fn course(&mut self, classifier: &str) -> &mut Course {
        self.learning.entry(classifier.to_owned()).or_default()
    }

    pub(crate) fn text(&self) -> String {
        serde_json::to_string_pretty(self).expect("it was YAML with strings for keys") + "\n"
    }

    pub(crate) fn save(&self) -> anyhow::Result<()> {
        emb_gam_core::write_atomically(&self.path, self.text().as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
