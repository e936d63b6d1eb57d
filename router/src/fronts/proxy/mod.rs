//! All of `/v1`, and Azure's paths: each request goes to the one endpoint as it came, unless its
//! task has a cheap answer.

mod bodies;
mod choice;
mod listener;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use emb_gam_cascade::teacher::Failure;
use emb_gam_llm::{Api, PassReason, Request};
use emb_gam_proto::v1::Route;
use emb_gam_teachers::{Relayed, Upload};
use futures_util::StreamExt;
use serde_json::Value;

use self::choice::{Choice, choose};
use self::listener::Listener;
use crate::classifier::Classifier;
use crate::llm_reply::{cheap, error, passed_by};
use crate::metrics::on_the_wire;
use crate::proxy::{Account, Proxy};
use crate::refusal::Refusal;
use crate::service::Service;

pub(super) fn routes() -> axum::Router<Arc<Service>> {
    ["/v1/{*rest}", "/openai/{*rest}"]
        .into_iter()
        .fold(axum::Router::new(), |routes, path| routes.route(path, any(pass)))
}

async fn pass(State(service): State<Arc<Service>>, request: axum::extract::Request) -> Response {
    let proxy = service.proxy.as_ref().expect("only a proxy has these routes");
    let (working, started) = (service.lifecycle.working(), std::time::Instant::now());
    let (mut head, body) = request.into_parts();
    service.security.remove_tokens(&mut head.headers);
    let (upload, held) = match bodies::receive(body, &proxy.room).await {
        Ok(received) => received,
        Err((status, why)) => return error(status, why),
    };
    let account = Account::of(&head, &proxy.endpoint.name());
    let api = Api::of_path(head.uri.path()).filter(|_| head.method == Method::POST);
    let json: Value = match (api, &upload) {
        (Some(_), Upload::Whole(bytes)) => serde_json::from_slice(bytes).unwrap_or_default(),
        _ => Value::Null,
    };
    note_follow_up(&service, proxy, &account, (&head, &json));
    let prices = proxy.config().prices_of(json["model"].as_str().unwrap_or_default());
    let request = match (api, &upload) {
        (None, _) => Err(PassReason::OtherRoute),
        (_, Upload::Streamed(_)) => Err(PassReason::TooLarge),
        (Some(api), _) => Request::read(api, json),
    };
    let (why, subject) = match choose(&service, proxy, &account, request).await {
        Choice::SendOn(why, subject) => (why, subject),
        Choice::Answer(classifier, route, written) => {
            classifier.requests.since(started).end(Ok((on_the_wire(route), 1)));
            return cheap(route, written);
        }
    };
    let classifier = subject.classifier().cloned();
    service.passes.count(classifier.as_ref().map_or("", |it| it.name()), &why);
    if api.is_some() {
        bodies::accept_only_readable(&mut head.headers);
    }
    let timer = classifier.as_ref().map(|it| it.requests.since(started));
    let sent = proxy.endpoint.send(&head, upload).await;
    let status = sent.as_ref().map_or_else(|(status, _)| *status, |reply| reply.status);
    if matches!(status.as_u16(), 401..=403) {
        proxy.distrust(&account);
    }
    if let Some((classifier, timer)) = classifier.as_ref().zip(timer) {
        timer.end(outcome_of(status, classifier).as_ref().map(|&route| (route, 1)));
    }
    let Relayed { status, headers, body } = match sent {
        Ok(reply) => reply,
        Err((status, words)) => return passed_by(error(status, &words), Some(&why)),
    };
    let mut listener = api
        .filter(|_| status.is_success())
        .map(|api| Listener::new(service.clone(), (api, &headers), account, prices, subject));
    let body = body.inspect(move |chunk| {
        let _held_to_the_end = (&working, &held);
        listener.iter_mut().zip(chunk).for_each(|(listener, chunk)| listener.hear(chunk));
    });
    let mut reply = (status, Body::from_stream(body)).into_response();
    *reply.headers_mut() = headers;
    passed_by(reply, Some(&why))
}

/// The provider does not know the id of a cheap answer, so a task whose responses are referred to
/// must have real ones.
fn note_follow_up(
    service: &Service,
    proxy: &Proxy,
    account: &Account,
    (head, json): (&Parts, &Value),
) {
    let in_path = head.uri.path().split_once("/responses/").and_then(|it| it.1.split('/').next());
    let id = json["previous_response_id"].as_str().or(in_path);
    let classifier = id.and_then(|id| service.named(&proxy.task_of_response(account, id)?));
    if let Some(task) = classifier.as_ref().and_then(|it| it.fallback().task()) {
        task.known().is_followed_up = true;
    }
}

/// For the metrics, where an error that is passed on is a failed request too.
fn outcome_of(status: StatusCode, classifier: &Classifier) -> Result<Route, Refusal> {
    let failure = match status.as_u16() {
        200..400 => return Ok(Route::Fallback),
        429 => Failure::Overloaded,
        408 | 504 => Failure::TimedOut,
        400..500 => return Err(Refusal::Invalid(status.to_string())),
        _ => Failure::Failed,
    };
    classifier.count_failure(failure);
    Err(failure.into())
}
