//! Bearer tokens from a file.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::ServerTls;

const REFUSAL: &str = "send a valid token in the header `authorization: Bearer TOKEN`, or beside an \
                       LLM's key in `x-embgam-token: TOKEN`";
const TOKEN_HEADER: &str = "x-embgam-token";

/// Orchestrators' probes carry no token, and learn nothing from these.
const OPEN_PATHS: [&str; 10] = [
    "/ping",
    "/health",
    "/healthz",
    "/readyz",
    "/v2/health/live",
    "/v2/health/ready",
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
    "/inference.GRPCInferenceService/ServerLive",
    "/inference.GRPCInferenceService/ServerReady",
];

/// The tokens of one file, or by default none. Clones see each other's [`Self::replace`].
#[derive(Clone, Default)]
pub struct Tokens(Arc<ArcSwap<Vec<String>>>);

impl Tokens {
    /// Reads one token a line, skipping blank lines and those that start with `#`.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let file = path.display();
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the token file {file}"))?;
        let mut tokens = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim))
        {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            ensure!(
                line.bytes().all(|byte| byte.is_ascii_graphic()),
                "line {number} of {file} is not a token: use printable ASCII without spaces"
            );
            tokens.push(line.to_owned());
        }
        ensure!(!tokens.is_empty(), "{file} holds no token: write one on each line");
        Ok(Self(Arc::new(ArcSwap::from_pointee(tokens))))
    }

    /// One token, from the environment.
    pub fn from_variable(name: &str) -> anyhow::Result<Self> {
        let value = std::env::var(name).unwrap_or_default();
        let token = value.trim();
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the environment variable {name} must hold a key: printable ASCII without spaces"
        );
        Ok(Self(Arc::new(ArcSwap::from_pointee(vec![token.to_owned()]))))
    }

    pub fn replace(&self, with: &Self) {
        self.0.store(with.0.load_full());
    }

    /// The `authorization` header with which a client presents the file's first token.
    pub fn authorization(&self) -> HeaderValue {
        let mut value = HeaderValue::try_from(format!("Bearer {}", self.0.load()[0]))
            .expect("tokens are printable ASCII");
        value.set_sensitive(true);
        value
    }

    pub fn shares_any_with(&self, other: &Self) -> bool {
        self.0.load().iter().any(|token| other.0.load().contains(token))
    }

    fn admit(&self, headers: &HeaderMap) -> bool {
        let text = |name| headers.get(name)?.to_str().ok();
        let bearer = text(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        bearer.map(|(_, given)| given).into_iter().chain(text(TOKEN_HEADER)).any(|it| self.has(it))
    }

    fn has(&self, given: &str) -> bool {
        self.0.load().iter().any(|token| token.as_bytes().ct_eq(given.trim().as_bytes()).into())
    }
}

#[derive(Clone, Default)]
pub struct Security {
    pub tls: Option<ServerTls>,
    /// The callers'. Without them, anyone may call.
    pub tokens: Option<Tokens>,
    /// They may do all that a caller may. A handler asks [`Self::is_operator`] for anything more.
    pub operators: Tokens,
    /// A browser cannot send a token when it opens this path, so its handler must ask
    /// [`Self::admits`], and otherwise refuse with a form.
    pub sign_in_path: Option<&'static str>,
}

impl Security {
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        self.tokens.as_ref().is_none_or(|it| it.admit(headers)) || self.operators.admit(headers)
    }

    /// For a request that is sent on, since our tokens are no business of its server's.
    pub fn remove_tokens(&self, headers: &mut HeaderMap) {
        headers.remove(TOKEN_HEADER);
        if self.tokens.iter().chain([&self.operators]).any(|it| it.admit(headers)) {
            headers.remove(header::AUTHORIZATION);
        }
    }

    pub fn is_operator(&self, headers: &HeaderMap) -> bool {
        self.operators.admit(headers) && !self.tokens.as_ref().is_some_and(|it| it.admit(headers))
    }
}

pub(crate) fn is_open(request: &Request) -> bool {
    let path = request.uri().path();
    OPEN_PATHS.contains(&path) || (path == "/" && request.method().is_safe())
}

/// Refuses a request without a valid token, before its body is read.
pub(crate) async fn require(
    State(security): State<Security>,
    request: Request,
    next: Next,
) -> Response {
    let signs_in =
        request.method().is_safe() && security.sign_in_path == Some(request.uri().path());
    if is_open(&request) || signs_in || security.admits(request.headers()) {
        return next.run(request).await;
    }
    metrics::counter!("embgam_unauthenticated_requests_total").increment(1);
    let content_type = request.headers().get(header::CONTENT_TYPE);
    if content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc")) {
        return tonic::Status::unauthenticated(REFUSAL).into_http();
    }
    let headers =
        [(header::WWW_AUTHENTICATE, "Bearer"), (header::CONTENT_TYPE, "application/json")];
    (StatusCode::UNAUTHORIZED, headers, format!(r#"{{"error":"{REFUSAL}"}}"#)).into_response()
}
