//! Asks Hugging Face for one file, with the settings that Python's huggingface_hub reads.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use backon::BlockingRetryable;
use emb_gam_core::Readers;
use reqwest::blocking::{Client, Response};
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode, Url};

/// A firewall that drops packets would otherwise stall the start for good.
const CONNECT_WITHIN: Duration = Duration::from_secs(45);
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
const MOST_REDIRECTS: usize = 10;
const WAITS_AFTER_A_FAULT: [u64; 3] = [0, 1, 2];
const WAITS_WHEN_LIMITED: [u64; 4] = [1, 15, 45, 120];

pub(super) struct RemoteFile {
    url: Url,
    pub(super) commit: String,
    pub(super) etag: String,
    bytes: Option<u64>,
}

impl RemoteFile {
    /// `None` if it is not published.
    pub(super) fn find(model: &str, revision: &str, file: &str) -> anyhow::Result<Option<Self>> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let mut url = Url::parse(&endpoint).ok().context("HF_ENDPOINT is no URL")?;
        let path = model.split('/').chain(["resolve", revision]).chain(file.split('/'));
        url.path_segments_mut().ok().context("HF_ENDPOINT is no URL")?.pop_if_empty().extend(path);
        // A large file lies on another host, and only the redirect to it has the Hub's headers.
        let within_the_hub = || {
            Policy::custom(|next| match next.url().origin() == next.previous()[0].origin() {
                true => Policy::limited(MOST_REDIRECTS).redirect(next),
                false => next.stop(),
            })
        };
        let reply = match with_retries(|| send(Method::HEAD, &url, within_the_hub())) {
            Err(error) if status(&error) == Some(StatusCode::NOT_FOUND) => return Ok(None),
            reply => reply?,
        };
        let header = |name| reply.headers().get(name)?.to_str().ok();
        let etag = header("x-linked-etag").or(header("etag")).unwrap_or_default();
        let own_length = header("content-length").filter(|_| reply.status().is_success());
        Ok(Some(Self {
            commit: header("x-repo-commit").unwrap_or_default().to_owned(),
            etag: etag.trim_start_matches("W/").trim_matches('"').to_owned(),
            bytes: header("x-linked-size").or(own_length).and_then(|bytes| bytes.parse().ok()),
            url,
        }))
    }

    pub(super) fn save(&self, path: &Path) -> anyhow::Result<()> {
        with_retries(|| {
            let mut file = Readers::ANYONE.create(path)?;
            let mut reply = send(Method::GET, &self.url, Policy::limited(MOST_REDIRECTS))?;
            let came = reply.copy_to(&mut file)?;
            // A proxy can answer 200 with a page of its own.
            let due = self.bytes.unwrap_or(came);
            ensure!(came == due, "{came} bytes came, not {due}");
            Ok(file.commit()?)
        })
    }
}

/// reqwest drops the token when it follows a redirect to another host.
fn send(method: Method, url: &Url, redirects: Policy) -> anyhow::Result<Response> {
    let client = Client::builder().user_agent(concat!("emb-gam/", env!("CARGO_PKG_VERSION")));
    let client = client.redirect(redirects).connect_timeout(CONNECT_WITHIN);
    let mut request = client.timeout(LONGEST_SILENCE).build()?.request(method, url.clone());
    if let Some(token) = token() {
        request = request.bearer_auth(token);
    }
    // The address of a large file is signed, and does not belong in a message.
    Ok(request.send()?.error_for_status().map_err(reqwest::Error::without_url)?)
}

fn with_retries<T>(attempt: impl Fn() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let may_pass = |error: &anyhow::Error| match status(error) {
        Some(status) => status.is_server_error(),
        None => error.downcast_ref::<reqwest::Error>().is_some_and(|error| !error.is_timeout()),
    };
    let waits = |seconds: &'static [u64]| seconds.iter().copied().map(Duration::from_secs);
    (|| (&attempt).retry(waits(&WAITS_AFTER_A_FAULT)).when(may_pass).call())
        .retry(waits(&WAITS_WHEN_LIMITED))
        .when(|error| status(error) == Some(StatusCode::TOO_MANY_REQUESTS))
        .notify(|_, wait| eprintln!("Hugging Face limits requests; trying again in {wait:?}"))
        .call()
}

fn status(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<reqwest::Error>()?.status()
}

fn token() -> Option<String> {
    let file = variable("HF_TOKEN_PATH").map_or(home().join("token"), PathBuf::from);
    let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(file).ok())?;
    let token = token.trim();
    (!token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")).then(|| token.to_owned())
}

/// Under `~/.cache` on macOS too.
pub(super) fn home() -> PathBuf {
    let usual = std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache");
    let caches = variable("XDG_CACHE_HOME").map_or(usual, PathBuf::from);
    variable("HF_HOME").map_or(caches.join("huggingface"), PathBuf::from)
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}
