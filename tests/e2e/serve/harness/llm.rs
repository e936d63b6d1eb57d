//! A chat endpoint whose replies are known beforehand, and which can refuse, throttle and ramble.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{Fake, RUNTIME};

/// Labels as [`Fake`] does. A text with "ramble" gets a sentence, one with "filtered" a 400, one
/// with "banned" a 403, and one with "poison" a 500.
pub(crate) struct Llm {
    pub(crate) url: String,
    log: Arc<Mutex<Log>>,
    server: JoinHandle<std::io::Result<()>>,
}

pub(crate) type Habit = fn(usize, &Value) -> Option<(u16, Value)>;

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) calls: Vec<(Instant, HeaderMap, Value)>,
    /// Keys that it answers with a 400.
    pub(crate) lacks: Vec<&'static str>,
    /// How many of the next calls get a 429 that asks for a second's pause.
    pub(crate) throttled: usize,
    /// After this many calls in all, every one gets a 401.
    pub(crate) key_expires_after: Option<usize>,
    /// Takes a call's number and request, and may give a status and a body in place of the reply.
    pub(crate) habit: Option<Habit>,
    /// A text with "slow" waits while this is set.
    pub(crate) is_holding: bool,
    under_way: usize,
    pub(crate) most_under_way: usize,
}

impl Llm {
    pub(crate) fn start() -> Self {
        let log = Arc::new(Mutex::new(Log::default()));
        let routes = axum::Router::new()
            .route("/v1/models", get(async || Json(json!({"data": []}))))
            .route("/v1/chat/completions", post(complete));
        let port = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v1", port.local_addr().unwrap());
        let server = RUNTIME.spawn(axum::serve(port, routes.with_state(log.clone())).into_future());
        Self { url, log, server }
    }

    pub(crate) fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    /// The text of each call so far.
    pub(crate) fn texts(&self) -> Vec<String> {
        self.log().calls.iter().map(|call| Self::text_of(&call.2).to_owned()).collect()
    }

    pub(crate) fn text_of(request: &Value) -> &str {
        request["messages"].as_array().and_then(|all| all.last()?["content"].as_str()).unwrap_or("")
    }

    /// For a habit.
    pub(crate) fn says(content: impl Into<Value>) -> Option<(u16, Value)> {
        let choice = json!({"message": {"content": content.into()}, "finish_reason": "stop"});
        Some((200, json!({ "choices": [choice] })))
    }

    /// For a habit.
    pub(crate) fn refuses(status: u16, message: &str) -> Option<(u16, Value)> {
        Some((status, json!({"error": {"message": message}})))
    }

    /// Settings that end inside `fallback.llm`, so that a test can append its keys.
    pub(crate) fn settings(&self) -> String {
        format!(
            "fallback:\n  llm:\n    url: {}\n    model: m\n    labels: [negative, positive]\n",
            self.url
        )
    }
}

async fn complete(
    State(log): State<Arc<Mutex<Log>>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let text = Llm::text_of(&request);
    {
        let mut log = log.lock().unwrap();
        log.calls.push((Instant::now(), headers, request.clone()));
        if let Some((status, body)) = log.habit.and_then(|habit| habit(log.calls.len(), &request)) {
            return (StatusCode::from_u16(status).unwrap(), Json(body)).into_response();
        } else if text.contains("banned") {
            return StatusCode::FORBIDDEN.into_response();
        } else if text.contains("poison") {
            return (StatusCode::INTERNAL_SERVER_ERROR, text.to_owned()).into_response();
        } else if log.key_expires_after.is_some_and(|calls| log.calls.len() > calls) {
            return StatusCode::UNAUTHORIZED.into_response();
        } else if log.throttled > 0 {
            log.throttled -= 1;
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response();
        } else if text.contains("filtered") || log.lacks.iter().any(|key| !request[key].is_null()) {
            return (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": "no"}})))
                .into_response();
        }
        log.under_way += 1;
        log.most_under_way = log.most_under_way.max(log.under_way);
    }
    tokio::time::sleep(Duration::from_millis(5)).await;
    while text.contains("slow") && log.lock().unwrap().is_holding {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    log.lock().unwrap().under_way -= 1;
    let label = if Fake::is_negative(text) { "Negative" } else { "positive" };
    let content = match request["response_format"].is_null() {
        _ if text.contains("ramble") => format!("It is hardly {label}."),
        true => label.to_owned(),
        false => json!({ "label": label }).to_string(),
    };
    let choice =
        json!({"message": {"role": "assistant", "content": content}, "finish_reason": "stop"});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 2});
    ([("x-request-id", "7")], Json(json!({"id": "theirs", "choices": [choice], "usage": usage})))
        .into_response()
}

impl Drop for Llm {
    fn drop(&mut self) {
        self.server.abort();
    }
}
