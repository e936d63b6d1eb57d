//! Requests past a limit are refused by name, and those within them are always answered.

use std::io::Read;

use emb_gam_proto::v1::ClassifyRequest;
use flate2::read::{GzDecoder, GzEncoder};
use serde_json::json;
use tonic::Code;

use super::harness::*;

#[test]
fn each_limit_admits_its_value_and_names_itself_beyond_it() {
    let limits = "limits: { max_texts: 8, max_text_bytes: 4000, max_message_bytes: 16384 }";
    let site = Site::new();
    let router = site.router(&format!("{ALONE}{limits}"));
    assert_eq!(router.describe().limits.unwrap().max_texts, 8);
    let texts = |count: usize, bytes: usize| vec!["x".repeat(bytes); count];
    assert_eq!(router.classify(&texts(8, 1)).len(), 8);
    assert_eq!(router.classify(&texts(4, 4000)).len(), 4);

    for (texts, code, status, limit) in [
        (texts(9, 1), Code::InvalidArgument, 422, "max_texts is 8"),
        (texts(1, 4001), Code::InvalidArgument, 422, "max_text_bytes is 4000"),
        (texts(5, 4000), Code::OutOfRange, 413, "16384"),
    ] {
        let refusal = router.send(batch(&texts)).unwrap_err();
        assert_eq!(refusal.code(), code);
        assert_mentions(refusal.message(), &[limit]);
        let reply = router.post("/").json(&json!({ "inputs": texts })).send().unwrap();
        assert_eq!(reply.status(), status);
        assert_mentions(&reply.text().unwrap(), &[limit]);
    }
    assert_eq!(router.metric("texts_total"), 12.0);
}

#[test]
fn a_batch_beyond_a_replicas_limits_is_cut_to_fit_them() {
    let site = Site::new();
    let replica = site.replica(&[]);
    let limits = "limits: { max_texts: 5000, max_text_bytes: 100000, max_message_bytes: 8000000 }";
    let router = site.router(&format!("{}{limits}", remote(&[&replica.url("gRPC")])));

    let many: Vec<String> = (0..5000).map(|n| n.to_string()).collect();
    assert_eq!(routes(&router.classify(&many)), ["fallback"; 5000]);
    // The replica's limit falls inside a character.
    let long: Vec<String> = (10..80).map(|n| format!("x{n}{}", "é".repeat(40_000))).collect();
    let answers = router.classify(&long);
    assert_eq!(routes(&answers), ["fallback"; 70]);
    assert!(answers.iter().all(|answer| answer.truncated));
}

#[test]
fn only_a_text_that_the_model_cut_is_flagged() {
    let site = Site::new();
    let router = site.router(IN_PROCESS);
    let texts = ["film ".repeat(510), "film ".repeat(511), "great ".repeat(600)];
    let flags: Vec<bool> = router.classify(&texts).iter().map(|answer| answer.truncated).collect();
    assert_eq!(flags, [false, true, false]);
    assert_eq!(router.metric("truncated_texts_total"), 1.0);
}

#[test]
fn explanations_shrink_to_fit_the_response_and_still_add_up() {
    let site = Site::new();
    let router =
        site.router(&format!("{ALONE}limits: {{ max_texts: 8, max_message_bytes: 16384 }}"));
    let texts = vec!["great fine bad ".repeat(130); 8];
    let request = ClassifyRequest { explain: true, probabilities: true, ..batch(&texts) };
    let mut client = router.client().max_decoding_message_size(16_384);
    for prediction in RUNTIME.block_on(client.classify(request)).unwrap().into_inner().predictions {
        let why = prediction.explanation.unwrap();
        assert_eq!(why.contributions.len() + why.omitted_contributions as usize, 390);
        assert!(why.contributions.len() > 20);
        assert!(why.contributions.iter().all(|part| part.ngram == "great"));
        let shown: f32 = why.contributions.iter().map(|part| part.weight).sum();
        assert_eq!(why.intercept + shown + why.omitted_weight, why.margin);
    }
}

#[test]
fn gzip_is_taken_and_given_within_the_same_limits() {
    let site = Site::new();
    let router = site.router(ALONE);
    let send = |body: &[u8]| {
        let mut packed = Vec::new();
        GzEncoder::new(body, Default::default()).read_to_end(&mut packed).unwrap();
        let call = router.post("/").header("content-encoding", "gzip");
        call.header("accept-encoding", "br, gzip").body(packed).send().unwrap()
    };
    let reply = send(json!({ "inputs": vec![SURE; 100] }).to_string().as_bytes());
    let rows: Vec<serde_json::Value> = serde_json::from_reader(GzDecoder::new(reply)).unwrap();
    assert_eq!((rows.len(), &rows[99][0]["label"]), (100, &json!("POSITIVE")));
    assert_eq!(send(&vec![b' '; 50 << 20]).status(), 413);
    let broken = router.post("/").header("content-encoding", "gzip").body("no").send().unwrap();
    assert_mentions(&broken.text().unwrap(), &["cannot unpack"]);
}

#[test]
fn fuzzed_binary_tensors_are_answered_or_refused() {
    let site = Site::new();
    let router = site.router(ALONE);
    crate::fuzz::fuzz(b"\x04\0\0\0good\0\0\0\0\x09\0\0\0not \xc3\xa9 ok", |raw| {
        let sizes = json!({ "binary_data_size": raw.len() });
        let input = json!({"name": "text", "datatype": "BYTES", "shape": [3], "parameters": sizes});
        let head = json!({ "inputs": [input] }).to_string();
        let call = router.post("/v2/models/default/infer");
        let call = call.header("inference-header-content-length", head.len());
        let status = call.body([head.as_bytes(), raw].concat()).send().unwrap().status();
        assert!(status == 200 || status == 400, "{status}");
        status == 200
    });
}
