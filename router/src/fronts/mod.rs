//! The protocols that the router speaks. Each only translates to and from the cascade.

mod calls;
mod chat;
pub(crate) mod explained;
mod grpc;
mod http;
mod hugging_face;
mod inference;
mod operating;
mod page;
mod proxy;
mod status;

use std::sync::Arc;

use emb_gam_proto::inference::grpc_inference_service_server::{self, GrpcInferenceServiceServer};
use emb_gam_proto::v1::router_service_server::{self, RouterServiceServer};
use emb_gam_serving::{GrpcServices, protobuf};
use tonic::service::Routes;

use self::calls::Front;
use crate::service::Service;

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

/// Our own routes, and those whose bodies pass as they are.
pub(crate) fn http(service: &Arc<Service>) -> [axum::Router; 2] {
    let own = hugging_face::routes()
        .merge(inference::routes())
        .merge(operating::routes())
        .merge(page::routes())
        .merge(status::routes());
    let both = match service.proxy {
        Some(_) => [own, proxy::routes()],
        None => [own.merge(chat::routes()), axum::Router::new()],
    };
    both.map(|routes| routes.with_state(service.clone()))
}

/// What decoding a gRPC request would allocate.
pub(crate) fn count_items(path: &str, message: &[u8]) -> usize {
    match path.ends_with("/ModelInfer") {
        true => inference::count_items(message),
        false => protobuf::top_level_fields(path, message),
    }
}
