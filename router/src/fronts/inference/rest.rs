//! The Open Inference Protocol over HTTP, with its `binary_tensor_data` extension.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use emb_gam_cascade::teacher::Failure;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    EXTENSIONS, INPUT, Inference, MODEL_VERSION, Output, PLATFORM, SERVER_NAME, invalid, model,
    only_input, read_raw_texts,
};
use crate::classifier::Classifier;
use crate::fronts::calls::caller;
use crate::fronts::http::{Payload, PayloadError, health, parse};
use crate::refusal::Refusal;
use crate::service::Service;

/// How much of the body is JSON, when raw tensors follow it.
const JSON_LENGTH: &str = "inference-header-content-length";

type Segments = Path<HashMap<String, String>>;

pub(in crate::fronts) fn routes() -> axum::Router<Arc<Service>> {
    let server = json!({"name": SERVER_NAME, "version": env!("CARGO_PKG_VERSION"), "extensions": EXTENSIONS});
    let mut routes = axum::Router::new()
        .route("/v2", get(Json(server)))
        .route("/v2/health/live", get(live))
        .route("/v2/health/ready", get(ready));
    for model in ["/v2/models/{name}", "/v2/models/{name}/versions/{version}"] {
        routes = routes
            .route(model, get(metadata))
            .route(&format!("{model}/ready"), get(model_ready))
            .route(&format!("{model}/infer"), post(infer));
    }
    routes
}

#[derive(Deserialize)]
struct InferRequest {
    id: Option<String>,
    parameters: Option<Parameters>,
    inputs: Vec<Input>,
    outputs: Option<Vec<RequestedOutput>>,
}

#[derive(Deserialize)]
struct Input {
    datatype: String,
    shape: Vec<i64>,
    parameters: Option<Parameters>,
    data: Option<Data>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`data` must be a list of strings")]
enum Data {
    Flat(Vec<String>),
    Nested(Vec<[String; 1]>),
}

#[derive(Deserialize)]
struct RequestedOutput {
    name: String,
    parameters: Option<Parameters>,
}

/// Those that we read, of a request, an input or an output.
#[derive(Clone, Copy, Default, Deserialize)]
struct Parameters {
    min_threshold: Option<f32>,
    binary_data_output: Option<bool>,
    binary_data_size: Option<usize>,
    binary_data: Option<bool>,
}

struct Error(StatusCode, String);

async fn live(State(service): State<Arc<Service>>) -> impl IntoResponse {
    let live = service.lifecycle.is_live();
    (health(live), Json(json!({ "live": live })))
}

async fn ready(State(service): State<Arc<Service>>) -> impl IntoResponse {
    let ready = service.lifecycle.is_ready();
    (health(ready), Json(json!({ "ready": ready })))
}

fn named(service: &Service, Path(path): &Segments) -> Result<Arc<Classifier>, Refusal> {
    model(service, &path["name"], path.get("version").map_or("", String::as_str))
}

async fn model_ready(
    State(service): State<Arc<Service>>,
    path: Segments,
) -> Result<impl IntoResponse, Error> {
    let classifier = named(&service, &path)?;
    let (name, ready) = (classifier.name(), service.lifecycle.is_ready());
    Ok((health(ready), Json(json!({"name": name, "ready": ready}))))
}

async fn metadata(
    State(service): State<Arc<Service>>,
    path: Segments,
) -> Result<Json<Value>, Error> {
    let classifier = named(&service, &path)?;
    let snapshot = classifier.snapshot();
    let labels = &snapshot.labels;
    let outputs = Output::offered(snapshot.cascade.head());
    let outputs = outputs.map(|output| describe(output, output.shape(-1, labels.len())));
    Ok(Json(json!({
        "name": classifier.name(),
        "versions": [MODEL_VERSION],
        "platform": PLATFORM,
        "inputs": [{"name": INPUT, "datatype": "BYTES", "shape": [-1]}],
        "outputs": Vec::from_iter(outputs),
        "properties": {"labels": json!(labels).to_string()},
    })))
}

async fn infer(
    State(service): State<Arc<Service>>,
    path: Segments,
    headers: HeaderMap,
    Payload(body): Payload,
) -> Result<Response, Error> {
    let (classifier, body) = (named(&service, &path)?, body?);
    let (json, raw) = split_body(&headers, &body)
        .ok_or_else(|| invalid(format!("{JSON_LENGTH} must be a length within the body")))?;
    let request: InferRequest = parse(json, service.limits)?;
    let input = only_input(request.inputs)?;
    let texts = match (input.data, input.parameters.unwrap_or_default().binary_data_size) {
        (Some(Data::Flat(texts)), None) => texts,
        (Some(Data::Nested(rows)), None) => rows.into_flattened(),
        (None, Some(size)) if size == raw.len() => read_raw_texts(raw, service.limits)?,
        _ => Err(invalid("the input needs either `data` or the right `binary_data_size`"))?,
    };
    let (parameters, requested) =
        (request.parameters.unwrap_or_default(), request.outputs.unwrap_or_default());
    let inference = Inference {
        classifier: classifier.clone(),
        id: request.id.as_deref().unwrap_or_default(),
        datatype: &input.datatype,
        shape: &input.shape,
        texts,
        min_threshold: parameters.min_threshold.unwrap_or_default(),
        outputs: requested.iter().map(|output| output.name.as_str()).collect(),
        caller: caller(&headers),
    };
    let (outputs, answer, explanations) = inference.run(&service).await?;

    let (mut tensors, mut binary) = (Vec::new(), Vec::new());
    for (index, output) in outputs.into_iter().enumerate() {
        let mut tensor = describe(output, output.shape_in(&answer));
        let own_choice = requested.get(index).and_then(|asked| asked.parameters?.binary_data);
        if own_choice.or(parameters.binary_data_output) == Some(true) {
            let raw = output.raw(&answer.predictions, &explanations);
            tensor["parameters"] = json!({"binary_data_size": raw.len()});
            binary.push(raw);
        } else {
            tensor["data"] = output.json(&answer.predictions, &explanations);
        }
        tensors.push(tensor);
    }
    let mut reply = json!({
        "model_name": classifier.name(),
        "model_version": MODEL_VERSION,
        "parameters": {"version": answer.version},
    });
    reply["outputs"] = tensors.into();
    if let Some(id) = request.id {
        reply["id"] = id.into();
    }
    if binary.is_empty() {
        return Ok(Json(reply).into_response());
    }
    let json = reply.to_string().into_bytes();
    Ok(([(JSON_LENGTH, json.len())], [json, binary.concat()].concat()).into_response())
}

fn split_body<'a>(headers: &HeaderMap, body: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    match headers.get(JSON_LENGTH) {
        Some(length) => body.split_at_checked(length.to_str().ok()?.parse().ok()?),
        None => Some((body, &[])),
    }
}

fn describe(output: Output, shape: Vec<i64>) -> Value {
    json!({"name": output.name(), "datatype": output.datatype(), "shape": shape})
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Invalid(_) | Refusal::TooLarge(_) => StatusCode::BAD_REQUEST,
            Refusal::Unmarked(_) => StatusCode::FAILED_DEPENDENCY,
            Refusal::UnknownClassifier(_) => StatusCode::NOT_FOUND,
            Refusal::Fallback(Failure::Overloaded) => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Fallback(Failure::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
            Refusal::Fallback(Failure::TimedOut) => StatusCode::GATEWAY_TIMEOUT,
            Refusal::Fallback(Failure::Failed) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, refusal.to_string())
    }
}

impl From<PayloadError> for Error {
    fn from(error: PayloadError) -> Self {
        Self(error.status, error.message)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}
