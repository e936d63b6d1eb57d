//! Asks a router's HTTP port what it is doing.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use emb_gam_serving::Tokens;
use emb_gam_serving::dial::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Certificate, StatusCode};
use serde_json::Value;

use crate::ClientOptions;

const PATIENCE: Duration = Duration::from_secs(20);

/// The reply to `GET /status`, with only the classifier that `options` names, if it names one.
pub fn status(address: &str, options: &ClientOptions) -> anyhow::Result<Value> {
    let Url { uri, tls, .. } = Url::parse(address)?;
    ensure!(
        tls || options.ca_file.is_none(),
        "a CA file needs an address that starts with https://"
    );
    let mut client = reqwest::blocking::Client::builder().no_proxy().timeout(PATIENCE);
    if let Some(path) = &options.ca_file {
        let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(path)?)?);
        let trusted =
            read().with_context(|| format!("cannot read certificates from {}", path.display()));
        client = client.tls_certs_only(trusted?);
    } else if !tls {
        // A machine may have no authorities at all.
        client = client.tls_certs_only([]);
    }
    let tokens = options.token_file.as_deref().map(Tokens::load).transpose()?;
    let headers = HeaderMap::from_iter(tokens.map(|it| (AUTHORIZATION, it.authorization())));
    let unusable = |why: &dyn std::fmt::Display| {
        anyhow!(
            "cannot get a status from {address}: {why}; is `emb-gam serve` running with its HTTP port there?"
        )
    };
    let reply = client.build()?.get(format!("{uri}status")).headers(headers).send();
    let reply = reply.map_err(|error| unusable(&anyhow!(error).root_cause()))?;
    match reply.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED => {
            bail!("the router at {address} needs a valid token; name its file with --token-file")
        }
        other => return Err(unusable(&format!("it answers {other}"))),
    }
    let mut status: Value = reply.json().unwrap_or_default();
    let classifiers = status.get_mut("classifiers").and_then(Value::as_object_mut);
    let classifiers = classifiers.ok_or_else(|| unusable(&"its reply is not a router's"))?;
    if !options.classifier.is_empty() {
        let names = Vec::from_iter(classifiers.keys().cloned());
        classifiers.retain(|name, _| *name == options.classifier);
        ensure!(
            !classifiers.is_empty(),
            "name one of this router's classifiers: {}",
            names.join(", ")
        );
    }
    Ok(status)
}
