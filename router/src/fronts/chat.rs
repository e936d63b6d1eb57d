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
use emb_gam_proto::v1;
use emb_gam_site::config::DEFAULT_CLASSIFIER;
use emb_gam_teachers::{Chat, Recognised, Relayed};
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::calls::caller;
use super::http::{Payload, parse};
use crate::classifier::{Batch, Classifier, Sifted};
use crate::metrics::on_the_wire;
use crate::refusal::Refusal;
use crate::service::Service;

const ROUTE_HEADER: &str = "x-embgam-route";
/// A reply longer than this is no label, and is not kept to be read.
const MAX_READ_BYTES: usize = 1 << 20;

const NOT_OURS: &str = "without a router token, the configured key is spent only on the configured \
    model, prompt and one text; to pass other requests on, give the router a token_file";

/// One request, to the classifier whose LLM it suits best.
struct Exchange<'a> {
    classifier: &'a Arc<Classifier>,
    chat: &'a Arc<Chat>,
    request: &'a Value,
    recognised: Option<Recognised<'a>>,
    body: Bytes,
}

enum Answered {
    Cheaply(Route, String),
    ByTheLlm(Box<(Relayed, Option<Pending>)>),
}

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
    let classifiers = service.classifiers();
    let chats = classifiers.iter().filter_map(|one| Some((one, one.fallback().chat()?)));
    let best = chats.min_by_key(|(classifier, chat)| {
        (
            chat.recognise(&request).is_none(),
            request["model"] != chat.model(),
            classifier.name() != DEFAULT_CLASSIFIER,
        )
    });
    let Some((classifier, chat)) = best else {
        return refusal(StatusCode::NOT_FOUND, "no classifier of this router has a fallback.llm");
    };
    let (timer, recognised) = (classifier.requests.start(), chat.recognise(&request));
    // Where there are tokens, the server has let only their holders in.
    let is_stranger = chat.has_key() && service.security.tokens.is_none();
    if is_stranger && recognised.is_none() {
        timer.end(Err(&Refusal::Invalid(NOT_OURS.into())));
        return refusal(StatusCode::FORBIDDEN, NOT_OURS);
    }
    // Of a key that is given twice, the endpoint might read another value than we did.
    let body = if is_stranger { request.to_string().into() } else { body };
    let exchange = Exchange { classifier, chat, request: &request, recognised, body };
    let answered = exchange.answer(&headers).await;
    let route = answered.as_ref().map_err(|failure| Refusal::Fallback(*failure));
    let route = route.and_then(|answered| exchange.route_of(answered));
    timer.end(route.as_ref().map(|&route| (route, 1)));
    match answered {
        Ok(Answered::Cheaply(route, content)) => exchange.cheap(route, &content),
        Ok(Answered::ByTheLlm(reply)) => unchanged(reply.0, reply.1, working),
        Err(failure) => failed(failure),
    }
}

impl Exchange<'_> {
    async fn answer(&self, headers: &HeaderMap) -> Result<Answered, Failure> {
        let Self { classifier, chat, recognised, body, .. } = self;
        let text = recognised.filter(|ours| ours.is_plain).map(|ours| ours.text.to_owned());
        let batch =
            Batch { texts: Vec::from_iter(text), caller: caller(headers), ..Batch::default() };
        let fallback = classifier.fallback();
        let relay = async |deadline| {
            let _place = fallback.admit(1, body.len())?;
            let passed_on = batch.caller.headers();
            let relayed = chat.relay(body.clone(), recognised.is_some(), passed_on, deadline);
            fallback.in_time(deadline, relayed).await
        };
        let sifted = classifier.sift(&batch).await.ok().filter(|_| !batch.texts.is_empty());
        let Some(mut sifted) = sifted else {
            return Ok(Answered::ByTheLlm((relay(None).await?, None).into()));
        };
        // Only a reply that the LLM itself has given is sure to be one that the client can read.
        let form = chat.form_of(&classifier.labels()[sifted.verdicts[0].class]);
        if form.is_none() {
            (sifted.verdicts[0].route, sifted.unsure) = (Route::Awaiting, vec![0]);
        }
        if !sifted.unsure.is_empty() {
            match relay(sifted.deadline(&batch.caller)).await {
                Ok(reply) => {
                    let (classifier, chat) = (Arc::clone(classifier), Arc::clone(chat));
                    let pending = Pending { classifier, chat, batch, sifted, reply: Vec::new() };
                    return Ok(Answered::ByTheLlm((reply, Some(pending)).into()));
                }
                Err(failure) if classifier.may_degrade(&sifted, failure) && form.is_some() => {}
                Err(failure) => return Err(failure),
            }
        }
        classifier.settle(&batch, &mut sifted, Vec::new());
        Ok(Answered::Cheaply(sifted.verdicts[0].route, form.expect("it was sent on otherwise")))
    }

    /// For the metrics, where an error that is passed on is a failed request too.
    fn route_of(&self, answered: &Answered) -> Result<v1::Route, Refusal> {
        let status = match answered {
            Answered::Cheaply(route, _) => return Ok(on_the_wire(*route)),
            Answered::ByTheLlm(reply) => reply.0.status,
        };
        let is_working =
            || self.classifier.fallback().teacher().is_ok_and(|one| one.trouble().is_none());
        match status.as_u16() {
            200..300 => Ok(v1::Route::Fallback),
            429 => Err(Failure::Overloaded.into()),
            408 | 504 => Err(Failure::TimedOut.into()),
            400 | 403..500 if is_working() => Err(Refusal::Invalid(status.to_string())),
            _ => Err(Failure::Failed.into()),
        }
    }

    fn cheap(&self, route: Route, content: &str) -> Response {
        let Self { request, chat, .. } = self;
        let message = json!({"role": "assistant", "content": content});
        let usage = json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0});
        let created = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
        let id = format!("chatcmpl-embgam-{:016x}", fastrand::u64(..));
        let reply = |object: &str, choices: Value, usage: Option<&Value>| json!({"id": id, "object": object, "created": created, "model": chat.model(), "choices": choices, "usage": usage});
        let route = [(ROUTE_HEADER, route.name())];
        if request["stream"] != true {
            let choice = json!([{"index": 0, "message": message, "logprobs": null, "finish_reason": "stop"}]);
            return (route, Json(reply("chat.completion", choice, Some(&usage)))).into_response();
        }
        let chunk = |choices, usage| {
            format!("data: {}\n\n", reply("chat.completion.chunk", choices, usage))
        };
        let mut events =
            chunk(json!([{"index": 0, "delta": message, "finish_reason": null}]), None);
        events += &chunk(json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]), None);
        if request["stream_options"]["include_usage"] == true {
            events += &chunk(json!([]), Some(&usage));
        }
        (route, [(CONTENT_TYPE, "text/event-stream")], Bytes::from(events + "data: [DONE]\n\n"))
            .into_response()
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
