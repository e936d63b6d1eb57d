//! A configuration, after checking. YAML and flags both become one of these.

mod check;
mod check_fallback;
mod check_web;
mod proxy;
mod range;
mod raw;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use emb_gam_cascade::certificate::{Certificate, path_beside};
use emb_gam_cascade::hold::HoldSettings;
use emb_gam_cascade::{Promise, Terms, Thresholds};
use emb_gam_serving::limits::Limits;
use emb_gam_teachers::{Precision, TeacherConfig};
use serde::Deserialize;

pub(crate) use self::check::terms_in;
pub use self::proxy::ProxyConfig;
pub(crate) use self::proxy::{hand_down, is_task};
use crate::capture::CaptureConfig;
use crate::stamp::Stamp;

/// The name of the classifier written at the top level of the file.
pub const DEFAULT_CLASSIFIER: &str = "default";

/// The default window holds this many audits, and no window may hold fewer than a tenth of it.
const AUDITS_PER_WINDOW: f64 = 1000.0;

/// A checked configuration. The files that it names are read when a router starts.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file to watch, and how it looked before it was read.
    pub source: Option<(PathBuf, Stamp)>,
    /// Of the text, so that routers with the same file report the same version.
    pub checksum: u32,
    pub grpc: SocketAddr,
    pub http: SocketAddr,
    pub tls: Option<TlsFiles>,
    pub token_file: Option<PathBuf>,
    pub operator_token_file: Option<PathBuf>,
    pub limits: Limits,
    pub proxy: Option<ProxyConfig>,
    pub classifiers: BTreeMap<String, ClassifierConfig>,
    /// Its thresholds are used as they are given, whatever certificates lie beside the tiers.
    pub(crate) is_from_flags: bool,
    /// Overrides the file's, for models in this process.
    precision: Option<Precision>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct ClassifierConfig {
    /// May be missing only where it abstains, or the dictionary answers everything.
    pub fallback: Option<TeacherConfig>,
    pub abstains: bool,
    pub settings: Settings,
}

