//! No front passes off a guess, or a text without a label, as an answer.

use serde_json::{Value, json};

use super::harness::*;

const TIERS: &str = "dictionary: d.egam\nthreshold: 0.9\naudit: { share: 0 }\n";

fn post(router: &Router, path: &str, body: Value) -> (u16, Value) {
    let reply = router.post(path).json(&body).send().unwrap();
    (reply.status().as_u16(), reply.json().unwrap())
}

fn infer(router: &Router, texts: [&str; 2], outputs: &[&str]) -> (u16, Value) {
    let input = json!({"name": "text", "datatype": "BYTES", "shape": [2], "data": texts});
    let outputs = Vec::from_iter(outputs.iter().map(|name| json!({ "name": name })));
    post(router, "/v2/models/default/infer", json!({"inputs": [input], "outputs": outputs}))
}

/// The second text has `route`.
fn assert_marked_or_refused(router: &Router, text: &str, route: &str) {
    for (status, reply) in [
        post(router, "/predict", json!({"inputs": [[SURE], [text]]})),
        post(router, "/", json!({"inputs": [SURE, text]})),
        infer(router, [SURE, text], &["probabilities"]),
    ] {
        assert_eq!(status, 424);
        assert_mentions(reply["error"].as_str().unwrap(), &[&format!("index 1 is {route}")]);
    }
    let (_, rows) = post(router, "/predict", json!({"inputs": [[SURE], [text]], "explain": true}));
    assert_eq!(rows[1][0]["route"], route);
    assert_eq!(rows[1][0]["label"].is_null(), route == "unanswered");
    let (_, reply) = infer(router, [SURE, text], &["route"]);
    assert_eq!(reply["outputs"][0]["data"], json!(["dictionary", route]));
}

#[test]
fn a_text_that_the_llm_fails_on_has_no_label_and_spares_its_neighbours() {
    let (site, llm) = (Site::new(), Llm::start());
    let router = site.router(&format!("{TIERS}{}", llm.settings()));
    let mut texts: Vec<_> = (0..40).map(|n| format!("fine {n}")).collect();
    texts.splice(..0, ["poison 4111", "banned", "filtered", "ramble"].map(String::from));
    let expected = [["unanswered"; 4].as_slice(), &["fallback"; 40]].concat();
    assert_eq!(routes(&router.classify(&texts)), expected);
    assert_eq!(router.metric("fallback_replicas state=healthy"), 1.0);
    assert!(!router.process.log().contains("4111"));
    assert_marked_or_refused(&router, "ramble", "unanswered");
    assert_eq!(infer(&router, [SURE, "ramble"], &["label"]).1["outputs"][0]["data"][1], "");

    site.write("texts.txt", &texts.join("\n"));
    for source in ["--config router.yaml".into(), format!("--addr {}", router.process.url("gRPC"))]
    {
        let (_, log) = site.run(&format!("classify {source} --input texts.txt --output out.csv"));
        assert_mentions(&log, &["40 fallback", "4 unanswered"]);
        assert_eq!(site.read("out.csv").lines().nth(1), Some(",,unanswered"));
        let rows = site.json_lines(&format!("classify {source} banned"));
        assert_eq!((&rows[0]["label"], &rows[0]["route"]), (&Value::Null, &json!("unanswered")));
    }
}

#[test]
fn a_text_that_a_replica_fails_on_spares_its_neighbours() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&remote(&[&fake.url]));
    let answers = router.classify(&["fine", "poison", "fine twist", UNSURE]);
    assert_eq!(routes(&answers), ["fallback", "unanswered", "fallback", "fallback"]);
    assert_eq!(answers[2].label, "NEGATIVE");
    assert_eq!(site.json_lines("classify --config router.yaml poison")[0]["route"], "unanswered");

    fake.fail_with(Some(tonic::Code::Internal));
    assert_eq!(router.send(batch(&["fine", UNSURE])).unwrap_err().code(), tonic::Code::Internal);
}

#[test]
fn an_abstained_text_is_marked_or_fails_the_call() {
    let site = Site::new();
    let router = site.router("dictionary: d.egam\nthreshold: 0.9\non_unsure: abstain");
    assert_marked_or_refused(&router, UNSURE, "abstained");
    assert_eq!(infer(&router, [SURE, UNSURE], &["label"]).0, 424);
}

#[test]
fn a_degraded_answer_is_marked_and_fails_the_command_line() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&degrading(&[&fake.url]));
    fake.fail_with(Some(tonic::Code::Unavailable));
    let (status, rows) = post(&router, "/predict", json!({"inputs": [[SURE], [UNSURE]]}));
    assert_eq!((status, rows[0][0].get("route")), (200, None));
    assert_eq!(rows[1][0]["route"], "degraded");
    let line = format!("classify --addr {} great fine", router.process.url("gRPC"));
    site.assert_refuses(&line, &["1 of 2 answers are degraded"]);

    // Nor does a router that stands in front of this one take it for an answer.
    let url = router.process.url("HTTP");
    for teacher in
        [format!("tei: {{ url: '{url}' }}"), format!("kserve: {{ url: '{url}', model: default }}")]
    {
        let front = site
            .router_beside(&format!("dictionary: d.egam\nthreshold: 1\nfallback:\n  {teacher}"));
        assert_eq!(routes(&front.classify(&[SURE, UNSURE])), ["fallback", "unanswered"]);
    }
}
