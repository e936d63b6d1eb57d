//! Turns the YAML as written into a [`Config`], naming the key at fault.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use emb_gam_cascade::Thresholds;

use super::{
    Budget, CaptureConfig, ClassifierConfig, Config, DEFAULT_CLASSIFIER, Settings, TierConfig,
    TlsFiles, check_fallback, raw,
};
use crate::limits::Limits;

const AUDIT_SHARE: f64 = 0.02;
/// By default, audits grow with traffic up to this many answers a second. A dictionary can give
/// thousands of times as many, and 2% of those would take every core.
const FULLY_AUDITED_RATE: f64 = 250.0;
const FEWEST_AUDITS_PER_SECOND: f64 = 0.1;
const THRESHOLD_BOUNDS: (f64, f64) = (0.5, 0.999);
/// The default window holds this many audits, and no window may hold fewer than a tenth of it.
const AUDITS_PER_WINDOW: f64 = 1000.0;
const CAPTURE_BYTES: u64 = 64 << 20;
const SAMPLE_SHARE: f64 = 0.1;

pub(super) fn config(mut file: raw::File, directory: &Path, checksum: u32) -> Result<Config> {
    let mut classifiers = BTreeMap::new();
    if let Some(raw) = file.take_default_classifier() {
        classifiers.insert(DEFAULT_CLASSIFIER.to_owned(), classifier(raw, directory)?);
    }
    for (name, raw) in file.classifiers.unwrap_or_default() {
        // Names become parts of URLs and of file names.
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        ensure!(
            name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed),
            "classifiers: name {name:?} must start with a letter or digit, and hold only those, `-`, `_` and `.`"
        );
        let checked = classifier(raw, directory).with_context(|| format!("classifiers.{name}"))?;
        let clash = classifiers.insert(name, checked).is_some();
        ensure!(!clash, "classifiers.default: the top-level classifier already has this name");
    }
    ensure!(!classifiers.is_empty(), "no classifier: set `dictionary`, `threshold` and `fallback`");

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
    let (source, precision) = (None, None);
    Ok(Config { source, checksum, grpc, http, tls, token_file, limits, classifiers, precision })
}

fn classifier(raw: raw::Classifier, directory: &Path) -> Result<ClassifierConfig> {
    let file = raw.dictionary.context("`dictionary` is missing: `emb-gam learn` makes one")?;
    let threshold = raw.threshold.context("`threshold` is missing: `emb-gam tune` chooses one")?;
    let thresholds = checked_thresholds("", threshold, raw.class_thresholds)?;
    let dictionary = TierConfig { file: directory.join(file), thresholds };
    let student = raw.student.map(|raw| {
        let thresholds = checked_thresholds("student.", raw.threshold, raw.class_thresholds)?;
        anyhow::Ok(TierConfig { file: directory.join(raw.file), thresholds })
    });
    let student = student.transpose()?;
    let (require_certificate, shadow) =
        (raw.require_certificate == Some(true), raw.shadow == Some(true));
    let audit = raw.audit.unwrap_or_default();
    let usual_share = if raw.fallback.is_some() { AUDIT_SHARE } else { 0.0 };
    let audit_share = share("audit.share", audit.share.unwrap_or(usual_share))?;
    let usual_rate = (audit_share * FULLY_AUDITED_RATE).max(FEWEST_AUDITS_PER_SECOND);
    let rate = audit.max_per_second.unwrap_or(usual_rate);
    let audits_per_second = within("audit.max_per_second", rate, FEWEST_AUDITS_PER_SECOND..=1e6)?;
    let timeout = raw.fallback.as_ref().and_then(|fallback| fallback.timeout_seconds);
    let on_failure = raw.fallback.as_ref().and_then(|fallback| fallback.on_failure);

    let answers_everything = dictionary.thresholds == 0.0.into() && student.is_none() && !shadow;
    let abstains = raw.on_unsure.is_some();
    let fallback = match raw.fallback {
        Some(_) if abstains => {
            bail!("`on_unsure: abstain` takes the place of `fallback`: remove one")
        }
        None if abstains && (shadow || audit_share > 0.0) => {
            bail!("`shadow` and `audit` need a `fallback`")
        }
        None if abstains => None,
        Some(fallback) => Some(check_fallback::fallback(fallback, directory)?),
        None if answers_everything && audit_share == 0.0 => None,
        None => bail!(
            "`fallback` is missing: set one, such as `fallback.model`, or `on_unsure: abstain`"
        ),
    };
    let budget = match raw.max_disagreement {
        Some(most) => Some(budget(most, raw.threshold_bounds, audit_share, audit.window_texts)?),
        None if raw.threshold_bounds.is_some() || audit.window_texts.is_some() => {
            bail!(
                "`threshold_bounds` and `audit.window_texts` do nothing without `max_disagreement`"
            )
        }
        None => None,
    };
    // What the certificate promises holds for stricter thresholds only.
    let floor = student.as_ref().unwrap_or(&dictionary).thresholds.threshold as f32;
    let budget = budget.map(|budget| match require_certificate {
        true => Budget {
            min_threshold: budget.min_threshold.max(floor),
            max_threshold: budget.max_threshold.max(floor),
            ..budget
        },
        false => budget,
    });
    let settings = Settings {
        dictionary,
        student,
        require_certificate,
        shadow,
        budget,
        audit_share,
        audits_per_second,
        capture: raw.capture.map(|raw| capture(raw, directory)).transpose()?,
        on_failure: on_failure.unwrap_or_default(),
        fallback_timeout: check_fallback::seconds("fallback.timeout_seconds", timeout)?,
    };
    Ok(ClassifierConfig { fallback, abstains, settings })
}

