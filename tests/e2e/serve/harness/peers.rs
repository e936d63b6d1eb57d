//! Callers that no router's client library would make.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use emb_gam_proto::fallback::fallback_service_client::FallbackServiceClient;
use emb_gam_proto::fallback::{ClassifyRequest, ClassifyResponse};
use futures_util::{StreamExt, stream};
use tonic::{IntoRequest, Status};

use super::{Process, RUNTIME};

const UPLOAD_BYTES: usize = 4 << 20;

/// Sends all but the last ten bytes of a request of the greatest size, or as much as is taken.
/// What it returns is the socket of an HTTP call, and keeps either kind open.
pub(crate) fn stalled_upload(server: &Process, protocol: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.address(protocol)).unwrap();
    let body = vec![b' '; UPLOAD_BYTES - 10];
    if protocol == "HTTP" {
        let head = format!("POST /predict HTTP/1.1\r\ncontent-length: {UPLOAD_BYTES}\r\n\r\n");
        let _ = socket.write_all(&[head.as_bytes(), &body].concat());
        return socket;
    }
    let message = [&[0][..], &(UPLOAD_BYTES as u32).to_be_bytes(), &body].concat();
    let (sent, all_sent) = std::sync::mpsc::channel::<()>();
    let chunks: Vec<_> =
        message.chunks(64 << 10).map(|chunk| std::io::Result::Ok(chunk.to_vec())).collect();
    let stall = stream::once(async move {
        drop(sent);
        std::future::pending().await
    });
    let call = raw_classify(server, reqwest::Body::wrap_stream(stream::iter(chunks).chain(stall)));
    RUNTIME.spawn(async { call.send().await });
    let _ = all_sent.recv();
    socket
}

/// A gRPC call whose bytes come as `body` gives them.
pub(crate) fn raw_classify(server: &Process, body: reqwest::Body) -> reqwest::RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).http2_prior_knowledge();
    let call =
        client.build().unwrap().post(server.url("gRPC") + "/embgam.v1.RouterService/Classify");
    call.header("content-type", "application/grpc").body(body)
}

/// As a client other than a router would.
pub(crate) fn call_replica(
    replica: &Process,
    texts: Vec<String>,
    timeout: Option<Duration>,
) -> Result<ClassifyResponse, Status> {
    let mut request = ClassifyRequest { texts, ..Default::default() }.into_request();
    timeout.into_iter().for_each(|timeout| request.set_timeout(timeout));
    RUNTIME.block_on(async {
        let mut client = FallbackServiceClient::connect(replica.url("gRPC")).await.unwrap();
        Ok(client.classify(request).await?.into_inner())
    })
}
