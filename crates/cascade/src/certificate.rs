//! A cascade's manifest: its tiers, its teacher, what was promised of them, and what was proven.
//!
//! The certificates are in one file beside the first tier, so they move with it, and a new one can
//! be added before any router is told to use it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use emb_gam_core::Readers;
use emb_gam_core::labels::find;
use serde::{Deserialize, Serialize};

use crate::cascade::{Bar, Cascade, Thresholds};
use crate::familiarity::Familiarity;
use crate::promise::Promise;
use crate::teacher::Facts;

/// Format 1 has none of the keys that have a default.
const FORMAT: u32 = 2;
/// A learner may keep one dictionary for ever. This is far more than a rollback can reach.
const MOST_KEPT: usize = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub tiers: Vec<CertifiedTier>,
    pub teacher: CertifiedTeacher,
    #[serde(flatten)]
    pub promise: Promise,
    /// Its place in a series of attempts that share the risk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<usize>,
    /// The size of the sample, and what was measured on it.
    pub texts: usize,
    pub coverage: f64,
    pub disagreement: f64,
    /// The texts of the sample that are unlike each other, and unlike any that was learned from.
    #[serde(default)]
    pub different_texts: usize,
    /// If the tiers have learned from the sample after all: into how many folds it was dealt, each
    /// of which was judged by a student that had not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folds: Option<usize>,
    #[serde(default)]
    pub classes: Vec<CertifiedClass>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rule_out: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub familiarity: Option<Arc<Familiarity>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertifiedTier {
    #[serde(rename = "tier")]
    pub name: String,
    pub version: String,
    #[serde(flatten)]
    pub thresholds: Thresholds,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertifiedTeacher {
    pub name: String,
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertifiedClass {
    pub label: String,
    /// Among the different texts.
    pub texts: usize,
    pub proof: Proof,
    /// The share of the class that may be missed, as far as that is proven.
    pub max_miss: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    WithConfidence,
    /// Over the samples that might have been drawn.
    OnAverage,
    /// None of its texts may be missed, which proves on average only a weaker bound than was asked.
    TooFewTexts,
    Lifted,
}

#[derive(Serialize, Deserialize)]
struct File<Certificates> {
    format: u32,
    /// Oldest first.
    certificates: Certificates,
}

/// The certificates that cover a cascade's tiers and thresholds, for one teacher or another.
#[derive(Clone, Debug)]
pub struct Cover(Result<Vec<Certificate>, String>);

impl From<&Facts> for CertifiedTeacher {
    fn from(facts: &Facts) -> Self {
        Self { name: facts.name.clone(), fingerprint: facts.fingerprint.clone() }
    }
}

pub fn path_beside(first_tier: &Path) -> PathBuf {
    first_tier.with_added_extension("cert.json")
}

/// Oldest first.
pub fn read_beside(first_tier: &Path) -> anyhow::Result<Vec<Certificate>> {
    let path = path_beside(first_tier);
    let read = || {
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            text => text?,
        };
        let file: File<serde_json::Value> =
            serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        ensure!(file.format <= FORMAT, "it has format version {}; upgrade emb-gam", file.format);
        let certificates: Vec<Certificate> = serde_json::from_value(file.certificates)?;
        ensure!(
            certificates.iter().all(|one| one.promise.is_possible()),
            "a share is out of range"
        );
        Ok(certificates)
    };
    read().with_context(|| format!("cannot read the certificates in {}", path.display()))
}

impl Certificate {
    /// Earlier ones stay, so that a rollback finds its own.
    pub fn save_beside(&self, first_tier: &Path, readers: &Readers) -> anyhow::Result<()> {
        let (path, mut certificates) = (path_beside(first_tier), read_beside(first_tier)?);
        certificates.retain(|earlier| earlier != self);
        certificates.push(self.clone());
        certificates.drain(..certificates.len().saturating_sub(MOST_KEPT));
        let text = serde_json::to_string_pretty(&File { format: FORMAT, certificates })? + "\n";
        let written = readers.write(&path, text.as_bytes());
        written.with_context(|| format!("cannot write the certificate {}", path.display()))
    }

    /// Says what it does not cover. Stricter thresholds and fewer tiers only lose less.
    fn fault(&self, cascade: &Cascade, loosest: Bar) -> Option<String> {
        let of_tiers = cascade.stages().iter().enumerate().find_map(|(tier, stage)| {
            let (name, version) = (stage.tier.name(), stage.tier.version());
            let mut named = self.tiers.iter().filter(|certified| certified.name == name);
            let Some(certified) = named.clone().find(|one| one.version == version) else {
                return Some(named.next().map_or(
                    format!("the certificate covers no {name}"),
                    |one| {
                        format!(
                            "the {name} is {version}, but the certificate is for {}",
                            one.version
                        )
                    },
                ));
            };
            let Thresholds { threshold, class_thresholds } = &certified.thresholds;
            let mut floors = vec![*threshold; cascade.labels().len()];
            for (label, &floor) in class_thresholds {
                let Some(class) = find(cascade.labels(), label) else {
                    return Some(format!("the certificate names the unknown label {label:?}"));
                };
                floors[class] = floor;
            }
            floors.into_iter().enumerate().find_map(|(class, floor)| {
                let (ours, floor) =
                    (cascade.needed(tier, Some(class), loosest) as f32, floor as f32);
                (ours < floor).then(|| {
                    format!(
                        "the {name}'s threshold for {:?} can be {ours}, but the certificate needs \
                         at least {floor}",
                        cascade.labels()[class]
                    )
                })
            })
        });
        let is_looser = |&(label, &level): &(&String, &f64)| {
            let ours = find(cascade.labels(), label).and_then(|class| cascade.rule_out.get(class));
            ours.is_none_or(|&ours| ours > level as f32)
        };
        of_tiers.or_else(|| {
            let (label, level) = self.rule_out.iter().find(is_looser)?;
            Some(format!("the certificate needs a rule_out of at most {level} for {label:?}"))
        })
    }
}

impl Cover {
    pub fn none(why: &str) -> Self {
        Self(Err(why.to_owned()))
    }

    /// Also gives the cascade the gate that its tiers were certified with, whatever its thresholds.
    /// `loosest` is as far as anything may move those.
    pub fn of(cascade: &mut Cascade, loosest: Bar, first_tier: &Path) -> Self {
        let mut covering = || {
            let all = read_beside(first_tier).map_err(|error| format!("{error:#}"))?;
            let missing =
                format!("there is no certificate in {}", path_beside(first_tier).display());
            let newest = all.last().ok_or(missing)?;
            if !cascade.has_teacher() {
                return Err("a certificate needs a teacher".into());
            }
            let covers = |certificate: &&Certificate| certificate.fault(cascade, loosest).is_none();
            let mut covering: Vec<_> = all.iter().filter(covers).cloned().collect();
            let fault = newest.fault(cascade, loosest).filter(|_| covering.is_empty());
            let version = cascade.stages().first().map(|stage| stage.tier.version());
            let is_of_ours =
                |one: &&Certificate| one.tiers.first().map(|it| &*it.version) == version;
            let gate = covering.last().or(all.iter().rfind(is_of_ours));
            cascade.familiarity = gate.and_then(|certificate| certificate.familiarity.clone());
            covering
                .retain(|one| one.familiarity.is_none() || one.familiarity == cascade.familiarity);
            fault.map_or(Ok(covering), Err)
        };
        Self(covering())
    }

    /// The newest, whichever teacher it is for; or why there is none.
    pub fn newest(&self) -> Result<&Certificate, String> {
        let all = self.0.as_ref().map_err(Clone::clone)?;
        Ok(all.last().expect("a cover that is empty is an error"))
    }

    pub fn for_teacher(&self, name: &str, fingerprint: &str) -> Result<&Certificate, String> {
        let theirs = &self.newest()?.teacher;
        let mut all = self.0.iter().flatten().rev();
        all.find(|certificate| certificate.teacher.fingerprint == fingerprint).ok_or_else(|| {
            format!(
                "the teacher {name:?} has the fingerprint {fingerprint:?}, but the certificate is \
                 for {:?} with {:?}: the weights, tokenizer or precision differ",
                theirs.name, theirs.fingerprint
            )
        })
    }

    pub fn fingerprints(&self) -> Vec<String> {
        self.0.iter().flatten().map(|one| one.teacher.fingerprint.clone()).collect()
    }
}
