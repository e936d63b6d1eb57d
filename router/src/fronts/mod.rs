//! The protocols that the router speaks. Each only translates to and from the cascade.

mod chat;
pub(crate) mod explained;
mod grpc;
mod http;
mod hugging_face;
mod inference;

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use emb_gam_proto::inference::grpc_inference_service_server::{self, GrpcInferenceServiceServer};
use emb_gam_proto::v1::router_service_server::{self, RouterServiceServer};
use emb_gam_serving::{GrpcServices, TraceContext};
use tonic::service::Routes;

use crate::classifier::Caller;
use crate::service::Service;

/// Implements both gRPC services.
struct Front(Arc<Service>);

pub(crate) fn grpc(service: &Arc<Service>) -> GrpcServices {
    let limit = service.limits.max_message_bytes;
    let ours = RouterServiceServer::new(Front(service.clone()));
    let open = GrpcInferenceServiceServer::new(Front(service.clone()));
    GrpcServices {
        routes: Routes::new(ours.max_decoding_message_size(limit))
            .add_service(open.max_decoding_message_size(limit)),
        described: vec![
            (router_service_server::SERVICE_NAME, emb_gam_proto::v1::DESCRIPTORS),
            (grpc_inference_service_server::SERVICE_NAME, emb_gam_proto::inference::DESCRIPTORS),
        ],
    }
}

pub(crate) fn http(service: &Arc<Service>) -> axum::Router {
    hugging_face::routes()
        .merge(inference::routes())
        .merge(chat::routes())
        .with_state(service.clone())
}

fn caller(headers: &HeaderMap) -> Caller {
    let timeout = headers.get("grpc-timeout").and_then(|value| grpc_timeout(value.to_str().ok()?));
    Caller::new(timeout, TraceContext::read(headers))
}

/// tonic reads this header too, but tells the handler nothing and ends the call as CANCELLED.
fn grpc_timeout(header: &str) -> Option<Duration> {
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
