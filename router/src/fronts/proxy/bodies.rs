//! Reads a copy of what passes, as far as it is small enough to be a classification.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::ACCEPT_ENCODING;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use emb_gam_teachers::Upload;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) const MOST_READ_BYTES: usize = 1 << 20;
const UPLOAD_TIME: Duration = Duration::from_secs(60);
const READABLE: [&str; 3] = ["gzip", "deflate", "identity"];

type Received = (Upload, Option<OwnedSemaphorePermit>);

/// A body that is large, or that finds no `room`, goes on piece by piece.
pub(super) async fn receive(
    body: Body,
    room: &Arc<Semaphore>,
) -> Result<Received, (StatusCode, &'static str)> {
    let size = body.size_hint().exact().unwrap_or(MOST_READ_BYTES as u64);
    let fits = Some(size).filter(|&size| size <= MOST_READ_BYTES as u64);
    let held = fits.and_then(|size| room.clone().try_acquire_many_owned(size as u32).ok());
    let (mut rest, mut start) =
        (body.into_data_stream().map_err(std::io::Error::other), Vec::new());
    let read = async {
        while held.is_some() && start.len() <= MOST_READ_BYTES {
            let Some(piece) = rest.try_next().await? else { return Ok(true) };
            start.extend_from_slice(&piece);
        }
        std::io::Result::Ok(false)
    };
    let upload = match tokio::time::timeout(UPLOAD_TIME, read).await {
        Ok(Ok(true)) => Upload::Whole(start.into()),
        Ok(Ok(false)) => Upload::Streamed(stream::iter([Ok(start.into())]).chain(rest).boxed()),
        Ok(Err(_)) => return Err((StatusCode::BAD_REQUEST, "the request's body broke off")),
        Err(_) => {
            return Err((StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive in time"));
        }
    };
    Ok((upload, held))
}

/// Leaves out the encodings that the client could read, but we could not.
pub(super) fn accept_only_readable(headers: &mut HeaderMap) {
    let Some(accepted) = headers.get(ACCEPT_ENCODING).and_then(|it| it.to_str().ok()) else {
        return;
    };
    let is_readable = |one: &&str| READABLE.iter().any(|name| one.trim().starts_with(name));
    let kept = Vec::from_iter(accepted.split(',').filter(is_readable)).join(",");
    let kept = Some(kept.trim()).filter(|it| !it.is_empty()).unwrap_or("identity");
    headers.insert(ACCEPT_ENCODING, HeaderValue::try_from(kept).expect("it was a header"));
}

/// As much as can be unpacked, since a client may leave a stream before its very end.
pub(super) fn unpacked(encoding: Option<&HeaderValue>, body: Vec<u8>) -> Vec<u8> {
    let reader: Box<dyn Read> = match encoding.map(HeaderValue::as_bytes) {
        Some(b"gzip") => Box::new(MultiGzDecoder::new(&body[..])),
        Some(b"deflate") => Box::new(ZlibDecoder::new(&body[..])),
        _ => return body,
    };
    let mut plain = Vec::new();
    let _ = reader.take(MOST_READ_BYTES as u64).read_to_end(&mut plain);
    plain
}
