//! Turns the YAML as written into a [`Config`], naming the key at fault.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use emb_gam_cascade::promise::complement;
use emb_gam_cascade::{Terms, Thresholds};
use emb_gam_serving::limits::Limits;
use serde_yaml::{Mapping, Value};

use super::range::{share, within};
use super::{
    AUDITS_PER_WINDOW, AuditConfig, ClassifierConfig, Config, DEFAULT_CLASSIFIER, ProxyConfig,
    Settings, TierConfig, TlsFiles, check_fallback, proxy, raw,
};
use crate::capture::CaptureConfig;

/// As a rule, and while the promise is in doubt.
const AUDIT_SHARES: (f64, f64) = (0.02, 0.1);
/// By default, audits grow with traffic up to this many answers a second. A dictionary can give
/// thousands of times as many, and 2% of those would take every core.
const FULLY_AUDITED_RATE: f64 = 250.0;
const FEWEST_AUDITS_PER_SECOND: f64 = 0.1;
const THRESHOLD_BOUNDS: (f64, f64) = (0.5, 1.0);
const CAPTURE_BYTES: u64 = 64 << 20;
const SAMPLE_SHARE: f64 = 0.1;
const MAX_AGE_DAYS: f64 = 30.0;

pub(super) fn config(mut file: raw::File, path: &Path, checksum: u32) -> Result<Config> {
    let mut classifiers = BTreeMap::new();
    match file.take_default_classifier() {
        Some(raw) if file.proxy.is_some() && raw.fallback.is_none() && raw.dictionary.is_none() => {
            classifier(proxy::stand_in(raw)?, path)?;
        }
        Some(raw) => drop(classifiers.insert(DEFAULT_CLASSIFIER.into(), classifier(raw, path)?)),
        None => {}
    }
    for (name, raw) in file.classifiers.take().unwrap_or_default() {
        // Names become parts of URLs and of file names.
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        ensure!(
            name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed),
            "classifiers: name {name:?} must start with a letter or digit, and hold only those, `-`, `_` and `.`"
        );
        let checked = classifier(raw, path).with_context(|| format!("classifiers.{name}"))?;
        let clash = classifiers.insert(name, checked).is_some();
        ensure!(!clash, "classifiers.default: the top-level classifier already has this name");
    }
    ensure!(!classifiers.is_empty() || file.proxy.is_some(), "no classifier: set `fallback`");
    Ok(Config { classifiers, checksum, ..router(file, folder_of(path))? })
}

