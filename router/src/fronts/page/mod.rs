//! `GET /ui`: the status as a page, which fetches itself again to stay live. It holds no caller's
//! text; its script asks for those with the operator's token.

mod charts;

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use minijinja::{Value, context};
use serde::Deserialize;
use serde_json::json;

use super::http::Payload;
use super::operating::{Error, Reply, find, read};
use crate::operator::secret;
use crate::service::{PAGE, Service};
use crate::status::Status;
use crate::threads::blocking;

const SCRIPT: &str =
    concat!(include_str!("live.js"), include_str!("trial.js"), include_str!("review.js"));

pub(super) fn routes() -> axum::Router<Arc<Service>> {
    axum::Router::new().route(PAGE, get(page)).route("/ui/try", post(try_out))
}

#[derive(Deserialize)]
struct TrialRequest {
    #[serde(default)]
    classifier: String,
    text: String,
}

async fn page(
    State(service): State<Arc<Service>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let mut query = uri.query().unwrap_or_default().split('&');
    let wanted = query.find_map(|pair| pair.strip_prefix("classifier=")).map(str::to_owned);
    let (is_admitted, nonce) = (service.security.admits(&headers), secret()?);
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'nonce-{nonce}'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    );
    let render = move || {
        let status = is_admitted.then(|| Status::of(&service, &headers));
        let all = status.iter().flat_map(|status| &status.classifiers);
        let shown =
            all.clone().find(|(name, _)| Some(*name) == wanted.as_ref()).or(all.clone().next());
        let (name, report) = shown.unzip();
        let page = context! {
            status, name, report, nonce,
            growth => report.and_then(charts::growth),
            curve => report.and_then(charts::curve),
            is_operator => service.security.is_operator(&headers),
            can_try => name.is_some_and(|name| find(&service, name, &headers).is_ok()),
            page_style => Value::from_safe_string(include_str!("page.css").into()),
            script => Value::from_safe_string(SCRIPT.into()),
        };
        emb_gam_pages::render(include_str!("page.html"), page)
    };
    let page = Html(blocking(render).await?);
    let headers =
        [(header::CONTENT_SECURITY_POLICY, policy), (header::CACHE_CONTROL, "no-store".into())];
    Ok(match is_admitted {
        true => (headers, page).into_response(),
        false => (StatusCode::UNAUTHORIZED, headers, [(header::WWW_AUTHENTICATE, "Bearer")], page)
            .into_response(),
    })
}

/// It tells no more than any request for this text would, so it needs no more than a caller's token.
async fn try_out(State(service): State<Arc<Service>>, headers: HeaderMap, body: Payload) -> Reply {
    let TrialRequest { classifier, text } = read(&service, body)?;
    Ok(Json(json!(find(&service, &classifier, &headers)?.try_out(text).await?)))
}
