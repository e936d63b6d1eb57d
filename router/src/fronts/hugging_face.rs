//! Text Embeddings Inference's `/predict` and `/info`, and the route that `huggingface_hub`'s
//! `InferenceClient.text_classification` posts to.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use emb_gam_cascade::reasons::Reasons;
use emb_gam_cascade::teacher::Failure;
use emb_gam_cascade::{Head, Scores};
use emb_gam_proto::v1::{ClassifyResponse, Prediction, Route};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::calls::{caller, refuse_unmarked};
use super::explained::reasons;
use super::http::{Payload, PayloadError, health, parse};
use crate::classifier::Batch;
use crate::metrics::ROUTES;
use crate::refusal::Refusal;
use crate::service::Service;

/// A list of scores has no place for these. `degraded` is the operator's choice, and is marked beside them.
const UNMARKED: [Route; 2] = [Route::Unanswered, Route::Abstained];

type Name = Option<Path<String>>;

/// `/models/NAME` works as a base URL for either client.
pub(super) fn routes() -> axum::Router<Arc<Service>> {
    let ready = async |State(service): State<Arc<Service>>| health(service.lifecycle.is_ready());
    axum::Router::new()
        .route("/predict", post(predict))
        .route("/invocations", post(predict))
        .route("/ping", get(ready))
        .route("/models/{name}/predict", post(predict))
        .route("/info", get(info))
        .route("/models/{name}/info", get(info))
        .route("/", post(text_classification).get(ready))
        .route("/models/{name}", post(text_classification))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`inputs` must be \"text\", [\"text\", ...] or [[\"text\"], ...]")]
enum Inputs {
    One(String),
    Flat(Vec<String>),
    Nested(Vec<Vec<String>>),
}

#[derive(Deserialize)]
struct PredictRequest {
    inputs: Inputs,
    truncate: Option<bool>,
    truncation_direction: Option<Direction>,
    raw_scores: Option<bool>,
    /// Ours: adds the route and the reasons to each text's top label.
    explain: Option<bool>,
}

#[derive(Deserialize, PartialEq)]
enum Direction {
    #[serde(alias = "left")]
    Left,
    #[serde(alias = "right")]
    Right,
}

#[derive(Deserialize)]
struct HubRequest {
    inputs: Inputs,
    parameters: Option<HubParameters>,
}

#[derive(Default, Deserialize)]
struct HubParameters {
    top_k: Option<usize>,
    function_to_apply: Option<Function>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Function {
    Softmax,
    Sigmoid,
    None,
}

#[derive(Default, Serialize)]
struct Score<'a> {
    score: f32,
    label: Option<&'a str>,
    /// On the top label, if it is a guess or is explained.
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<&'static str>,
    /// The inner `None` if the teacher answered and cannot say why.
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<Option<Reasons>>,
}

