//! `POST /v1/chat/completions`: the router in the place of the LLM, with no change to its client.

use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use emb_gam_cascade::Route;
use emb_gam_cascade::teacher::Failure;
use emb_gam_teachers::{Chat, Relayed};
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::caller;
use super::http::{Payload, parse};
use crate::classifier::{Batch, Classifier, Sifted};
use crate::config::DEFAULT_CLASSIFIER;
use crate::service::Service;

const ROUTE_HEADER: &str = "x-embgam-route";
/// A reply longer than this is no label, and is not kept to be read.
const MAX_READ_BYTES: usize = 1 << 20;

/// A text that the LLM is answering. It is counted when the reply ends, or the client leaves.
struct Pending {
    classifier: Arc<Classifier>,
    chat: Arc<Chat>,
    batch: Batch,
    sifted: Sifted,
    reply: Vec<u8>,
}

pub(super) fn routes() -> axum::Router<Arc<Service>> {
    axum::Router::new().route("/v1/chat/completions", post(complete))
}

async fn complete(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
    Payload(body): Payload,
) -> Response {
    let working = service.lifecycle.working();
    let body = match body {
        Ok(body) => body,
        Err(error) => return refusal(error.status, &error.message),
    };
    let request: Value = parse(&body, service.limits).unwrap_or_default();
    let chats = service.classifiers().filter_map(|one| Some((one, one.fallback().chat()?)));
    let best = chats.min_by_key(|(classifier, chat)| {
        (
            chat.text_of(&request).is_none(),
            request["model"] != chat.model(),
            classifier.name() != DEFAULT_CLASSIFIER,
        )
    });
    let Some((classifier, chat)) = best else {
        return refusal(StatusCode::NOT_FOUND, "no classifier of this router has a fallback.llm");
    };
    let batch = Batch {
        texts: Vec::from_iter(chat.text_of(&request).map(Into::into)),
        caller: caller(&headers),
        ..Batch::default()
    };
    let fallback = classifier.fallback();
    let relay = async |deadline| {
        let _place = fallback.admit(1, body.len())?;
        fallback.in_time(deadline, chat.relay(body.clone(), batch.caller.headers(), deadline)).await
    };
    let sifted = classifier.sift(&batch).await.ok().filter(|_| !batch.texts.is_empty());
    let Some(mut sifted) = sifted else {
        return relay(None).await.map_or_else(failed, |reply| unchanged(reply, None, working));
    };
    if sifted.unsure.is_empty() {
        classifier.settle(&batch, &mut sifted, Vec::new());
        return cheap(&request, classifier, chat, &sifted);
    }
    let relayed = relay(sifted.deadline(&batch.caller)).await;
    match relayed {
        Ok(reply) => {
            let (classifier, chat) = (classifier.clone(), chat.clone());
            unchanged(
                reply,
                Some(Pending { classifier, chat, batch, sifted, reply: Vec::new() }),
                working,
            )
        }
        Err(failure) if classifier.may_degrade(&sifted, failure) => {
            classifier.settle(&batch, &mut sifted, Vec::new());
            cheap(&request, classifier, chat, &sifted)
        }
        Err(failure) => failed(failure),
    }
}

/// A drain waits for the reply's end, as `working` goes with it.
fn unchanged(
    Relayed { status, mut headers, body }: Relayed,
    pending: Option<Pending>,
    working: impl Send + 'static,
) -> Response {
    // The client sends again after an error, and that is when its text is counted.
    let mut pending = pending.filter(|_| status.is_success());
    let body = body.inspect(move |chunk| {
        let _held_to_the_end = &working;
        if let (Some(pending), Ok(chunk)) =
            (pending.as_mut().filter(|one| one.reply.len() < MAX_READ_BYTES), chunk)
        {
            pending.reply.extend_from_slice(chunk);
        }
    });
    headers.insert(ROUTE_HEADER, HeaderValue::from_static(Route::Teacher.name()));
    (status, headers, Body::from_stream(body)).into_response()
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(answer) = self.chat.read(&self.reply, self.classifier.labels()) {
            self.classifier.settle(&self.batch, &mut self.sifted, vec![Ok(answer)]);
        }
    }
}

fn cheap(request: &Value, classifier: &Classifier, chat: &Chat, sifted: &Sifted) -> Response {
    let verdict = &sifted.verdicts[0];
    let message =
        json!({"role": "assistant", "content": chat.spelling(&classifier.labels()[verdict.class])});
    let usage = json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0});
    let created = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
    let id = format!("chatcmpl-embgam-{:016x}", fastrand::u64(..));
    let reply = |object: &str, choices: Value, usage: Option<&Value>| json!({"id": id, "object": object, "created": created, "model": chat.model(), "choices": choices, "usage": usage});
    let route = [(ROUTE_HEADER, verdict.route.name())];
    if request["stream"] != true {
        let choice =
            json!([{"index": 0, "message": message, "logprobs": null, "finish_reason": "stop"}]);
        return (route, Json(reply("chat.completion", choice, Some(&usage)))).into_response();
    }
    let chunk =
        |choices, usage| format!("data: {}\n\n", reply("chat.completion.chunk", choices, usage));
    let mut events = chunk(json!([{"index": 0, "delta": message, "finish_reason": null}]), None);
    events += &chunk(json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]), None);
    if request["stream_options"]["include_usage"] == true {
        events += &chunk(json!([]), Some(&usage));
    }
    (route, [(CONTENT_TYPE, "text/event-stream")], Bytes::from(events + "data: [DONE]\n\n"))
        .into_response()
}

fn failed(failure: Failure) -> Response {
    let status = match failure {
        Failure::Overloaded => StatusCode::TOO_MANY_REQUESTS,
        Failure::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        Failure::Unavailable | Failure::Failed => StatusCode::BAD_GATEWAY,
    };
    ([(ROUTE_HEADER, Route::Teacher.name())], refusal(status, &failure.to_string())).into_response()
}

/// In the shape of OpenAI's errors.
fn refusal(status: StatusCode, message: &str) -> Response {
    let kind = if status.is_client_error() { "invalid_request_error" } else { "server_error" };
    (
        status,
        Json(json!({"error": {"message": message, "type": kind, "param": null, "code": null}})),
    )
        .into_response()
}
