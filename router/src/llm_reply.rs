//! What an LLM's client gets, from the chat route and from the proxy alike.

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use emb_gam_cascade::Route;
use emb_gam_llm::{Passed, Written};
use serde_json::json;

const ROUTE_HEADER: &str = "x-embgam-route";
const REASON_HEADER: &str = "x-embgam-reason";

pub(crate) fn cheap(route: Route, written: Written) -> Response {
    let headers = [(ROUTE_HEADER, route.name()), (CONTENT_TYPE.as_str(), written.content_type)];
    (headers, written.body).into_response()
}

pub(crate) fn passed_by(mut reply: Response, why: Option<&Passed>) -> Response {
    let headers = reply.headers_mut();
    headers.insert(ROUTE_HEADER, HeaderValue::from_static(Route::Teacher.name()));
    if let Some(why) = why.and_then(|why| why.to_string().try_into().ok()) {
        headers.insert(REASON_HEADER, why);
    }
    reply
}

/// In a shape that OpenAI's clients and Anthropic's both read.
pub(crate) fn error(status: StatusCode, message: &str) -> Response {
    let kind = if status.is_client_error() { "invalid_request_error" } else { "server_error" };
    let error = json!({"message": message, "type": kind, "param": null, "code": null});
    (status, Json(json!({"type": "error", "error": error}))).into_response()
}
