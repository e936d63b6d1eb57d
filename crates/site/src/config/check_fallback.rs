//! Checks the `fallback` section.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use emb_gam_serving::dial::Url;
use emb_gam_teachers::{
    LocalConfig, ModelOptions, RemoteConfig, TaskConfig, TeacherConfig, ZeroShot,
};

use super::range::{seconds, within};
use super::raw;

const HUNG_AFTER: Duration = Duration::from_secs(5);

pub(super) fn fallback(mut raw: raw::Fallback, directory: &Path) -> Result<TeacherConfig> {
    if let Some(file) = raw.task.take() {
        ensure!(raw == raw::Fallback::default(), "fallback.task goes with no other key");
        return Ok(TeacherConfig::Task(TaskConfig { file: directory.join(file) }));
    }
    let kinds = [
        raw.model.is_some(),
        raw.endpoints.is_some(),
        raw.tei.is_some(),
        raw.kserve.is_some(),
        raw.llm.is_some(),
    ];
    ensure!(
        kinds.iter().filter(|&&is_given| is_given).count() == 1,
        "fallback needs one of `model` (in process), `endpoints` (replicas), `tei`, `kserve` and `llm`, not both or none"
    );
    ensure!(
        raw.model.is_some() || (raw.labels.is_none() && raw.hypothesis.is_none()),
        "fallback.labels and fallback.hypothesis go with an NLI `model`. Replicas take them as \
         flags, and `llm` and `kserve` have `labels` of their own"
    );
    let has_call_limits = raw.max_concurrent_calls.is_some() || raw.max_calls_per_minute.is_some();
    match (raw.model.take(), raw.endpoints.take()) {
        (None, None) => super::check_web::web(raw, directory).map(TeacherConfig::Web),
        _ if has_call_limits => {
            bail!("fallback's limits on calls go with `tei`, `kserve` or `llm`")
        }
        (Some(model), _) => local(model, raw, directory).map(TeacherConfig::Local),
        (_, Some(endpoints)) => remote(&endpoints, raw, directory).map(TeacherConfig::Remote),
    }
}

fn local(model: String, raw: raw::Fallback, directory: &Path) -> Result<LocalConfig> {
    let for_endpoints = [
        ("tls", raw.tls.is_some()),
        ("token_file", raw.token_file.is_some()),
        ("hung_after_seconds", raw.hung_after_seconds.is_some()),
    ];
    if let Some((key, _)) = for_endpoints.iter().find(|(_, given)| *given) {
        bail!("fallback.{key} goes with `endpoints`, not with `model`");
    }
    ensure!(!model.is_empty(), "fallback.model is empty: give a Hugging Face id or a folder");
    ensure!(raw.labels != Some(Vec::new()), "fallback.labels is empty: name at least one");
    let zero_shot = ZeroShot { labels: raw.labels.unwrap_or_default(), hypothesis: raw.hypothesis };
    zero_shot.check().map_err(anyhow::Error::msg).context("fallback")?;
    let folder = directory.join(&model);
    let is_folder = folder.is_dir() || model.starts_with('.');
    let count =
        |key, value: Option<usize>, most| value.map(|n| within(key, n, 1..=most)).transpose();
    Ok(LocalConfig {
        model: if is_folder { folder.to_string_lossy().into_owned() } else { model },
        options: ModelOptions {
            revision: raw.revision,
            precision: raw.precision.unwrap_or_default(),
            device: raw.device.unwrap_or_default(),
            threads: count("fallback.threads", raw.threads, 1024)?,
            ort_library: None,
            zero_shot,
        },
        max_queued_texts: count("fallback.max_queued_texts", raw.max_queued_texts, 1 << 24)?,
    })
}

fn remote(endpoints: &[String], raw: raw::Fallback, directory: &Path) -> Result<RemoteConfig> {
    let for_model = [
        ("revision", raw.revision.is_some()),
        ("precision", raw.precision.is_some()),
        ("device", raw.device.is_some()),
        ("threads", raw.threads.is_some()),
        ("max_queued_texts", raw.max_queued_texts.is_some()),
    ];
    if let Some((key, _)) = for_model.iter().find(|(_, given)| *given) {
        let flag = key.replace('_', "-");
        bail!(
            "fallback.{key} goes with `model`: for endpoints, use `bert-fallback serve --{flag}`"
        );
    }
    ensure!(!endpoints.is_empty(), "fallback.endpoints is empty: list at least one");
    let endpoints: Vec<Url> = (endpoints.iter().map(|text| Url::parse(text)))
        .collect::<Result<_>>()
        .context("fallback.endpoints")?;
    ensure!(
        raw.tls.is_none() || endpoints.iter().all(|url| url.tls),
        "fallback.tls is set, so every endpoint must start with https://"
    );
    let tls = raw.tls.unwrap_or_default();
    let identity = match (tls.cert, tls.key) {
        (Some(cert), Some(key)) => Some((directory.join(cert), directory.join(key))),
        (None, None) => None,
        _ => bail!("fallback.tls needs both `cert` and `key`, or neither"),
    };
    let hung_after = seconds("fallback.hung_after_seconds", raw.hung_after_seconds)?;
    Ok(RemoteConfig {
        endpoints,
        ca: tls.ca.map(|ca| directory.join(ca)),
        identity,
        server_name: tls.server_name,
        token_file: raw.token_file.map(|path| directory.join(path)),
        hung_after: hung_after.unwrap_or(HUNG_AFTER),
    })
}