/// The keys that apply to the whole router.
pub(super) fn router(file: raw::File, directory: &Path) -> Result<Config> {
    let listen = file.listen.unwrap_or_default();
    let grpc = address("listen.grpc", listen.grpc.as_deref().unwrap_or("127.0.0.1:50051"))?;
    let http = address("listen.http", listen.http.as_deref().unwrap_or("127.0.0.1:9090"))?;
    ensure!(grpc != http || grpc.port() == 0, "listen.grpc and listen.http need different ports");
    let tls = file.tls.map(|tls| TlsFiles {
        cert: directory.join(tls.cert),
        key: directory.join(tls.key),
        client_ca: tls.client_ca.map(|ca| directory.join(ca)),
    });
    let token_file = file.token_file.map(|path| directory.join(path));
    let limits = limits(file.limits.unwrap_or_default())?;
    let (source, checksum, classifiers, is_from_flags, precision) = Default::default();
    Ok(Config {
        source,
        checksum,
        grpc,
        http,
        tls,
        token_file,
        operator_token_file: file.operator_token_file.map(|path| directory.join(path)),
        limits,
        proxy: file.proxy.map(|raw| ProxyConfig::check(raw, directory)).transpose()?,
        classifiers,
        is_from_flags,
        precision,
    })
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

fn classifier(mut raw: raw::Classifier, path: &Path) -> Result<ClassifierConfig> {
    let is_task = raw.fallback.as_ref().is_some_and(|fallback| fallback.task.is_some());
    ensure!(is_task || raw.enabled.is_none(), "`enabled` goes with a proxy's task");
    let (directory, is_off) = (folder_of(path), raw.enabled == Some(false));
    let keep_learning = raw.keep_learning.unwrap_or(is_task) && !is_off;
    ensure!(
        !keep_learning || raw.fallback.is_some() || raw.on_unsure.is_some(),
        "`keep_learning` needs a `fallback` to learn from, or `on_unsure: abstain` to learn from reviewers"
    );
    let (terms, tiers) = (terms(&raw)?, tiers(&mut raw, directory)?);
    let (require_certificate, shadow) =
        (raw.require_certificate == Some(true), raw.shadow == Some(true));
    let audit =
        audit(raw.audit.unwrap_or_default(), raw.fallback.is_some(), terms.max_disagreement)?;
    let timeout = raw.fallback.as_ref().and_then(|fallback| fallback.timeout_seconds);
    let on_failure = raw.fallback.as_ref().and_then(|fallback| fallback.on_failure);
    let prompt_file = raw.fallback.as_ref().and_then(|it| it.llm.as_ref()?.prompt_file.as_ref());
    let prompt_file = prompt_file.filter(|_| keep_learning).map(|file| directory.join(file));

    let answers_everything = matches!(&tiers[..], [only] if only.thresholds == 0.0.into())
        && raw.rule_out.is_none()
        && !shadow;
    let abstains = raw.on_unsure.is_some();
    let fallback = match raw.fallback {
        Some(_) if abstains => {
            bail!("`on_unsure: abstain` takes the place of `fallback`: remove one")
        }
        Some(fallback) => Some(check_fallback::fallback(fallback, directory)?),
        None if tiers.is_empty() => {
            bail!("`dictionary` is missing: `emb-gam learn` makes one. Until then, set `fallback`")
        }
        None if abstains && (shadow || audit.share > 0.0) => {
            bail!("`shadow` and `audit` need a `fallback`")
        }
        None if abstains || (answers_everything && audit.share == 0.0) => None,
        None => bail!(
            "`fallback` is missing: set one, such as `fallback.model`, or `on_unsure: abstain`"
        ),
    };
    let has_budget = terms.max_disagreement.is_some();
    ensure!(
        has_budget || (raw.threshold_bounds.is_none() && audit.window_texts.is_none()),
        "`threshold_bounds` and `audit.window_texts` do nothing without `max_disagreement`"
    );
    let has_bounds = raw.threshold_bounds.is_some();
    let steers = has_budget && (!require_certificate || has_bounds);
    let steering = tiers.last().filter(|_| steers).map(|last| {
        // What the certificate promises holds for stricter thresholds only.
        let floor = if require_certificate { last.thresholds.threshold } else { 0.0 };
        let raw::Bounds { min, max } = raw.threshold_bounds.unwrap_or_default();
        let min = share("threshold_bounds.min", min.unwrap_or(THRESHOLD_BOUNDS.0))?;
        let max = within("threshold_bounds.max", max.unwrap_or(THRESHOLD_BOUNDS.1), min..=1.0)?;
        anyhow::Ok((min.max(floor) as f32, max.max(floor) as f32))
    });
    let settings = Settings {
        steering: steering.transpose()?,
        has_bounds,
        tiers,
        rule_out: shares("rule_out", raw.rule_out)?,
        require_certificate,
        shadow,
        terms,
        audit,
        capture: raw
            .capture
            .or((keep_learning || is_task).then(Default::default))
            .map(|raw| capture(raw, path, keep_learning || is_task))
            .transpose()?,
        keep_learning,
        prompt_file,
        is_off,
        on_failure: on_failure.unwrap_or_default(),
        fallback_timeout: super::range::seconds("fallback.timeout_seconds", timeout)?,
    };
    Ok(ClassifierConfig { fallback, abstains, settings })
}

fn tiers(raw: &mut raw::Classifier, directory: &Path) -> Result<Vec<TierConfig>> {
    let student = raw.student.take().map(|tier| ("student.", tier));
    let later =
        student.into_iter().chain(raw.tiers.take().into_iter().flatten().map(|it| ("tiers.", it)));
    let (later, class_thresholds) = (Vec::from_iter(later), raw.class_thresholds.take());
    let first = match (raw.dictionary.take(), raw.threshold) {
        (Some(file), Some(threshold)) => raw::Tier { file, threshold, class_thresholds },
        (Some(_), None) => bail!("`threshold` is missing: `emb-gam tune` chooses one"),
        (None, None) if later.is_empty() && class_thresholds.is_none() => return Ok(Vec::new()),
        (None, _) => bail!("`dictionary` is missing: `emb-gam learn` makes one"),
    };
    let check = |(within, raw): (&str, raw::Tier)| {
        let threshold = share(&format!("{within}threshold"), raw.threshold)?;
        let class_thresholds = shares(&format!("{within}class_thresholds"), raw.class_thresholds)?;
        let thresholds = Thresholds { threshold, class_thresholds };
        Ok(TierConfig { file: directory.join(raw.file), thresholds })
    };
    [("", first)].into_iter().chain(later).map(check).collect()
}

fn shares(key: &str, by_class: Option<BTreeMap<String, f64>>) -> Result<BTreeMap<String, f64>> {
    let by_class = by_class.unwrap_or_default();
    by_class.iter().try_for_each(|(label, &it)| share(&format!("{key}.{label}"), it).map(drop))?;
    Ok(by_class)
}

/// The promise among a classifier's keys, whatever the others are.
pub(crate) fn terms_in(keys: Value) -> Result<Terms> {
    let wanted = ["max_disagreement", "max_miss", "confidence"];
    let own = Mapping::from_iter(wanted.map(|key| (key.into(), keys[key].clone())));
    // Through text, where a label such as 1 or true may be a string.
    terms(&serde_yaml::from_str(&serde_yaml::to_string(&own)?)?)
}

fn terms(raw: &raw::Classifier) -> Result<Terms> {
    let is_inside = |share: &f64| *share > 0.0 && *share < 1.0;
    if let Some(most) = raw.max_disagreement.filter(|most| !is_inside(most)) {
        bail!(
            "max_disagreement is {most}, but must be above 0 and below 1: 0.02 means 2% of texts"
        );
    }
    ensure!(raw.confidence.iter().all(is_inside), "confidence must be above 0 and below 1");
    let max_miss = shares("max_miss", raw.max_miss.clone())?;
    ensure!(max_miss.values().all(|&share| share > 0.0), "each max_miss must be above 0");
    let (max_miss, risk) = (Vec::from_iter(max_miss), raw.confidence.map(complement));
    Ok(Terms { max_disagreement: raw.max_disagreement, max_miss, risk })
}

fn audit(raw: raw::Audit, has_teacher: bool, budget: Option<f64>) -> Result<AuditConfig> {
    let usual = if has_teacher { AUDIT_SHARES } else { (0.0, 0.0) };
    let given = raw.share.map(|given| share("audit.share", given)).transpose()?;
    let (share, close_share) = given.map_or(usual, |given| (given, given));
    let usual_rate = (share * FULLY_AUDITED_RATE).max(FEWEST_AUDITS_PER_SECOND);
    let rate = raw.max_per_second.unwrap_or(usual_rate);
    let per_second = within("audit.max_per_second", rate, FEWEST_AUDITS_PER_SECOND..=1e6)?;
    let window_texts = raw.window_texts.map(|texts| texts as f64);
    if let Some((texts, most)) = window_texts.zip(budget) {
        // In a shorter window, a single audited disagreement would use up most of the budget.
        let fewest = ((AUDITS_PER_WINDOW / 10.0).max(5.0 / most) / share).ceil();
        ensure!(
            texts >= fewest,
            "audit.window_texts is {texts}, but this budget and audit.share need at least {fewest}"
        );
    }
    Ok(AuditConfig { share, close_share, per_second, window_texts })
}

/// A router that learns by itself needs none of these keys, and limits the age of what it keeps.
fn capture(raw: raw::Capture, path: &Path, keep_learning: bool) -> Result<CaptureConfig> {
    let directory = raw.directory.map(|directory| folder_of(path).join(directory));
    let directory = directory.or(keep_learning.then(|| path.with_extension("capture")));
    let sample_share = raw.sample_share.or((!keep_learning).then_some(SAMPLE_SHARE));
    let days = raw.max_age_days.or(keep_learning.then_some(MAX_AGE_DAYS));
    let days =
        days.map(|days| within("capture.max_age_days", days, 0.00001..=100_000.0)).transpose()?;
    Ok(CaptureConfig {
        directory: directory.context("`capture.directory` is missing")?,
        max_bytes: within(
            "capture.max_bytes",
            raw.max_bytes.unwrap_or(CAPTURE_BYTES),
            1..=1 << 40,
        )?,
        sample_share: sample_share.map(|it| share("capture.sample_share", it)).transpose()?,
        corrections_expire: raw.max_age_days.is_some(),
        max_age: days.map(|days| Duration::from_secs_f64(days * 86_400.0)),
    })
}

fn limits(raw: raw::Limits) -> Result<Limits> {
    let usual = Limits::default();
    let message = raw.max_message_bytes.unwrap_or(usual.max_message_bytes);
    let message = within("limits.max_message_bytes", message, 1 << 14..=1 << 30)?;
    let text = raw.max_text_bytes.unwrap_or(usual.max_text_bytes.min(message));
    let texts = raw.max_texts.unwrap_or(usual.max_texts);
    Ok(Limits {
        max_texts: within("limits.max_texts", texts, 1..=1 << 20)?,
        max_text_bytes: within("limits.max_text_bytes", text, 1..=message)?,
        max_message_bytes: message,
    })
}

fn address(key: &str, text: &str) -> Result<SocketAddr> {
    let found = emb_gam_serving::listening_address(text);
    found.with_context(|| format!("{key} is {text:?}, but must be like 127.0.0.1:50051"))
}
