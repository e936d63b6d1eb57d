//! The protocols that the router speaks. Each only translates to and from the cascade.

mod chat;
pub(crate) mod explained;
mod grpc;
mod http;
mod hugging_face;
mod inference;

use std::sync::Arc;

use axum::http::HeaderMap;
use emb_gam_proto::inference::grpc_inference_service_server::{self, GrpcInferenceServiceServer};
use emb_gam_proto::v1::router_service_server::{self, RouterServiceServer};
use emb_gam_serving::deadline::{give_up_at, give_up_on, grpc_timeout};
use emb_gam_serving::{GrpcServices, TraceContext, protobuf};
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

/// What decoding a gRPC request would allocate.
pub(crate) fn count_items(path: &str, message: &[u8]) -> usize {
    match path.ends_with("/ModelInfer") {
        true => inference::count_items(message),
        false => protobuf::top_level_fields(path, message),
    }
}

fn grpc_caller<T>(request: &tonic::Request<T>) -> Caller {
    let headers = request.metadata().as_ref();
    let give_up_at = grpc_timeout(headers).and_then(|timeout| give_up_on(request, timeout));
    Caller { give_up_at, trace: TraceContext::read(headers) }
}

fn caller(headers: &HeaderMap) -> Caller {
    let give_up_at = grpc_timeout(headers).and_then(give_up_at);
    Caller { give_up_at, trace: TraceContext::read(headers) }
}
