//! Feedback, the review queue and rollbacks. Whatever shows a text or changes anything takes the
//! operator's token.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use emb_gam_proto::v1::{FeedbackRequest, FeedbackResponse, Outcome};
use emb_gam_site::Config;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::http::{Payload, parse};
use crate::classifier::Classifier;
use crate::refusal::Refusal;
use crate::service::Service;
use crate::threads::blocking;

const NOT_AN_OPERATOR: &str = "this needs the operator's token, in the header `authorization: Bearer \
                               TOKEN`; it is in operator_token_file, or where the router's log says";

pub(super) fn routes() -> axum::Router<Arc<Service>> {
    axum::Router::new()
        .route("/feedback", post(http_feedback))
        .route("/models/{name}/feedback", post(http_feedback))
        .route("/review", post(review))
        .route("/rollback", post(rollback))
}

pub(super) struct Error(StatusCode, String);

pub(super) type Reply = Result<Json<Value>, Error>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonFeedback {
    #[serde(default)]
    classifier: String,
    outcomes: Vec<JsonOutcome>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonOutcome {
    /// A number, or its digits in a string, as JavaScript and protobuf's JSON need.
    receipt: Option<Value>,
    text: Option<String>,
    /// A name, an index, a list of either, or null where no label fits.
    label: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ReviewRequest {
    classifier: String,
    skip: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RollbackRequest {
    classifier: String,
    lift: bool,
    /// The one to undo, so that a second click, or a new cascade, does not make it undo another.
    version: Option<String>,
}

/// An operator can also name those that callers cannot.
pub(super) fn find(
    service: &Service,
    name: &str,
    headers: &HeaderMap,
) -> Result<Arc<Classifier>, Refusal> {
    let named = service.named(name).filter(|_| service.security.is_operator(headers));
    named.map_or_else(|| service.classifier(name), Ok)
}

fn require_operator(service: &Service, headers: &HeaderMap) -> Result<(), Status> {
    service
        .security
        .is_operator(headers)
        .then_some(())
        .ok_or_else(|| Status::permission_denied(NOT_AN_OPERATOR))
}

/// For both protocols.
pub(super) async fn feedback(
    service: &Service,
    headers: &HeaderMap,
    FeedbackRequest { outcomes, classifier }: FeedbackRequest,
) -> Result<FeedbackResponse, Status> {
    if outcomes.iter().any(|outcome| outcome.text.is_some()) {
        require_operator(service, headers)?;
    }
    let _working = service.lifecycle.working();
    find(service, &classifier, headers)?.feedback(outcomes).await
}

/// An empty body asks for the defaults.
pub(super) fn read<T: DeserializeOwned>(
    service: &Service,
    Payload(body): Payload,
) -> Result<T, Error> {
    let body = body.map_err(|error| Error(error.status, error.message))?;
    Ok(parse(if body.is_empty() { b"{}" } else { &body }, service.limits)?)
}

async fn http_feedback(
    State(service): State<Arc<Service>>,
    name: Option<Path<String>>,
    headers: HeaderMap,
    body: Payload,
) -> Reply {
    let JsonFeedback { classifier, outcomes } = read(&service, body)?;
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let outcome = |JsonOutcome { receipt, text, label }| Outcome {
        // No classifier gives the largest number.
        receipt: receipt.map_or(0, |it| plain(&it).parse().unwrap_or(u64::MAX)),
        text,
        no_label: label.is_null(),
        label: match &label {
            Value::Array(labels) => Vec::from_iter(labels.iter().map(plain)).join(","),
            Value::Null => String::new(),
            label => plain(label),
        },
    };
    let (classifier, outcomes) =
        (name.map_or(classifier, |it| it.0), outcomes.into_iter().map(outcome).collect());
    let done = feedback(&service, &headers, FeedbackRequest { outcomes, classifier }).await?;
    Ok(Json(json!({"correct": done.correct, "stored": done.stored})))
}

async fn review(State(service): State<Arc<Service>>, headers: HeaderMap, body: Payload) -> Reply {
    require_operator(&service, &headers)?;
    let ReviewRequest { classifier, skip } = read(&service, body)?;
    let classifier = find(&service, &classifier, &headers)?;
    let (snapshot, texts) = (classifier.snapshot(), classifier.to_review(skip).await?);
    let multi_label = !snapshot.cascade.head().is_single();
    Ok(Json(json!({"labels": snapshot.labels, "multi_label": multi_label, "texts": texts})))
}

async fn rollback(State(service): State<Arc<Service>>, headers: HeaderMap, body: Payload) -> Reply {
    require_operator(&service, &headers)?;
    let RollbackRequest { classifier, lift, version } = read(&service, body)?;
    let classifier = find(&service, &classifier, &headers)?;
    let change = move || {
        let site = classifier.site()?;
        if lift {
            return Ok(json!({"lifted": site.lift_rollback()?}));
        }
        let now = format!("{:08x}", Config::load(site.path())?.checksum);
        anyhow::ensure!(
            version.is_none_or(|seen| seen.starts_with(&now)),
            "the settings have changed since that version, so nothing was rolled back; look again"
        );
        let uncertified = site.roll_back()?.err();
        tracing::info!(classifier = classifier.name(), "an operator has rolled back");
        Ok(json!({"uncertified": uncertified}))
    };
    Ok(Json(blocking(change).await?))
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::FailedPrecondition => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(code, status.message().to_owned())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Status::from(refusal).into()
    }
}

/// The state of the files stands in the way.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::CONFLICT, format!("{error:#}"))
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}
