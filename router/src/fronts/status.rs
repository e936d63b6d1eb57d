//! `GET /status`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;

use crate::service::Service;
use crate::status::Status;
use crate::threads::blocking;

pub(super) fn routes() -> axum::Router<Arc<Service>> {
    axum::Router::new().route("/status", get(status))
}

async fn status(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
) -> Result<Json<Status>, StatusCode> {
    blocking(move || Ok(Json(Status::of(&service, &headers))))
        .await
        .or(Err(StatusCode::INTERNAL_SERVER_ERROR))
}
