//! `POST /v1/chat/completions`: the router in the place of the LLM, with no change to its client.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use emb_gam_cascade::Route;
use emb_gam_cascade::teacher::Failure;
use emb_gam_llm::{Api, PassReason, Request, Said};
use emb_gam_proto::v1;
use emb_gam_site::config::DEFAULT_CLASSIFIER;
use emb_gam_teachers::{Chat, Relayed};
use futures_util::StreamExt;
use serde_json::Value;

use super::calls::caller;
use super::http::{Payload, parse};
use crate::classifier::{Batch, Classifier, Sifted};
use crate::llm_reply::{cheap, error, passed_by};
use crate::metrics::on_the_wire;
use crate::refusal::Refusal;
use crate::service::Service;

/// A reply longer than this is no label, and is not kept to be read.
const MAX_READ_BYTES: usize = 1 << 20;

const NOT_OURS: &str = "without a router token, the configured key is spent only on the configured \
    model, prompt and one text; to pass other requests on, give the router a token_file";

const NO_LLM: &str = "this router has no LLM: start it with --llm, or give it a fallback.llm";

/// One request, to the classifier whose LLM it suits best.
struct Exchange<'a> {
    classifier: &'a Arc<Classifier>,
    chat: &'a Arc<Chat>,
    request: &'a Result<Request, PassReason>,
    body: Bytes,
}

enum Answered {
    Cheaply(Route, Box<Response>),
    ByTheLlm(PassReason, Box<(Relayed, Option<Pending>)>),
}

/// A text that the LLM is answering. It is counted when the reply ends, or the client leaves.
struct Pending {
    classifier: Arc<Classifier>,
    chat: Arc<Chat>,
    request: Request,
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
        Err(refused) => return error(refused.status, &refused.message),
    };
    let json: Value = parse(&body, service.limits).unwrap_or_default();
    let request = Request::read(Api::Chat, json.clone());
    let classifiers = service.classifiers();
    let chats = classifiers.iter().filter_map(|one| Some((one, one.fallback().chat()?)));
    let best = chats.min_by_key(|(classifier, chat)| {
        (
            request.as_ref().ok().and_then(|it| chat.recognise(it).ok()).is_none(),
            request.as_ref().ok().and_then(|it| chat.text_in(it)).is_none(),
            json["model"] != chat.model(),
            classifier.name() != DEFAULT_CLASSIFIER,
        )
    });
    let Some((classifier, chat)) = best else { return error(StatusCode::NOT_FOUND, NO_LLM) };
    let timer = classifier.requests.start();
    // Where there are tokens, the server has let only their holders in.
    let is_stranger = chat.has_key() && service.security.tokens.is_none();
    let is_ours = request.as_ref().is_ok_and(|it| chat.is_ours(it));
    if is_stranger && !(is_ours && json["service_tier"].is_null()) {
        timer.end(Err(&Refusal::Invalid(NOT_OURS.into())));
        return error(StatusCode::FORBIDDEN, NOT_OURS);
    }
    // Of a key that is given twice, the endpoint might read another value than we did.
    let body = if is_stranger { json.to_string().into() } else { body };
    let exchange = Exchange { classifier, chat, request: &request, body };
    let answered = exchange.answer(&headers, is_ours).await;
    let route = answered.as_ref().map_err(|failure| Refusal::Fallback(*failure));
    let route = route.and_then(|answered| exchange.route_of(answered));
    timer.end(route.as_ref().map(|&route| (route, 1)));
    let (reason, reply) = match answered {
        Ok(Answered::Cheaply(_, reply)) => return *reply,
        Ok(Answered::ByTheLlm(reason, reply)) => (reason, unchanged(reply.0, reply.1, working)),
        Err(failure) => return failed(failure),
    };
    service.passes.count(classifier.name(), &reason.into());
    passed_by(reply, Some(&reason.into()))
}

impl Exchange<'_> {
    async fn answer(&self, headers: &HeaderMap, is_ours: bool) -> Result<Answered, Failure> {
        let Self { classifier, chat, request, body } = self;
        let ours =
            request.as_ref().map_err(|why| *why).and_then(|it| Ok((it, chat.recognise(it)?)));
        let texts = Vec::from_iter(ours.map(|(_, text)| text.to_owned()));
        let batch = Batch { texts, caller: caller(headers), ..Batch::default() };
        let fallback = classifier.fallback();
        let relay = async |deadline| {
            let _place = fallback.admit(1, body.len())?;
            let relayed = chat.relay(body.clone(), is_ours, batch.caller.headers(), deadline);
            fallback.in_time(deadline, relayed).await
        };
        let (request, mut sifted) = match (ours, classifier.sift(&batch).await) {
            (Ok((request, _)), Ok(sifted)) => (request, sifted),
            (ours, _) => {
                let reason = ours.err().unwrap_or(PassReason::TooLarge);
                return Ok(Answered::ByTheLlm(reason, (relay(None).await?, None).into()));
            }
        };
        // Only a reply that the LLM itself has given is sure to be one that the client can read.
        let form = chat.form_of(request, &classifier.labels()[sifted.verdicts[0].class]);
        let reason =
            if sifted.unsure.is_empty() { PassReason::NoReplyYet } else { PassReason::Unsure };
        if form.is_none() {
            (sifted.verdicts[0].route, sifted.unsure) = (Route::Awaiting, vec![0]);
        }
        if !sifted.unsure.is_empty() {
            match relay(sifted.deadline(&batch.caller)).await {
                Ok(reply) => {
                    let (classifier, chat) = (Arc::clone(classifier), Arc::clone(chat));
                    let (request, read) = (request.clone(), Vec::new());
                    let pending = Pending { classifier, chat, request, batch, sifted, reply: read };
                    return Ok(Answered::ByTheLlm(reason, (reply, Some(pending)).into()));
                }
                Err(failure) if classifier.may_degrade(&sifted, failure) && form.is_some() => {}
                Err(failure) => return Err(failure),
            }
        }
        classifier.settle(&batch, &mut sifted, Vec::new());
        let (route, said): (_, Said) =
            (sifted.verdicts[0].route, form.expect("it was sent on otherwise"));
        Ok(Answered::Cheaply(route, cheap(route, request.answer(&said)).into()))
    }

    /// For the metrics, where an error that is passed on is a failed request too.
    fn route_of(&self, answered: &Answered) -> Result<v1::Route, Refusal> {
        let status = match answered {
            Answered::Cheaply(route, _) => return Ok(on_the_wire(*route)),
            Answered::ByTheLlm(_, reply) => reply.0.status,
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
}

/// A drain waits for the reply's end, as `working` goes with it.
fn unchanged(
    Relayed { status, headers, body }: Relayed,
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
    (status, headers, Body::from_stream(body)).into_response()
}

impl Drop for Pending {
    fn drop(&mut self) {
        let whole = Api::Chat.whole(&self.reply);
        if let Some(answer) = self.chat.read(&self.request, &whole, self.classifier.labels()) {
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
    passed_by(error(status, &failure.to_string()), None)
}
