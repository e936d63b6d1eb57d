//! Compresses large HTTP replies for the callers that accept gzip.

use std::io::Read;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, VARY};
use axum::middleware::Next;
use axum::response::Response;
use flate2::Compression;
use flate2::read::GzEncoder;

/// A smaller reply fits in one packet anyway.
const SMALLEST: u64 = 1400;

pub(crate) async fn replies(request: Request, next: Next) -> Response {
    let accepted = request.headers().get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok());
    let is_accepted = accepted.is_some_and(|list| list.split(',').any(|one| one.trim() == "gzip"));
    let (mut head, body) = next.run(request).await.into_parts();
    // A reply of no known length is passed on from elsewhere, as it comes.
    if !is_accepted || body.size_hint().exact().is_none_or(|bytes| bytes < SMALLEST) {
        return Response::from_parts(head, body);
    }
    let plain = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let mut packed = Vec::new();
    GzEncoder::new(&*plain, Compression::fast()).read_to_end(&mut packed).expect("it is in memory");
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    head.headers.append(VARY, ACCEPT_ENCODING.into());
    Response::from_parts(head, Body::from(packed))
}
