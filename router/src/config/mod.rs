//! The router's settings, after checking. Startup, reload and `check` all read them here.

mod check;
mod check_fallback;
mod raw;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use bert_fallback::{Device, ModelOptions, Precision};
use serde::Deserialize;
use tonic::transport::Uri;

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
    pub(crate) precision: Option<Precision>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TlsFiles {
    pub(crate) cert: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) client_ca: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub(crate) struct ClassifierConfig {
    pub(crate) fallback: FallbackConfig,
    pub(crate) settings: Settings,
}

/// What a reload may change.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) dictionary: PathBuf,
    pub(crate) threshold: f32,
    pub(crate) class_thresholds: BTreeMap<String, f32>,
    pub(crate) budget: Option<Budget>,
    pub(crate) audit_share: f64,
    pub(crate) audits_per_second: f64,
    pub(crate) capture: Option<CaptureConfig>,
    pub(crate) on_failure: OnFailure,
    pub(crate) fallback_timeout: Option<Duration>,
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
    #[default]
    Degrade,
    Refuse,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FallbackConfig {
    /// Allowed only where the dictionary answers everything.
    None,
    Local(LocalConfig),
    Remote(RemoteConfig),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LocalConfig {
    pub(crate) model: String,
    pub(crate) precision: Option<Precision>,
    pub(crate) device: Option<Device>,
    pub(crate) threads: Option<usize>,
    pub(crate) max_queued_texts: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RemoteConfig {
    pub(crate) endpoints: Vec<Url>,
    pub(crate) ca: Option<PathBuf>,
    /// A certificate and its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
    pub(crate) server_name: Option<String>,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) hung_after: Duration,
}

/// Where a gRPC server is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Url {
    pub(crate) uri: Uri,
    /// Without an IPv6 address's brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) tls: bool,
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
        check::config(serde_yaml::from_str(yaml)?, directory, crc32fast::hash(yaml.as_bytes()))
    }

    /// Overrides `fallback.precision` for every model that runs in this process.
    pub fn set_precision(&mut self, precision: Precision) {
        self.precision = Some(precision);
    }

    pub(crate) fn token_files(&self) -> impl Iterator<Item = &PathBuf> {
        let of_pools = self.classifiers.values().filter_map(|one| match &one.fallback {
            FallbackConfig::Remote(remote) => remote.token_file.as_ref(),
            FallbackConfig::Local(_) | FallbackConfig::None => None,
        });
        of_pools.chain(&self.token_file)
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
            ("fallback", pairs.any(|(ours, theirs)| ours.fallback != theirs.fallback)),
        ];
        changes.into_iter().find_map(|(key, changed)| changed.then_some(key))
    }
}

impl LocalConfig {
    pub(crate) fn options(&self, precision: Option<Precision>) -> ModelOptions {
        ModelOptions {
            precision: precision.or(self.precision).unwrap_or_default(),
            device: self.device.unwrap_or_default(),
            threads: self.threads,
            ..ModelOptions::default()
        }
    }
}

impl Url {
    /// `HOST:PORT` alone means `http://HOST:PORT`.
    pub(crate) fn parse(text: &str) -> anyhow::Result<Self> {
        let parse = || {
            let scheme = if text.contains("://") { "" } else { "http://" };
            let uri: Uri = format!("{scheme}{text}").parse().ok()?;
            let (tls, usual_port) = match uri.scheme_str()? {
                "http" => (false, 80),
                "https" => (true, 443),
                _ => return None,
            };
            let only_a_host = uri.authority()?.as_str() == uri.host()?;
            let port = if only_a_host { usual_port } else { uri.port_u16()? };
            let host = uri.host()?.trim_matches(['[', ']']).to_owned();
            (uri.path() == "/" && !host.is_empty()).then_some(Self { uri, host, port, tls })
        };
        parse()
            .with_context(|| format!("{text:?} is not like http://HOST:PORT or https://HOST:PORT"))
    }
}