/// What a reload may change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// In the order in which a text meets them. The first, if there is any, is a dictionary.
    pub tiers: Vec<TierConfig>,
    pub rule_out: BTreeMap<String, f64>,
    pub require_certificate: bool,
    pub shadow: bool,
    pub terms: Terms,
    /// See [`HoldSettings::steering`].
    pub steering: Option<(f32, f32)>,
    pub(crate) has_bounds: bool,
    pub audit: AuditConfig,
    pub capture: Option<CaptureConfig>,
    pub keep_learning: bool,
    /// Where it keeps learning, so that an edit of the LLM's prompt is a new start.
    pub prompt_file: Option<PathBuf>,
    /// For a proxy's task, whose requests then all pass by.
    pub is_off: bool,
    pub on_failure: OnFailure,
    pub fallback_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TierConfig {
    pub file: PathBuf,
    pub thresholds: Thresholds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AuditConfig {
    pub share: f64,
    /// The share while the promise is in doubt.
    pub close_share: f64,
    pub per_second: f64,
    pub window_texts: Option<f64>,
}

impl ClassifierConfig {
    /// Whether a proxy has found it in its traffic.
    pub fn is_task(&self) -> bool {
        matches!(self.fallback, Some(TeacherConfig::Task(_)))
    }
}

impl Settings {
    /// Every file that the cascade is read from.
    pub fn files(&self) -> Vec<PathBuf> {
        let certificates = self.tiers.first().map(|first| path_beside(&first.file));
        let tiers = self.tiers.iter().map(|tier| tier.file.clone());
        tiers.chain(certificates).chain(self.prompt_file.clone()).collect()
    }

    /// `None` if there are no audits to hold a promise by.
    pub fn hold(&self, promise: &Promise) -> Option<HoldSettings> {
        let AuditConfig { share, window_texts, .. } = self.audit;
        let usual = AUDITS_PER_WINDOW.max(10.0 / promise.max_disagreement) / share;
        let window_texts = window_texts.unwrap_or(usual);
        let (steering, window_audits) = (self.steering, window_texts * share);
        (share > 0.0).then_some(HoldSettings { steering, window_texts, window_audits })
    }
}

/// A YAML that states a budget states the whole promise. But `learn` has not always written it
/// there, so a certificate without classes supplies whatever the YAML leaves out.
pub(crate) fn terms_over(stated: &Terms, certificate: Option<&Certificate>) -> Terms {
    let counts = |it: &&Certificate| stated.max_disagreement.is_none() || it.classes.is_empty();
    stated.over(&certificate.filter(counts).map(|it| it.promise.terms()).unwrap_or_default())
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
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
        let config = Self::parse(&yaml, path).with_context(|| path.display().to_string())?;
        Ok(Self { source: Some((path.to_owned(), stamp)), ..config })
    }

    /// As its file is now, if it has one, under the same overrides.
    pub fn reread(&self) -> anyhow::Result<Self> {
        let Some((path, _)) = &self.source else { return Ok(self.clone()) };
        Ok(Self { precision: self.precision, ..Self::load(path)? })
    }

    /// Reads YAML (or JSON) as if it were the file at `path`.
    pub fn parse(yaml: &str, path: &Path) -> anyhow::Result<Self> {
        let yaml = yaml.trim_start_matches('\u{feff}');
        // Only this pass refuses a repeated classifier or class, and only the next names the key.
        let value: serde_yaml::Value = serde_yaml::from_str(yaml)?;
        ensure!(!value.is_null(), "the file is empty: set `fallback`");
        let mut merged = value.clone();
        merged.apply_merge()?;
        hand_down(&mut merged);
        // Without `<<`, errors keep the file's own line numbers.
        let plain = if merged == value { yaml.to_owned() } else { serde_yaml::to_string(&merged)? };
        check::config(serde_yaml::from_str(&plain)?, path, crc32fast::hash(yaml.as_bytes()))
    }

    /// Overrides `fallback.precision` for every model that runs in this process.
    pub fn set_precision(&mut self, precision: Precision) {
        self.precision = Some(precision);
    }

    /// A classifier's teacher, under any override.
    pub fn teacher(&self, name: &str) -> Option<TeacherConfig> {
        let mut teacher = self.classifiers[name].fallback.clone()?;
        if let (TeacherConfig::Local(local), Some(precision)) = (&mut teacher, self.precision) {
            local.options.precision = precision;
        }
        Some(teacher)
    }

    /// One classifier, with no audits, no capture and no promise.
    pub fn of_flags(tiers: Vec<TierConfig>, teacher: Option<TeacherConfig>) -> Self {
        let settings = Settings { tiers, ..Settings::default() };
        let classifier = ClassifierConfig { fallback: teacher, abstains: false, settings };
        let rest =
            check::router(raw::File::default(), Path::new("")).expect("the defaults are valid");
        Self {
            classifiers: [(DEFAULT_CLASSIFIER.into(), classifier)].into(),
            is_from_flags: true,
            ..rest
        }
    }

    /// With no name, it is the top-level classifier or the only one.
    pub fn choose(&self, wanted: Option<&str>) -> anyhow::Result<&str> {
        let is_it = |name: &&String| match wanted {
            Some(wanted) => *name == wanted,
            None => *name == DEFAULT_CLASSIFIER || self.classifiers.len() == 1,
        };
        let names = || Vec::from_iter(self.classifiers.keys());
        let found = self.classifiers.keys().find(is_it).map(String::as_str);
        found.with_context(|| {
            format!("its classifiers are {:?}; name the classifier that you mean", names())
        })
    }

    /// Those of the tokens, and of the router's own TLS.
    pub fn credential_files(&self) -> impl Iterator<Item = &PathBuf> {
        let of_teachers =
            self.classifiers.values().filter_map(|one| one.fallback.as_ref()?.token_file());
        let tls =
            self.tls.iter().flat_map(|tls| [&tls.cert, &tls.key].into_iter().chain(&tls.client_ca));
        of_teachers.chain(&self.token_file).chain(tls)
    }

    /// The first key that differs in `other` and cannot change while the router runs.
    pub fn key_needing_restart(&self, other: &Self) -> Option<&'static str> {
        let kept = self.classifiers.iter().filter(|(_, ours)| !ours.is_task());
        let endpoint = |it: &Self| it.proxy.clone().map(|proxy| (proxy.url, proxy.ca));
        let mut pairs =
            kept.clone().filter_map(|(name, ours)| Some((ours, other.classifiers.get(name)?)));
        let changes = [
            ("listen", (self.grpc, self.http) != (other.grpc, other.http)),
            ("tls", self.tls != other.tls),
            ("token_file", self.token_file != other.token_file),
            ("operator_token_file", self.operator_token_file != other.operator_token_file),
            ("limits", self.limits != other.limits),
            ("proxy", endpoint(self) != endpoint(other)),
            ("classifiers", pairs.clone().count() < kept.count()),
            ("on_unsure", pairs.clone().any(|(ours, theirs)| ours.abstains != theirs.abstains)),
            (
                "fallback",
                pairs.any(|(ours, theirs)| {
                    ours.fallback != theirs.fallback && !theirs.settings.keep_learning
                }),
            ),
        ];
        changes.into_iter().find_map(|(key, changed)| changed.then_some(key))
    }
}
