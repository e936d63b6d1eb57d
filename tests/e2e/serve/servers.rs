//! Model servers as teachers. Here a second router, which speaks both protocols, is the server.

use super::harness::*;

#[test]
fn both_protocols_give_the_models_answers_and_can_be_learned_from() {
    let site = Site::new();
    let server = site.router(&IN_PROCESS.replace("0.9", "1"));
    let (url, texts) = (server.process.url("HTTP"), [&traffic()[..70], &["é \"".into()]].concat());
    let expected = server.classify(&texts);
    site.write("traffic.txt", &traffic().join("\n"));
    for fallback in
        [format!("tei: {{ url: '{url}' }}"), format!("kserve: {{ url: '{url}/', model: default }}")]
    {
        let other = Site::new();
        let router =
            other.router(&format!("dictionary: d.egam\nthreshold: 1\nfallback:\n  {fallback}\n"));
        for (got, expected) in router.classify(&texts).iter().zip(&expected) {
            assert_eq!((&got.label, got.route), (&expected.label, expected.route));
            assert!((got.confidence - expected.confidence).abs() < 1e-4);
        }
        let data = site.path("traffic.txt");
        let flags = "--max-disagreement 0.1 --embedder tiny-model --cache-dir cache";
        other.run(&format!("learn --config router.yaml --data {} {flags}", data.display()));
        router.reaches("certified", 1.0);
    }
}

#[test]
fn the_wrong_protocol_is_named_and_keeps_the_router_unready() {
    let site = Site::new();
    let (server, replica, llm) = (site.router(ALONE), site.replica(&[]), Llm::start());
    let (http, grpc) = (server.process.url("HTTP"), replica.url("gRPC"));
    let chat = llm.url.trim_end_matches("/v1");
    for (fallback, named) in [
        (format!("endpoints: ['{http}']"), "use fallback.tei"),
        (format!("endpoints: ['{chat}']"), "use fallback.tei"),
        (
            format!("tei: {{ url: '{chat}' }}"),
            "does not speak the Text Embeddings Inference protocol",
        ),
        (
            format!("kserve: {{ url: '{grpc}', model: m }}"),
            "does not speak the Open Inference protocol",
        ),
        (
            format!("llm: {{ url: '{http}', model: m, labels: [negative, positive] }}"),
            "does not speak the chat",
        ),
    ] {
        let other = Site::new();
        other.configure(&format!("dictionary: d.egam\nthreshold: 0.9\nfallback:\n  {fallback}\n"));
        other.run("check --config router.yaml");
        other.assert_refuses("check --config router.yaml --connect", &[named]);
        let process = Process::spawn(&mut other.with_config("serve"));
        process.logs(named);
        process.logs("HTTP on");
        let router = Router::of(process);
        assert_eq!(
            (
                router.get("/readyz").status().as_u16(),
                router.metric("fallback_replicas state=wrong_protocol")
            ),
            (503, 1.0)
        );
    }
}
