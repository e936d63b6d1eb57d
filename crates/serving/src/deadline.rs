//! How long a caller will wait.

use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::http::HeaderMap;
use axum::middleware::Next;
use axum::response::Response;

/// The most of a caller's time that is kept back for the reply to reach it.
const REPLY_TIME: Duration = Duration::from_millis(250);

pub fn grpc_timeout(headers: &HeaderMap) -> Option<Duration> {
    let header = headers.get("grpc-timeout")?.to_str().ok()?;
    let (digits, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

/// When to stop working, so that a reply still arrives within `timeout`.
pub fn give_up_at(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout - (timeout / 10).min(REPLY_TIME))
}

/// When a gRPC call's headers came.
#[derive(Clone, Copy)]
struct Arrived(Instant);

/// Like [`give_up_at`], less the time that the request took to upload.
pub fn give_up_on<T>(request: &tonic::Request<T>, timeout: Duration) -> Option<Instant> {
    let taken = request.extensions().get().map(|Arrived(at)| at.elapsed());
    give_up_at(timeout)?.checked_sub(taken.unwrap_or_default())
}

/// Ends a gRPC call whose handler has outlasted the deadline.
pub(crate) async fn enforce(mut request: Request, next: Next) -> Response {
    request.extensions_mut().insert(Arrived(Instant::now()));
    match grpc_timeout(request.headers()) {
        Some(timeout) => tokio::time::timeout(timeout, next.run(request))
            .await
            .unwrap_or_else(|_| tonic::Status::cancelled("Timeout expired").into_http()),
        None => next.run(request).await,
    }
}
