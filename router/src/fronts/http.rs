//! What the JSON routes share.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use tonic::{Code, Status};

use crate::limits::Limits;
use crate::refusal::Refusal;

/// A request's body, or why it was not read. The content type is ignored, as clients often omit it.
pub(super) struct Payload(pub(super) Result<Bytes, PayloadError>);

pub(super) struct PayloadError {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

impl<S: Sync> FromRequest<S> for Payload {
    type Rejection = std::convert::Infallible;

    /// The server has already put the body under its limits.
    async fn from_request(request: Request, _: &S) -> Result<Self, Self::Rejection> {
        let body = axum::body::to_bytes(request.into_body(), usize::MAX).await;
        Ok(Self(body.map_err(|error| {
            let refusal = Status::from_error(error.into());
            let status = match refusal.code() {
                Code::OutOfRange => StatusCode::PAYLOAD_TOO_LARGE,
                Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
                Code::DeadlineExceeded => StatusCode::REQUEST_TIMEOUT,
                _ => StatusCode::BAD_REQUEST,
            };
            PayloadError { status, message: refusal.message().to_owned() }
        })))
    }
}

pub(super) fn parse<T: DeserializeOwned>(json: &[u8], limits: Limits) -> Result<T, Refusal> {
    limits.check_items(json, count_items).map_err(Refusal::TooLarge)?;
    serde_json::from_slice(json).map_err(|error| {
        // serde quotes the value at fault, which can be a whole text.
        let message = error.to_string();
        let shown = &message[..message.floor_char_boundary(200)];
        Refusal::Invalid(format!("the body is not the JSON that this route takes: {shown}"))
    })
}

/// About one for each value.
fn count_items(json: &[u8]) -> usize {
    let (mut items, mut is_in_text, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_text = !is_in_text,
            b'\\' => drop(bytes.next()),
            b',' | b'[' | b'{' if !is_in_text => items += 1,
            _ => {}
        }
    }
    items
}

pub(super) fn health(passes: bool) -> StatusCode {
    if passes { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
