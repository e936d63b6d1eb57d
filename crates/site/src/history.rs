//! The cascades that a configuration has named before, and what its learners have done since.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_yaml::Mapping;

const FORMAT: u32 = 1;
const MOST_KEPT: usize = 10;
const MOST_EVENTS: usize = 50;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    format: u32,
    /// Each classifier's keys as they were, oldest first.
    classifiers: BTreeMap<String, Vec<Mapping>>,
    #[serde(default)]
    learning: BTreeMap<String, Course>,
    /// Oldest first.
    #[serde(default)]
    events: BTreeMap<String, Vec<Event>>,
    #[serde(default)]
    pub(crate) alarms: BTreeMap<String, Alarms>,
    #[serde(skip)]
    path: PathBuf,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Alarms {
    /// A checksum of the tiers and thresholds, since they say nothing of other ones.
    pub(crate) cascade: u32,
    /// The broken ones: each a class's, or `None` for the budget.
    pub(crate) bounds: Vec<Option<usize>>,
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
    /// How many answers it had, if its sample was kept for the next.
    pub(crate) kept_answers: Option<usize>,
    /// The served cascade has learned from the sample, which therefore cannot judge it.
    pub(crate) has_learned_sample: bool,
    /// By a rollback.
    pub(crate) is_paused: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// In seconds since 1970.
    pub at: u64,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    /// With the coverage that its certificate found, and on how many texts.
    Published {
        by_learner: bool,
        tiers: Vec<String>,
        coverage: f64,
        texts: usize,
    },
    RolledBack,
}

/// What an operator may want to know of one classifier's history.
#[derive(Default)]
pub struct Chronicle {
    pub events: Vec<Event>,
    pub can_roll_back: bool,
    /// By a rollback.
    pub is_paused: bool,
}

pub fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

impl Course {
    pub(crate) fn spend_sample(&mut self, texts: usize) {
        (self.last_sample, self.kept_answers, self.has_learned_sample) = (Some(texts), None, false);
    }
}

impl History {
    pub(crate) fn path_beside(config: &Path) -> PathBuf {
        config.with_extension("history.json")
    }

    pub(crate) fn beside(config: &Path) -> anyhow::Result<Self> {
        let path = Self::path_beside(config);
        let read = || match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { format: FORMAT, path: path.clone(), ..Self::default() })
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

    pub(crate) fn note(&mut self, classifier: &str, change: Change) {
        let events = self.events.entry(classifier.to_owned()).or_default();
        events.push(Event { at: seconds_now(), change });
        events.drain(..events.len().saturating_sub(MOST_EVENTS));
    }

    pub(crate) fn record(mut self, classifier: &str) -> Chronicle {
        Chronicle {
            events: self.events.remove(classifier).unwrap_or_default(),
            can_roll_back: self.pop(classifier).is_some(),
            is_paused: self.course(classifier).is_paused,
        }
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