fn checked_thresholds(
    within: &str,
    threshold: f64,
    by_class: Option<BTreeMap<String, f64>>,
) -> Result<Thresholds> {
    let threshold = share(&format!("{within}threshold"), threshold)?;
    let class_thresholds = by_class.unwrap_or_default();
    for (label, &value) in &class_thresholds {
        share(&format!("{within}class_thresholds.{label}"), value)?;
    }
    Ok(Thresholds { threshold, class_thresholds })
}

fn budget(
    most: f64,
    bounds: Option<raw::Bounds>,
    audit_share: f64,
    window_texts: Option<u64>,
) -> Result<Budget> {
    ensure!(
        most > 0.0 && most < 1.0,
        "max_disagreement is {most}, but must be above 0 and below 1: 0.02 means 2% of texts"
    );
    ensure!(audit_share > 0.0, "max_disagreement needs a fallback and an audit.share above 0");
    let bounds = bounds.unwrap_or_default();
    let min = share("threshold_bounds.min", bounds.min.unwrap_or(THRESHOLD_BOUNDS.0))?;
    let max = within("threshold_bounds.max", bounds.max.unwrap_or(THRESHOLD_BOUNDS.1), min..=1.0)?;
    // In a shorter window, a single audited disagreement would use up most of the budget.
    let fewest = ((AUDITS_PER_WINDOW / 10.0).max(5.0 / most) / audit_share).ceil();
    let usual = (AUDITS_PER_WINDOW / audit_share).max(2.0 * fewest);
    let window_texts = window_texts.map_or(usual, |texts| texts as f64);
    ensure!(
        window_texts >= fewest,
        "audit.window_texts is {window_texts}, but this budget and audit.share need at least {fewest}"
    );
    let (min_threshold, max_threshold) = (min as f32, max as f32);
    Ok(Budget { max_disagreement: most, min_threshold, max_threshold, window_texts })
}

fn capture(raw: raw::Capture, directory: &Path) -> Result<CaptureConfig> {
    let max_bytes = raw.max_bytes.unwrap_or(CAPTURE_BYTES);
    Ok(CaptureConfig {
        directory: directory.join(raw.directory),
        max_bytes: within("capture.max_bytes", max_bytes, 1..=1 << 40)?,
        sample_share: share("capture.sample_share", raw.sample_share.unwrap_or(SAMPLE_SHARE))?,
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

fn share(key: &str, value: f64) -> Result<f64> {
    within(key, value, 0.0..=1.0)
}

pub(super) fn within<T: Display + PartialOrd>(
    key: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T> {
    let (least, most) = (range.start(), range.end());
    ensure!(range.contains(&value), "{key} is {value}, but must be from {least} to {most}");
    Ok(value)
}
