//! The YAML as written. Nothing here is checked beyond its keys and types.

use std::collections::BTreeMap;
use std::path::PathBuf;

use emb_gam_cascade::teacher::Prices;
use emb_gam_teachers::{Device, Precision};
use serde::Deserialize;

use super::OnFailure;

/// Repeats the keys of [`Classifier`], since serde cannot both flatten and refuse unknown keys.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "keys such as `dictionary`, `threshold` and `fallback`")]
pub(super) struct File {
    pub(super) listen: Option<Listen>,
    pub(super) tls: Option<Tls>,
    pub(super) token_file: Option<PathBuf>,
    pub(super) operator_token_file: Option<PathBuf>,
    pub(super) limits: Option<Limits>,
    pub(super) proxy: Option<Proxy>,
    pub(super) classifiers: Option<BTreeMap<String, Classifier>>,

    dictionary: Option<PathBuf>,
    threshold: Option<f64>,
    class_thresholds: Option<BTreeMap<String, f64>>,
    student: Option<Tier>,
    tiers: Option<Vec<Tier>>,
    rule_out: Option<BTreeMap<String, f64>>,
    require_certificate: Option<bool>,
    shadow: Option<bool>,
    on_unsure: Option<OnUnsure>,
    max_disagreement: Option<f64>,
    max_miss: Option<BTreeMap<String, f64>>,
    confidence: Option<f64>,
    threshold_bounds: Option<Bounds>,
    audit: Option<Audit>,
    capture: Option<Capture>,
    keep_learning: Option<bool>,
    fallback: Option<Fallback>,
}

impl File {
    /// The classifier written at the top level, if any of its keys is there.
    pub(super) fn take_default_classifier(&mut self) -> Option<Classifier> {
        let classifier = Classifier {
            dictionary: self.dictionary.take(),
            threshold: self.threshold.take(),
            class_thresholds: self.class_thresholds.take(),
            student: self.student.take(),
            tiers: self.tiers.take(),
            rule_out: self.rule_out.take(),
            require_certificate: self.require_certificate.take(),
            shadow: self.shadow.take(),
            on_unsure: self.on_unsure.take(),
            max_disagreement: self.max_disagreement.take(),
            max_miss: self.max_miss.take(),
            confidence: self.confidence.take(),
            threshold_bounds: self.threshold_bounds.take(),
            audit: self.audit.take(),
            capture: self.capture.take(),
            keep_learning: self.keep_learning.take(),
            enabled: None,
            fallback: self.fallback.take(),
        };
        (classifier != Classifier::default()).then_some(classifier)
    }
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "`dictionary`, `threshold` and `fallback`")]
pub(super) struct Classifier {
    pub(super) dictionary: Option<PathBuf>,
    pub(super) threshold: Option<f64>,
    pub(super) class_thresholds: Option<BTreeMap<String, f64>>,
    pub(super) student: Option<Tier>,
    pub(super) tiers: Option<Vec<Tier>>,
    pub(super) rule_out: Option<BTreeMap<String, f64>>,
    pub(super) require_certificate: Option<bool>,
    pub(super) shadow: Option<bool>,
    pub(super) on_unsure: Option<OnUnsure>,
    pub(super) max_disagreement: Option<f64>,
    pub(super) max_miss: Option<BTreeMap<String, f64>>,
    pub(super) confidence: Option<f64>,
    pub(super) threshold_bounds: Option<Bounds>,
    pub(super) audit: Option<Audit>,
    pub(super) capture: Option<Capture>,
    pub(super) keep_learning: Option<bool>,
    pub(super) enabled: Option<bool>,
    pub(super) fallback: Option<Fallback>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `url` key")]
pub(super) struct Proxy {
    pub(super) url: String,
    pub(super) ca: Option<PathBuf>,
    pub(super) max_tasks: Option<usize>,
    #[serde(default)]
    pub(super) prices: BTreeMap<String, Prices>,
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "a `file` and a `threshold`")]
pub(super) struct Tier {
    pub(super) file: PathBuf,
    pub(super) threshold: f64,
    pub(super) class_thresholds: Option<BTreeMap<String, f64>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "`grpc` and `http` addresses")]
pub(super) struct Listen {
    pub(super) grpc: Option<String>,
    pub(super) http: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "`cert` and `key` files")]
pub(super) struct Tls {
    pub(super) cert: PathBuf,
    pub(super) key: PathBuf,
    pub(super) client_ca: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "`max_texts`, `max_text_bytes` or `max_message_bytes`")]
pub(super) struct Limits {
    pub(super) max_texts: Option<usize>,
    pub(super) max_text_bytes: Option<usize>,
    pub(super) max_message_bytes: Option<usize>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "`min` and `max`")]
pub(super) struct Bounds {
    pub(super) min: Option<f64>,
    pub(super) max: Option<f64>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "`share`, `max_per_second` or `window_texts`")]
pub(super) struct Audit {
    pub(super) share: Option<f64>,
    pub(super) max_per_second: Option<f64>,
    pub(super) window_texts: Option<u64>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "a `directory` key")]
pub(super) struct Capture {
    pub(super) directory: Option<PathBuf>,
    pub(super) max_age_days: Option<f64>,
    pub(super) max_bytes: Option<u64>,
    pub(super) sample_share: Option<f64>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "one of `model`, `endpoints`, `tei`, `kserve` and `llm`")]
pub(super) struct Fallback {
    pub(super) on_failure: Option<OnFailure>,
    pub(super) timeout_seconds: Option<f64>,

    pub(super) model: Option<String>,
    pub(super) labels: Option<Vec<String>>,
    pub(super) hypothesis: Option<String>,
    pub(super) revision: Option<String>,
    pub(super) precision: Option<Precision>,
    pub(super) device: Option<Device>,
    pub(super) threads: Option<usize>,
    pub(super) max_queued_texts: Option<usize>,

    pub(super) endpoints: Option<Vec<String>>,
    pub(super) tls: Option<FallbackTls>,
    pub(super) token_file: Option<PathBuf>,
    pub(super) hung_after_seconds: Option<f64>,

    pub(super) tei: Option<Tei>,
    pub(super) kserve: Option<Kserve>,
    pub(super) llm: Option<Llm>,
    pub(super) max_concurrent_calls: Option<usize>,
    pub(super) max_calls_per_minute: Option<f64>,

    pub(super) task: Option<PathBuf>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum OnUnsure {
    Abstain,
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "a `url` key")]
pub(super) struct Tei {
    pub(super) url: String,
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "a `url` and a `model`")]
pub(super) struct Kserve {
    pub(super) url: String,
    pub(super) model: String,
    pub(super) labels: Option<Vec<String>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "a `url`, a `model` and `labels`")]
pub(super) struct Llm {
    pub(super) url: String,
    pub(super) model: String,
    pub(super) labels: Vec<String>,
    pub(super) prompt_file: Option<PathBuf>,
    pub(super) template: Option<String>,
    pub(super) api_key_env: Option<String>,
    pub(super) prices: Option<Prices>,
    #[serde(default)]
    pub(super) options: serde_json::Map<String, serde_json::Value>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "`ca`, `cert` and `key` files")]
pub(super) struct FallbackTls {
    pub(super) ca: Option<PathBuf>,
    pub(super) cert: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
    pub(super) server_name: Option<String>,
}
