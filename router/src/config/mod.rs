//! The router's settings, after checking. Startup, reload and `check` all read them here.

mod check;
mod check_fallback;
mod check_web;
mod raw;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use emb_gam_cascade::Thresholds;
use emb_gam_cascade::certificate::path_beside;
use emb_gam_teachers::{Precision, TeacherConfig};
use serde::Deserialize;

use crate::limits::Limits;
use crate::reload::Stamp;

/// The name of the classifier written at the top level of the file.
pub(crate) const DEFAULT_CLASSIFIER: &str = "default";

/// A checked configuration. The files that it names are read when a router starts.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file to watch, and how it looked before it was read.
    pub(crate) source: Option<(PathBuf, Stamp)>,
    /// Of the text, so that routers with the same file report the same version.
    pub(crate) checksum: u32,
    pub(crate) grpc: SocketAddr,
    pub(crate) http: SocketAddr,
    pub(crate) tls: Option<TlsFiles>,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) limits: Limits,
    pub(crate) classifiers: BTreeMap<String, ClassifierConfig>,
    /// Overrides the file's, for models in this process.
    precision: Option<Precision>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TlsFiles {
    pub(crate) cert: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) client_ca: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub(crate) struct ClassifierConfig {
    /// May be missing only where it abstains, or the dictionary answers everything.
    pub(crate) fallback: Option<TeacherConfig>,
    pub(crate) abstains: bool,
    pub(crate) settings: Settings,
}

/// What a reload may change.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) dictionary: TierConfig,
    pub(crate) student: Option<TierConfig>,
    pub(crate) require_certificate: bool,
    pub(crate) shadow: bool,
    pub(crate) budget: Option<Budget>,
    pub(crate) audit_share: f64,
    pub(crate) audits_per_second: f64,
    pub(crate) capture: Option<CaptureConfig>,
    pub(crate) on_failure: OnFailure,
    pub(crate) fallback_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TierConfig {
    pub(crate) file: PathBuf,
    pub(crate) thresholds: Thresholds,
}

impl Settings {
    /// Every file that the cascade is read from.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let dictionary = &self.dictionary.file;
        let student = self.student.iter().map(|student| student.file.clone());
        student.chain([dictionary.clone(), path_beside(dictionary)]).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Budget {
    pub(crate) max_disagreement: f64,
    pub(crate) min_threshold: f32,
    pub(crate) max_threshold: f32,
    /// Evidence fades by a factor of e over this many texts.
    pub(crate) window_texts: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CaptureConfig {
    pub(crate) directory: PathBuf,
    pub(crate) max_bytes: u64,
    pub(crate) sample_share: f64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnFailure {
    Degrade,
    #[default]
    Refuse,
}

impl Config {
    /// Reads a YAML file, which a router started from the result watches.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let stamp = Stamp::of(path);
        let yaml = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the configuration {}", path.display()))?;
        let config = Self::parse(&yaml, path.parent().unwrap_or(Path::new("")))
            .with_context(|| path.display().to_string())?;
        Ok(Self { source: Some((path.to_owned(), stamp)), ..config })
    }

    /// Reads YAML (or JSON) whose relative paths start at `directory`.
    pub fn parse(yaml: &str, directory: &Path) -> anyhow::Result<Self> {
        let yaml = yaml.trim_start_matches('\u{feff}');
        // Only this pass refuses a repeated classifier or class, and only the next names the key.
        let value: serde_yaml::Value = serde_yaml::from_str(yaml)?;
        ensure!(
            !value.is_null(),
            "the file is empty: set `dictionary`, `threshold` and `fallback`"
        );
        let mut merged = value.clone();
        merged.apply_merge()?;
        // Without `<<`, errors keep the file's own line numbers.
        let plain = if merged == value { yaml.to_owned() } else { serde_yaml::to_string(&merged)? };
        check::config(serde_yaml::from_str(&plain)?, directory, crc32fast::hash(yaml.as_bytes()))
    }

    /// Overrides `fallback.precision` for every model that runs in this process.
    pub fn set_precision(&mut self, precision: Precision) {
        self.precision = Some(precision);
    }

    /// A classifier's teacher, under any override.
    pub(crate) fn teacher(&self, name: &str) -> Option<TeacherConfig> {
        let mut teacher = self.classifiers[name].fallback.clone()?;
        if let (TeacherConfig::Local(local), Some(precision)) = (&mut teacher, self.precision) {
            local.options.precision = precision;
        }
        Some(teacher)
    }

    #[doc(hidden)]
    pub fn classifier_names(&self) -> impl Iterator<Item = &String> {
        self.classifiers.keys()
    }

    /// Those of the tokens, and of the router's own TLS.
    pub(crate) fn credential_files(&self) -> impl Iterator<Item = &PathBuf> {
        let of_teachers =
            self.classifiers.values().filter_map(|one| one.fallback.as_ref()?.token_file());
        let tls =
            self.tls.iter().flat_map(|tls| [&tls.cert, &tls.key].into_iter().chain(&tls.client_ca));
        of_teachers.chain(&self.token_file).chain(tls)
    }

    /// The first key that differs in `other` and cannot change while the router runs.
    pub(crate) fn key_needing_restart(&self, other: &Self) -> Option<&'static str> {
        let mut pairs = self.classifiers.values().zip(other.classifiers.values());
        let changes = [
            ("listen", (self.grpc, self.http) != (other.grpc, other.http)),
            ("tls", self.tls != other.tls),
            ("token_file", self.token_file != other.token_file),
            ("limits", self.limits != other.limits),
            ("classifiers", !self.classifiers.keys().eq(other.classifiers.keys())),
            ("on_unsure", pairs.clone().any(|(ours, theirs)| ours.abstains != theirs.abstains)),
            ("fallback", pairs.any(|(ours, theirs)| ours.fallback != theirs.fallback)),
        ];
        changes.into_iter().find_map(|(key, changed)| changed.then_some(key))
    }
}
