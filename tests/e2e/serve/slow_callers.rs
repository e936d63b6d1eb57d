//! Callers that stall, send tiny items, or use up the descriptors.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use emb_gam_proto::inference::grpc_inference_service_client::GrpcInferenceServiceClient;
use emb_gam_proto::inference::model_infer_request::InferInputTensor;
use emb_gam_proto::inference::{InferTensorContents, ModelInferRequest};
use emb_gam_proto::v1::{ClassifyRequest, ClassifyStreamRequest};
use futures_util::{StreamExt, stream};
use tonic::Code;

use super::harness::*;

const MOST_GROWTH: u64 = 150_000_000;

#[test]
fn stalled_uploads_make_way_and_others_are_served() {
    let site = Site::new();
    let router = site.router(ALONE);
    let idle = router.process.peak_memory();
    let over_http: Vec<_> = (0..100).map(|_| stalled_upload(&router.process, "HTTP")).collect();
    let _over_grpc: Vec<_> = (0..100).map(|_| stalled_upload(&router.process, "gRPC")).collect();
    assert_eq!(router.classify(&vec![SURE.repeat(5000); 60]).len(), 60);
    let growth = router.process.peak_memory() - idle;
    assert!(growth < MOST_GROWTH, "it grew by {growth} bytes");
    let mut status = [0; 12];
    (&over_http[0]).read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 429");
}

#[test]
fn tiny_items_are_refused_before_they_are_decoded() {
    let site = Site::new();
    let replica = site.replica(&[]);
    let router = site.router(ALONE);
    let idle = [&router.process, &replica].map(Process::peak_memory);
    let items = "[\"a\"],".repeat(690_000);
    for (path, key) in
        [("/predict", "inputs"), ("/", "inputs"), ("/v2/models/default/infer", "data")]
    {
        let reply = router.post(path).body(format!("{{\"{key}\": [{items}[\"a\"]]}}")).send();
        assert_mentions(&reply.unwrap().text().unwrap(), &["limits.max_texts is 2048"]);
    }
    let texts = vec!["a".to_owned(); 1_300_000];
    assert_mentions(router.send(batch(&texts)).unwrap_err().message(), &["limits.max_texts"]);

    let inside =
        |contents| vec![InferInputTensor { contents: Some(contents), ..Default::default() }];
    for inputs in [
        vec![InferInputTensor::default(); 200_000],
        inside(InferTensorContents {
            bytes_contents: vec![vec![1]; 1_300_000],
            ..Default::default()
        }),
        inside(InferTensorContents { int64_contents: vec![1; 4_000_000], ..Default::default() }),
    ] {
        let refusal = RUNTIME.block_on(async {
            let client = GrpcInferenceServiceClient::connect(router.process.url("gRPC")).await;
            client.unwrap().model_infer(ModelInferRequest { inputs, ..Default::default() }).await
        });
        assert_mentions(refusal.unwrap_err().message(), &["limits.max_texts"]);
    }
    assert_eq!(call_replica(&replica, texts, None).unwrap_err().code(), Code::InvalidArgument);
    for (process, idle) in [&router.process, &replica].into_iter().zip(idle) {
        let growth = process.peak_memory() - idle;
        assert!(growth < 40_000_000, "it grew by {growth} bytes");
    }
    // What looks like items inside a text is none.
    let text = format!("\\\" {}", ",[{".repeat(9000));
    assert_eq!(
        router.post("/predict").body(format!(r#"{{"inputs": "{text}"}}"#)).send().unwrap().status(),
        200
    );
}

#[test]
fn running_out_of_descriptors_is_logged_and_passes() {
    let site = Site::new();
    site.configure(ALONE);
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -n 128; exec \"$0\" serve --config \"$1\""]);
    let router =
        Router::ready(command.arg(env!("CARGO_BIN_EXE_emb-gam")).arg(site.path("router.yaml")));
    let open =
        |at: usize| TcpStream::connect(router.process.address(["gRPC", "HTTP"][at % 2])).unwrap();
    let mut silent: Vec<_> = (0..200).map(open).collect();
    silent[1].write_all(b"POST /predict HTTP/1.1\r\nhos").unwrap();
    router.process.logs("raise `ulimit -n`");
    assert_eq!(routes(&router.classify(&[SURE])), ["dictionary"]);
    assert_eq!(router.get("/healthz").status(), 200);
    for socket in &mut silent[..2] {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
#[ignore = "waits a minute"]
fn silent_half_sent_and_idle_connections_are_closed() {
    let site = Site::new();
    let (router, replica) = (site.router(ALONE), site.replica(&[]));
    let (http, grpc) = (router.process.address("HTTP"), router.process.address("gRPC"));
    let callers = [
        (&grpc, "", ""),
        (&replica.address("gRPC"), "PRI * HTTP/2.0\r\n", ""),
        (&http, "POST /predict HTTP/1.1\r\nhos", ""),
        (&http, "POST /predict HTTP/1.1\r\ncontent-length: 9\r\n\r\n{", "within 30s"),
        (&http, "GET /healthz HTTP/1.1\r\n\r\n", "200 OK"),
    ];
    let sockets = callers.map(|(address, sent, expected)| {
        let mut socket = TcpStream::connect(address).unwrap();
        socket.write_all(sent.as_bytes()).unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_secs(80))).unwrap();
        (socket, expected)
    });
    for (mut socket, expected) in sockets {
        let mut reply = Vec::new();
        socket.read_to_end(&mut reply).unwrap();
        assert_mentions(&String::from_utf8_lossy(&reply), &[expected]);
    }
}

#[test]
fn a_stream_that_is_not_read_keeps_its_timeouts_and_does_not_block_a_stop() {
    let (site, fake) = (Site::new(), Fake::start());
    let mut router = site
        .router(&format!("{}  timeout_seconds: 1\naudit: {{ share: 0 }}", degrading(&[&fake.url])));
    fake.hold_calls(true);
    let ClassifyRequest { mut texts, .. } = batch(&vec!["great ".repeat(300); 100]);
    texts.push(UNSURE.into());
    let message = ClassifyStreamRequest { texts, explain: true, ..Default::default() };
    let messages = stream::iter(vec![message; 40]).chain(stream::pending());
    let _unread = RUNTIME.block_on(router.client().classify_stream(messages)).unwrap();
    eventually("the window is full, and no call is left hanging", || {
        router.metric("requests_total outcome=ok") >= 16.0 && fake.calls_under_way() == 0
    });
    router.process.signal("TERM");
    assert!(router.process.exit_status().success());
    assert!(!router.process.log().contains("did not end in time"));
}

#[test]
fn a_drain_degrades_what_the_teacher_never_answers() {
    let (site, fake) = (Site::new(), Fake::start());
    let mut router = site.router(&degrading(&[&fake.url]));
    fake.hold_calls(true);
    let waiting = router.begin(batch(&[UNSURE]));
    let _stalled = stalled_upload(&router.process, "HTTP");
    eventually("the call has arrived", || fake.calls_under_way() == 1);
    router.process.signal("TERM");
    assert_eq!(routes(&RUNTIME.block_on(waiting).unwrap().unwrap().predictions), ["degraded"]);
    assert!(router.process.exit_status().success());
}
