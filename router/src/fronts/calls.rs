//! What every front makes of a call.

use std::sync::Arc;

use axum::http::HeaderMap;
use emb_gam_proto::v1::{ClassifyResponse, Route};
use emb_gam_serving::TraceContext;
use emb_gam_serving::deadline::{give_up_at, give_up_on, grpc_timeout};

use crate::classifier::Caller;
use crate::refusal::Refusal;
use crate::service::Service;

/// Implements both gRPC services.
pub(super) struct Front(pub(super) Arc<Service>);

pub(super) fn grpc_caller<T>(request: &tonic::Request<T>) -> Caller {
    let headers = request.metadata().as_ref();
    let give_up_at = grpc_timeout(headers).and_then(|timeout| give_up_on(request, timeout));
    Caller { give_up_at, trace: TraceContext::read(headers) }
}

pub(super) fn caller(headers: &HeaderMap) -> Caller {
    let give_up_at = grpc_timeout(headers).and_then(give_up_at);
    Caller { give_up_at, trace: TraceContext::read(headers) }
}

/// For a reply that cannot mark texts with these routes, so that they would pass for answered.
pub(super) fn refuse_unmarked(
    answer: &ClassifyResponse,
    routes: &[Route],
    remedy: &str,
) -> Result<(), Refusal> {
    let listed = routes.iter().filter_map(|&route| {
        let all = answer.predictions.iter().enumerate();
        let indices = Vec::from_iter(
            all.filter(|(_, one)| one.route() == route).map(|(at, _)| at.to_string()),
        );
        let texts = if indices.len() == 1 { ("text", "is") } else { ("texts", "are") };
        (!indices.is_empty()).then(|| {
            format!("the {} at index {} {} {}", texts.0, indices.join(", "), texts.1, route.name())
        })
    });
    let listed = Vec::from_iter(listed).join(", and ");
    if listed.is_empty() {
        return Ok(());
    }
    Err(Refusal::Unmarked(format!("{listed}, which this reply has no place to say; {remedy}")))
}
