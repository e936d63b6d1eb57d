//! The cascades that a configuration has named before, for `rollback`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_yaml::Mapping;

const FORMAT: u32 = 1;
const MOST_KEPT: usize = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct History {
    format: u32,
    /// Each classifier's keys as they were, oldest first.
    classifiers: BTreeMap<String, Vec<Mapping>>,
    #[serde(skip)]
    path: PathBuf,
}

impl History {
    pub(super) fn beside(config: &Path) -> anyhow::Result<Self> {
        let path = config.with_extension("history.json");
        let read = || match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { format: FORMAT, classifiers: BTreeMap::new(), path: path.clone() })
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
    pub(super) fn push(&mut self, classifier: &str, keys: Mapping) -> Vec<Mapping> {
        let earlier = self.classifiers.entry(classifier.to_owned()).or_default();
        earlier.push(keys);
        earlier.drain(..earlier.len().saturating_sub(MOST_KEPT)).collect()
    }

    pub(super) fn pop(&mut self, classifier: &str) -> Option<Mapping> {
        self.classifiers.get_mut(classifier)?.pop()
    }

    pub(super) fn text(&self) -> String {
        serde_json::to_string_pretty(self).expect("it was YAML with strings for keys") + "\n"
    }

    pub(super) fn save(&self) -> anyhow::Result<()> {
        emb_gam_core::write_atomically(&self.path, self.text().as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
