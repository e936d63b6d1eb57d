//! Ties thresholds to the tiers and the teacher that they were certified for.
//!
//! A dictionary's certificates are in one file beside it, so they move with it, and a new one can
//! be added before any router is told to use it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use emb_gam_core::labels::find;
use serde::{Deserialize, Serialize};

use crate::teacher::Facts;
use crate::{Bar, Cascade, Promise, Thresholds, TierKind};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub tiers: Vec<CertifiedTier>,
    pub teacher: CertifiedTeacher,
    #[serde(flatten)]
    pub promise: Promise,
    /// The size of the sample, and what was measured on it.
    pub texts: usize,
    pub coverage: f64,
    pub disagreement: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertifiedTier {
    pub tier: TierKind,
    pub version: String,
    #[serde(flatten)]
    pub thresholds: Thresholds,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertifiedTeacher {
    pub name: String,
    pub fingerprint: String,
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

pub fn path_beside(dictionary: &Path) -> PathBuf {
    dictionary.with_added_extension("cert.json")
}

fn read(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    let read = || {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            text => text?,
        };
        let file: File<serde_json::Value> =
            serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        ensure!(file.format <= FORMAT, "it has format version {}; upgrade emb-gam", file.format);
        Ok(serde_json::from_value(file.certificates)?)
    };
    read().with_context(|| format!("cannot read the certificates in {}", path.display()))
}

impl Certificate {
    /// Earlier ones stay, so that a rollback finds its own.
    pub fn save_beside(&self, dictionary: &Path) -> anyhow::Result<()> {
        let path = path_beside(dictionary);
        let mut certificates = read(&path)?;
        certificates.retain(|earlier| earlier != self);
        certificates.push(self.clone());
        let text = serde_json::to_string_pretty(&File { format: FORMAT, certificates })? + "\n";
        emb_gam_core::write_atomically(&path, text.as_bytes())
            .with_context(|| format!("cannot write the certificate {}", path.display()))
    }

    /// Says what it does not cover. Stricter thresholds and fewer tiers only lose less.
    fn fault(&self, cascade: &Cascade, loosest: Bar) -> Option<String> {
        cascade.stages().iter().enumerate().find_map(|(tier, stage)| {
            let (kind, version) = (stage.tier.kind(), stage.tier.version());
            let name = kind.name();
            let Some(certified) = self.tiers.iter().find(|certified| certified.tier == kind) else {
                return Some(format!("the certificate covers no {name}"));
            };
            if certified.version != version {
                let theirs = &certified.version;
                return Some(format!(
                    "the {name} is {version}, but the certificate is for {theirs}"
                ));
            }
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
        })
    }
}

impl Cover {
    /// `loosest` is as far as anything may move the thresholds.
    pub fn of(cascade: &Cascade, loosest: Bar, dictionary: &Path) -> Self {
        let path = path_beside(dictionary);
        let covering = || {
            let mut all = read(&path).map_err(|error| format!("{error:#}"))?;
            let newest =
                all.last().ok_or(format!("there is no certificate in {}", path.display()))?;
            if !cascade.has_teacher() {
                return Err("a certificate needs a fallback".into());
            }
            let fault = newest.fault(cascade, loosest);
            all.retain(|certificate| certificate.fault(cascade, loosest).is_none());
            fault.filter(|_| all.is_empty()).map_or(Ok(all), Err)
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
                "the fallback {name:?} has the fingerprint {fingerprint:?}, but the certificate is \
                 for {:?} with {:?}: the weights, tokenizer or precision differ",
                theirs.name, theirs.fingerprint
            )
        })
    }

    pub fn fingerprints(&self) -> Vec<String> {
        self.0.iter().flatten().map(|one| one.teacher.fingerprint.clone()).collect()
    }
}
