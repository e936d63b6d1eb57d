//! What the JSON routes share.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use serde::de::DeserializeOwned;

use crate::refusal::Refusal;
use crate::service::Service;

/// A request's body, or why it was not read. The content type is ignored, as clients often omit it.
pub(super) struct Payload(pub(super) Result<Bytes, PayloadError>);

#[derive(Debug, thiserror::Error)]
#[error("the body is incomplete, or longer than limits.max_message_bytes, which is {0}")]
pub(super) struct PayloadError(usize);

impl FromRequest<Arc<Service>> for Payload {
    type Rejection = std::convert::Infallible;

    async fn from_request(
        request: Request,
        service: &Arc<Service>,
    ) -> Result<Self, Self::Rejection> {
        let limit = service.limits.max_message_bytes;
        Ok(Self(read(request.into_body(), limit).await.ok_or(PayloadError(limit))))
    }
}

async fn read(body: Body, limit: usize) -> Option<Bytes> {
    // A client that is still sending would see a reset instead of the refusal, so a body that is a
    // little too long is read first. A far longer one is refused by its stated length.
    if body.size_hint().lower() > 4 * limit as u64 {
        return None;
    }
    axum::body::to_bytes(body, 4 * limit).await.ok().filter(|bytes| bytes.len() <= limit)
}

pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(json).map_err(|error| {
        // serde quotes the value at fault, which can be a whole text.
        let message = error.to_string();
        let shown = &message[..message.floor_char_boundary(200)];
        Refusal::Invalid(format!("the body is not the JSON that this route takes: {shown}"))
    })
}