/// In the shape of Text Embeddings Inference's errors.
struct Error(StatusCode, &'static str, String);

async fn predict(
    State(service): State<Arc<Service>>,
    name: Name,
    headers: HeaderMap,
    Payload(body): Payload,
) -> Result<Response, Error> {
    let request: PredictRequest = parse(&body?, service.limits)?;
    let (is_batch, sequences) = match request.inputs {
        Inputs::One(text) => (false, vec![vec![text]]),
        Inputs::Flat(parts) => (false, vec![parts]),
        Inputs::Nested(sequences) => (true, sequences),
    };
    let texts =
        sequences.into_iter().map(|parts| <[String; 1]>::try_from(parts).map(|[text]| text));
    let texts: Vec<String> = texts.collect::<Result<_, _>>().or(Err(invalid(
        "each input must be one text: [\"a\", \"b\"] is a pair, and a batch is [[\"a\"], [\"b\"]]",
    )))?;
    if texts.iter().any(String::is_empty) {
        return Err(Error(StatusCode::BAD_REQUEST, "Empty", "`inputs` cannot be empty".into()));
    }
    let scores =
        if request.raw_scores == Some(true) { Scores::Logits } else { Scores::Probabilities };
    let explain = request.explain == Some(true);
    let to_explain = if explain { texts.clone() } else { Vec::new() };
    let batch = Batch { texts, scores, explain, caller: caller(&headers), ..Batch::default() };
    let answer = service.classify(name_of(&name), batch).await?;

    if let Some(index) = answer.predictions.iter().position(|prediction| prediction.truncated) {
        let too_long = format!("the text at index {index} is too long for the teacher");
        if request.truncate == Some(false) {
            return Err(invalid(&format!("{too_long}, and `truncate` is false")));
        }
        if request.truncation_direction == Some(Direction::Left) {
            return Err(invalid(&format!("{too_long}, which truncates only on the right")));
        }
    }
    if !explain {
        refuse_unmarked(&answer, &UNMARKED, "send `\"explain\": true` to get each text's route")?;
    }
    let mut rows = ranked(&answer, usize::MAX);
    for ((row, text), prediction) in rows.iter_mut().zip(&to_explain).zip(&answer.predictions) {
        row[0].route = Some(prediction.route().name());
        row[0].explanation = Some(reasons(text, prediction));
    }
    let body = if is_batch { Json(&rows).into_response() } else { Json(&rows[0]).into_response() };
    Ok((provenance(&answer), body).into_response())
}

/// The client takes element 0 of the reply, so even one text gets a list of lists.
async fn text_classification(
    State(service): State<Arc<Service>>,
    name: Name,
    headers: HeaderMap,
    Payload(body): Payload,
) -> Result<Response, Error> {
    let request: HubRequest = parse(&body?, service.limits)?;
    let texts = match request.inputs {
        Inputs::One(text) => vec![text],
        Inputs::Flat(texts) => texts,
        Inputs::Nested(_) => {
            return Err(invalid("`inputs` must be a text or a flat list of texts"));
        }
    };
    let parameters = request.parameters.unwrap_or_default();
    let head = service.classifier(name_of(&name))?.snapshot().cascade.head();
    let scores = match (parameters.function_to_apply, head) {
        (Some(Function::None), _) => Scores::Logits,
        (Some(Function::Softmax), Head::MultiLabel)
        | (Some(Function::Sigmoid), Head::SingleLabel) => {
            return Err(invalid(&format!("that function is not for a {} model", head.name())));
        }
        _ => Scores::Probabilities,
    };
    let batch = Batch { texts, scores, caller: caller(&headers), ..Batch::default() };
    let answer = service.classify(name_of(&name), batch).await?;
    refuse_unmarked(&answer, &UNMARKED, "use /v2 or gRPC to get each text's route")?;
    let rows = ranked(&answer, parameters.top_k.unwrap_or(usize::MAX));
    Ok((provenance(&answer), Json(rows)).into_response())
}

async fn info(State(service): State<Arc<Service>>, name: Name) -> Result<Json<Value>, Error> {
    let classifier = service.classifier(name_of(&name))?;
    let (snapshot, model) = (
        classifier.snapshot(),
        classifier.fallback().seen().into_iter().next().unwrap_or_default(),
    );
    let labels = || snapshot.labels.iter().enumerate();
    let id2label: Map<_, _> = labels().map(|(id, label)| (id.to_string(), json!(label))).collect();
    let label2id: Map<_, _> = labels().map(|(id, label)| (label.clone(), json!(id))).collect();
    let max_texts = service.limits.max_texts;
    Ok(Json(json!({
        "model_id": model.name,
        "served_model_name": classifier.name(),
        "model_sha": snapshot.version,
        "model_dtype": "float32",
        "model_type": {"classifier": {"id2label": id2label, "label2id": label2id}},
        "max_concurrent_requests": max_texts,
        "max_input_length": model.max_tokens,
        "max_batch_tokens": model.max_tokens * max_texts,
        "max_batch_requests": null,
        "max_client_batch_size": max_texts,
        "auto_truncate": true,
        "tokenization_workers": std::thread::available_parallelism().map_or(1, usize::from),
        "version": env!("CARGO_PKG_VERSION"),
        "sha": null,
        "docker_label": null,
    })))
}

fn name_of(name: &Name) -> &str {
    name.as_ref().map_or("", |Path(name)| name)
}

fn ranked(answer: &ClassifyResponse, most: usize) -> Vec<Vec<Score<'_>>> {
    let rank = |prediction: &Prediction| {
        let scores = prediction.probabilities.iter().zip(&answer.labels);
        let mut scores: Vec<_> = scores
            .map(|(&score, label)| Score { score, label: Some(label), ..Score::default() })
            .collect();
        scores.sort_by(|a, b| b.score.total_cmp(&a.score));
        match prediction.route() {
            Route::Unanswered => scores = vec![Score::default()],
            Route::Degraded => scores[0].route = Some(Route::Degraded.name()),
            _ => {}
        }
        scores.truncate(most);
        scores
    };
    answer.predictions.iter().map(rank).collect()
}

/// These protocols' bodies have no place for the route or the version.
fn provenance(answer: &ClassifyResponse) -> [(&'static str, String); 3] {
    let count = |wanted: &dyn Fn(&Prediction) -> bool| {
        answer.predictions.iter().filter(|p| wanted(p)).count()
    };
    let counts = ROUTES.map(|route| (route, count(&|p| p.route() == route))).into_iter();
    let listed = counts.filter(|&(route, texts)| {
        texts > 0 || [Route::Dictionary, Route::Fallback, Route::Degraded].contains(&route)
    });
    let routes: Vec<_> = listed.map(|(route, texts)| format!("{}={texts}", route.name())).collect();
    [
        ("x-embgam-version", answer.version.clone()),
        ("x-embgam-routes", routes.join(", ")),
        ("x-embgam-truncated", count(&|p| p.truncated).to_string()),
    ]
}

fn invalid(message: &str) -> Error {
    Refusal::Invalid(message.to_owned()).into()
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (status, kind) = match refusal {
            Refusal::Invalid(_) | Refusal::TooLarge(_) => {
                (StatusCode::UNPROCESSABLE_ENTITY, "Validation")
            }
            Refusal::UnknownClassifier(_) => (StatusCode::NOT_FOUND, "Validation"),
            Refusal::Fallback(Failure::Overloaded) => (StatusCode::TOO_MANY_REQUESTS, "Overloaded"),
            Refusal::Fallback(Failure::Unavailable) => {
                (StatusCode::SERVICE_UNAVAILABLE, "Unhealthy")
            }
            Refusal::Fallback(Failure::TimedOut) => (StatusCode::GATEWAY_TIMEOUT, "Backend"),
            Refusal::Fallback(Failure::Failed) | Refusal::Unmarked(_) => {
                (StatusCode::FAILED_DEPENDENCY, "Backend")
            }
        };
        Self(status, kind, refusal.to_string())
    }
}

impl From<PayloadError> for Error {
    fn from(error: PayloadError) -> Self {
        let is_overload = error.status == StatusCode::TOO_MANY_REQUESTS;
        Self(error.status, if is_overload { "Overloaded" } else { "Validation" }, error.message)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let Self(status, kind, message) = self;
        (status, Json(json!({"error": message, "error_type": kind}))).into_response()
    }
}
