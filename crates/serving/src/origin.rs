//! Keeps web pages from calling a server through their visitor's browser.
//!
//! A page can post to any address that the browser reaches, loopback too, and the browser says so
//! in `Origin`. A page can also point its own name at that address (DNS rebinding), and then only
//! `Host` shows it. Programs other than browsers may use any name.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const OTHER_ORIGIN: &str = r#"{"error":"a page from another origin may not call this server"}"#;
const OTHER_NAME: &str = r#"{"error":"without tokens or TLS, a browser must call this server by its address, or as localhost"}"#;

/// `is_guarded` if tokens or TLS already keep a rebound name out.
pub(crate) async fn require_own(
    State(is_guarded): State<bool>,
    request: Request,
    next: Next,
) -> Response {
    match refusal(&request, is_guarded) {
        None => next.run(request).await,
        Some(body) => (StatusCode::FORBIDDEN, [(header::CONTENT_TYPE, "application/json")], body)
            .into_response(),
    }
}

fn refusal(request: &Request, is_guarded: bool) -> Option<&'static str> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host =
        request.uri().authority().map(Authority::as_str).or(text("host")).unwrap_or_default();
    let is_read = request.method().is_safe();
    let is_foreign = match (text("sec-fetch-site"), text("origin")) {
        // A proxy may have changed `Host`, so the browser's own word comes first.
        (Some("same-origin"), _) => false,
        (_, Some(origin)) => {
            !origin.split_once("://").is_some_and(|(_, own)| own.eq_ignore_ascii_case(host))
        }
        // Following a link shows the other page nothing.
        (Some("cross-site" | "same-site"), None) => {
            !is_read || text("sec-fetch-dest") != Some("document")
        }
        _ => false,
    };
    if is_foreign {
        return Some(OTHER_ORIGIN);
    }
    // A page that reads from its own origin sends no `Origin`. Health checkers pose as browsers.
    let looks_like_one = text("referer").is_some()
        || text("sec-fetch-site").is_some()
        || text("user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"));
    let is_browser =
        text("origin").is_some() || (is_read && looks_like_one && !crate::tokens::is_open(request));
    (is_browser && !is_guarded && is_public_name(host)).then_some(OTHER_NAME)
}

/// One that a stranger's DNS server can answer for.
fn is_public_name(host: &str) -> bool {
    let Ok(host) = host.parse::<Authority>() else { return true };
    let name = host.host().trim_matches(['[', ']']).to_ascii_lowercase();
    name.contains('.') && !name.ends_with(".localhost") && name.parse::<IpAddr>().is_err()
}
