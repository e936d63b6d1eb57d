//! Checks a `fallback` that is reached over HTTP.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use emb_gam_cascade::teacher::Prices;
use emb_gam_core::labels::same;
use emb_gam_llm::tasks::Template;
use emb_gam_teachers::{LlmConfig, ProtocolConfig, WebConfig, WebUrl};

use super::range::within;
use super::raw;

const CONCURRENT_CALLS: usize = 8;

pub(super) fn web(raw: raw::Fallback, directory: &Path) -> Result<WebConfig> {
    let tls = raw.tls.unwrap_or_default();
    let for_others = [
        ("revision", raw.revision.is_some()),
        ("precision", raw.precision.is_some()),
        ("device", raw.device.is_some()),
        ("threads", raw.threads.is_some()),
        ("max_queued_texts", raw.max_queued_texts.is_some()),
        ("tls.cert", tls.cert.is_some() || tls.key.is_some()),
        ("tls.server_name", tls.server_name.is_some()),
        ("hung_after_seconds", raw.hung_after_seconds.is_some()),
    ];
    if let Some((key, _)) = for_others.iter().find(|(_, given)| *given) {
        bail!("fallback.{key} goes with `model` or `endpoints`, not with a server of another kind");
    }
    let (key, url, protocol, api_key_env) = match (raw.tei, raw.kserve, raw.llm) {
        (Some(tei), ..) => ("tei", tei.url, ProtocolConfig::Tei, None),
        (_, Some(raw::Kserve { url, model, labels }), _) => {
            let labels = labels.map(|labels| distinct("kserve", labels)).transpose()?;
            ("kserve", url, ProtocolConfig::Kserve { model, labels }, None)
        }
        (.., llm) => {
            let raw::Llm {
                url,
                model,
                labels,
                prompt_file,
                template,
                api_key_env,
                prices,
                options,
            } = llm.expect("it has one kind");
            prices.iter().try_for_each(|it| check_prices("fallback.llm.prices", it))?;
            let around = Vec::from_iter(template.as_deref().unwrap_or("{text}").split("{text}"));
            let [before, after] = around[..] else {
                bail!("fallback.llm.template needs {{text}} once")
            };
            let template = Template { before: before.into(), after: after.into() };
            let (labels, prompt_file) =
                (distinct("llm", labels)?, prompt_file.map(|path| directory.join(path)));
            (
                "llm",
                url,
                ProtocolConfig::Llm(
                    LlmConfig { model, labels, prompt_file, template, prices, options }.into(),
                ),
                api_key_env,
            )
        }
    };
    ensure!(
        api_key_env.is_none() || raw.token_file.is_none(),
        "give the key in fallback.llm.api_key_env or fallback.token_file, not both"
    );
    // A key that is written here by mistake must not reach a log.
    let is_name =
        |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    ensure!(
        api_key_env.iter().all(is_name),
        "fallback.llm.api_key_env must name a variable, such as OPENAI_API_KEY"
    );
    let calls = raw.max_concurrent_calls.unwrap_or(CONCURRENT_CALLS);
    let rate = raw
        .max_calls_per_minute
        .map(|rate| within("fallback.max_calls_per_minute", rate, 1.0..=1e9));
    Ok(WebConfig {
        url: plain_url(&format!("fallback.{key}.url"), &url)?,
        protocol,
        ca: tls.ca.map(|path| directory.join(path)),
        token_file: raw.token_file.map(|path| directory.join(path)),
        api_key_env,
        max_concurrent_calls: within("fallback.max_concurrent_calls", calls, 1..=1024)?,
        max_calls_per_minute: rate.transpose()?,
    })
}

pub(super) fn check_prices(key: &str, prices: &Prices) -> Result<()> {
    let mut all = [prices.input, prices.output].into_iter().chain(prices.cached_input);
    all.try_for_each(|price| within(&format!("each of {key}"), price, 0.0..=1e9).map(drop))
}

/// One that may be logged and stored.
pub(super) fn plain_url(key: &str, url: &str) -> Result<WebUrl> {
    let is_plain = |url: &WebUrl| {
        ["http", "https"].contains(&url.scheme())
            && url.username().is_empty()
            && url.password().is_none()
    };
    url.parse().ok().filter(is_plain).with_context(|| {
        format!("{key} must be like http://HOST:PORT or https://HOST/PATH, with no password")
    })
}

fn distinct(key: &str, labels: Vec<String>) -> Result<Vec<String>> {
    let is_new = |(at, label): (usize, &String)| {
        !label.trim().is_empty() && !labels[..at].iter().any(|other| same(other, label))
    };
    ensure!(
        labels.len() >= 2 && labels.iter().enumerate().all(is_new),
        "fallback.{key}.labels needs two or more, all different"
    );
    Ok(labels)
}
