//! What a proxy stands in front of: it keeps every request, and classifies by a word in the text.

use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::RUNTIME;

/// It answers under `/v1`, in gzip where that is accepted. A reply to `/v1/events` waits for
/// [`Self::go_on`] after its first piece, and any other path gets its own body back.
pub(crate) struct Endpoint {
    pub(crate) origin: String,
    state: Arc<(Mutex<Seen>, Notify)>,
    server: JoinHandle<std::io::Result<()>>,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) requests: Vec<(Parts, Bytes)>,
    pub(crate) revoked: Vec<&'static str>,
    /// It has changed its mind about every text.
    pub(crate) is_reversed: bool,
}

impl Endpoint {
    pub(crate) fn start() -> Self {
        let state = Arc::<(Mutex<Seen>, Notify)>::default();
        let routes = axum::Router::new().fallback(reply).with_state(state.clone());
        let port = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = format!("http://{}", port.local_addr().unwrap());
        Self { origin, state, server: RUNTIME.spawn(axum::serve(port, routes).into_future()) }
    }

    pub(crate) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.state.0.lock().unwrap()
    }

    pub(crate) fn go_on(&self) {
        self.state.1.notify_one();
    }

    pub(crate) fn label_of(text: &str, is_reversed: bool) -> &'static str {
        match text.contains("bad") != is_reversed {
            _ if text.contains("refund") => "money back",
            true => "complaint",
            false => "praise",
        }
    }
}

async fn reply(State(state): State<Arc<(Mutex<Seen>, Notify)>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let mut seen = state.0.lock().unwrap();
    seen.requests.push((head.clone(), body.clone()));
    let header = |name| head.headers.get(name).map_or("", |it| it.to_str().unwrap());
    if seen.revoked.iter().any(|key| header("authorization").ends_with(key)) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let asked: Value = serde_json::from_slice(&body).unwrap_or_default();
    let last = asked["messages"].as_array().and_then(|all| all.last());
    let text = last.map_or(&asked["input"], |it| &it["content"]).as_str().unwrap_or_default();
    let label = Endpoint::label_of(text, seen.is_reversed);
    let said = match asked["model"].as_str() {
        Some("reasons") => json!({"label": label, "reason": format!("it says {text}")}).to_string(),
        _ => label.to_owned(),
    };
    let (id, usage) = (
        format!("theirs-{}", seen.requests.len()),
        json!({"prompt_tokens": 98, "completion_tokens": 2}),
    );
    let whole = match head.uri.path() {
        "/v1/chat/completions" => {
            let choice = json!({"message": {"content": said}, "finish_reason": "stop"});
            json!({"id": id, "choices": [choice], "usage": usage})
        }
        "/v1/responses" => {
            let message =
                json!({"type": "message", "content": [{"type": "output_text", "text": said}]});
            json!({"id": id, "status": "completed", "output": [message]})
        }
        "/v1/events" => {
            let state = state.clone();
            let rest = stream::once(async move { state.1.notified().await }).map(|()| "last");
            let pieces = stream::iter(["first"]).chain(rest).map(std::io::Result::Ok);
            return Body::from_stream(pieces).into_response();
        }
        path if !path.starts_with("/v1/") => return StatusCode::NOT_FOUND.into_response(),
        _ => {
            let headers =
                [("location", "/v1/elsewhere"), ("set-cookie", "a=b"), ("retry-after", "9")];
            return (StatusCode::TEMPORARY_REDIRECT, headers, body).into_response();
        }
    };
    if !header("accept-encoding").contains("gzip") {
        return whole.to_string().into_response();
    }
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(whole.to_string().as_bytes()).unwrap();
    ([("content-encoding", "gzip")], packed.finish().unwrap()).into_response()
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.server.abort();
    }
}
