//! Sends a client's request to the one endpoint, as it came.

use std::path::Path;
use std::sync::OnceLock;

use bytes::Bytes;
use emb_gam_cascade::teacher::Failure;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use reqwest::{Body, Response, Url};

use crate::Relayed;
use crate::web::{Fault, http_client};

/// These belong to one connection.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub struct Endpoint {
    /// The client's old base URL.
    url: Url,
    http: reqwest::Client,
    /// Whether one that has no path wants `/v1`, which people often leave out, once a reply shows it.
    wants_version: OnceLock<bool>,
}

pub enum Upload {
    Whole(Bytes),
    Streamed(BoxStream<'static, std::io::Result<Bytes>>),
}

impl Endpoint {
    /// A model may think for as long as its client will wait, so replies have no time limit.
    pub fn new(url: Url, ca: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self { http: http_client(&url, ca, None)?, url, wants_version: OnceLock::new() })
    }

    /// Without its query, which may hold a key.
    pub fn name(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path().trim_end_matches('/')
    }

    /// A client does its own retrying. An error has a status and words for it.
    pub async fn send(
        &self,
        head: &Parts,
        upload: Upload,
    ) -> Result<Relayed, (StatusCode, String)> {
        let known = self.wants_version.get().copied();
        let target = self.target(head, known == Some(true)).ok_or_else(|| {
            (StatusCode::BAD_REQUEST, "the path leads out of the endpoint's".to_owned())
        })?;
        let other = self.target(head, true).filter(|other| known.is_none() && *other != target);
        let (body, again) = match upload {
            Upload::Whole(bytes) => (bytes.clone().into(), other.map(|url| (url, bytes))),
            Upload::Streamed(pieces) => (Body::wrap_stream(pieces), None),
        };
        let mut response = self.call(head, target, body).await?;
        if let Some((other, bytes)) = again {
            let is_missing = response.status() == StatusCode::NOT_FOUND;
            if is_missing {
                response = self.call(head, other, bytes.into()).await?;
            }
            if response.status().is_success() {
                self.wants_version.get_or_init(|| is_missing);
            }
        }
        let (status, headers) = (response.status(), end_to_end(response.headers()));
        let body = response.bytes_stream().map_err(|_| Failure::Unavailable).boxed();
        Ok(Relayed { status, headers, body })
    }

    async fn call(
        &self,
        head: &Parts,
        url: Url,
        body: Body,
    ) -> Result<Response, (StatusCode, String)> {
        let mut request = reqwest::Request::new(head.method.clone(), url);
        *request.headers_mut() = end_to_end(&head.headers);
        *request.body_mut() = Some(body).filter(|it| it.as_bytes() != Some(&[]));
        self.http.execute(request).await.map_err(|error| {
            let why = format!("the LLM's endpoint {} {}", self.name(), Fault::from(error));
            (StatusCode::BAD_GATEWAY, why)
        })
    }

    /// OpenAI's clients have `/v1` in their base URL. Anthropic's add it themselves, and Azure's
    /// add a path that starts with `/openai`.
    fn target(&self, head: &Parts, wants_version: bool) -> Option<Url> {
        let (base, path) = (self.url.path().trim_end_matches('/'), head.uri.path());
        let unversioned = base.strip_suffix("/v1").unwrap_or(base);
        let is_anthropics =
            head.headers.contains_key("anthropic-version") || path.starts_with("/v1/messages");
        let (base, path) = match path.strip_prefix("/v1") {
            None => (
                &unversioned
                    [..format!("{unversioned}/").find("/openai/").unwrap_or(unversioned.len())],
                path,
            ),
            Some(_) if is_anthropics || (base.is_empty() && wants_version) => (unversioned, path),
            Some(rest) => (base, rest),
        };
        let mut url = self.url.clone();
        url.set_path(&[base, path].concat());
        let queries = Vec::from_iter(self.url.query().into_iter().chain(head.uri.query()));
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        // Dots are resolved as the path is set, and then it has fewer parts.
        let parts = |path: &str| path.matches(['/', '\\']).count();
        let is_as_sent = parts(url.path()) == parts(base) + parts(path);
        is_as_sent.then_some(url)
    }
}

fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let named = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let mut kept = headers.clone();
    for name in named.flat_map(|list| list.split(',')).map(str::trim).chain(HOP_BY_HOP) {
        kept.remove(name);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_client_reaches_what_it_reached_before_and_nothing_above_it() {
        for (base, path, expected) in [
            ("/v1", "/v1/chat/completions", Some("/v1/chat/completions")),
            ("/v1beta/openai/", "/v1/models/a%2Fb?x=1", Some("/v1beta/openai/models/a%2Fb?x=1")),
            ("", "/v1/responses", Some("/responses")),
            ("", "/v1/messages", Some("/v1/messages")),
            ("/anthropic", "/v1/messages", Some("/anthropic/v1/messages")),
            ("/v1", "/v1/messages", Some("/v1/messages")),
            (
                "",
                "/openai/deployments/d/x?api-version=1",
                Some("/openai/deployments/d/x?api-version=1"),
            ),
            ("/gate/openai/v1", "/openai/responses", Some("/gate/openai/responses")),
            ("/openai/deployments/d?a=1", "/v1/x?b=2", Some("/openai/deployments/d/x?a=1&b=2")),
            ("/v1", "/v1//other.example/x", Some("/v1//other.example/x")),
            ("/team/v1", "/v1/../../admin", None),
            ("/team/v1", "/v1/%2e%2E/admin", None),
            ("/team/v1", "/v1/..", None),
        ] {
            let endpoint = Endpoint::new(format!("http://localhost{base}").parse().unwrap(), None);
            let (head, ()) = http::Request::get(path).body(()).unwrap().into_parts();
            let found = endpoint.unwrap().target(&head, false).map(String::from);
            assert_eq!(found, expected.map(|it| format!("http://localhost{it}")), "{base} {path}");
        }
    }
}
