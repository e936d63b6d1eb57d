//! What a caller and Prometheus get from a healthy router.

use emb_gam_proto::v1::{ClassifyRequest, FeedbackRequest, Outcome, Route};
use tonic::{Code, IntoRequest};

use super::harness::*;

#[test]
fn either_kind_of_fallback_answers_as_the_classify_command_does() {
    let (site, texts) = (Site::new(), traffic());
    site.write("traffic.txt", &texts.join("\n"));
    let expected = site.json_lines(
        "classify --dictionary d.egam --model tiny-model --threshold 0.9 --input traffic.txt",
    );
    let replica = site.replica(&[]);
    for settings in [IN_PROCESS.to_owned(), remote(&[&replica.url("gRPC")])] {
        let router = site.router(&settings);
        assert!(router.is_serving());
        let response = router.send(ClassifyRequest { probabilities: true, ..batch(&texts) });
        let response = response.unwrap();
        assert_eq!(response.labels, ["POSITIVE", "NEGATIVE"]);
        assert_eq!(response.predictions.len(), texts.len());
        for (got, expected) in response.predictions.iter().zip(&expected) {
            assert_eq!(got.label, expected["label"]);
            assert_eq!(got.route().name(), expected["route"]);
            for (label, &probability) in response.labels.iter().zip(&got.probabilities) {
                let expected = expected["probabilities"][label].as_f64().unwrap();
                assert!((f64::from(probability) - expected).abs() < 1e-4, "{got:?}");
            }
            assert_eq!(got.confidence, got.probabilities[0].max(got.probabilities[1]));
        }

        for route in ["dictionary", "fallback"] {
            let by_route = || response.predictions.iter().filter(|p| p.route().name() == route);
            assert!(by_route().count() > 100);
            for label in MODEL_LABELS {
                let count = by_route().filter(|prediction| prediction.label == label).count();
                let series = format!("texts_total route={route} label={label}");
                assert_eq!(router.metric(&series), count as f64);
            }
            let low = by_route().filter(|prediction| prediction.confidence <= 0.96).count();
            let series = format!("confidence_bucket route={route} le=0.96");
            assert_eq!(router.metric(&series), low as f64);
        }
        assert_eq!(router.metric("request_seconds_count route=fallback"), 1.0);
        assert_eq!(router.metric("batch_texts_sum"), 512.0);
        assert_eq!(router.metric("threshold"), 0.9);
    }
}

#[test]
fn the_unsure_part_of_a_batch_is_one_call_without_repeats() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&remote(&[&fake.url]));
    let answers = router.classify(&[UNSURE, SURE, "fine twist", "bad", UNSURE, ""]);
    let labels: Vec<&str> = answers.iter().map(|answer| &answer.label[..3]).collect();
    assert_eq!(labels, ["POS", "POS", "NEG", "NEG", "POS", "POS"]);
    let [(texts, _)] = fake.calls(false).try_into().unwrap();
    assert_eq!(texts, [UNSURE, "fine twist", ""]);

    assert!(router.classify(&[""; 0]).is_empty());
    router.classify(&[SURE]);
    assert_eq!(fake.calls(false).len(), 1);
}

#[test]
fn a_class_has_its_own_threshold_and_a_request_can_only_raise_it() {
    let site = Site::new();
    let router = site.router(&format!("{IN_PROCESS}class_thresholds: {{ negative: 0.99 }}"));
    let with = |min_threshold| {
        router.send(ClassifyRequest { min_threshold, ..batch(&["great", "good", "bad"]) })
    };
    let loose = with(0.1).unwrap();
    assert_eq!(routes(&loose.predictions), ["dictionary", "fallback", "fallback"]);
    assert_eq!(loose.threshold, 0.9);
    assert_eq!(router.metric("class_threshold label=NEGATIVE"), 0.99);

    let exactly = loose.predictions[0].confidence;
    assert_eq!(with(exactly.next_down()).unwrap().predictions[0].route(), Route::Dictionary);
    assert_eq!(with(exactly).unwrap().predictions[0].route(), Route::Fallback);
    for wrong in [1.5, -0.5, f32::NAN] {
        assert_eq!(with(wrong).unwrap_err().code(), Code::InvalidArgument);
    }
}

#[test]
fn one_router_serves_several_classifiers() {
    let site = Site::new();
    site.save_dictionary("spam.egam", ["h\"am\\", "spam"]);
    let spam = "classifiers:\n  spam: { dictionary: spam.egam, threshold: 0 }";
    let router = site.router(&format!("{IN_PROCESS}{spam}"));
    let ask =
        |name: &str| router.send(ClassifyRequest { classifier: name.into(), ..batch(&["bad"]) });
    assert_eq!(ask("").unwrap().predictions[0].label, "NEGATIVE");
    assert_eq!(ask("spam").unwrap().predictions[0].label, "spam");
    assert_ne!(ask("spam").unwrap().version, ask("default").unwrap().version);
    assert_eq!(router.metric("texts_total classifier=spam"), 2.0);
    assert_eq!(router.metric(r#"texts_total label=h\"am\\"#), 0.0);

    let unknown = ask("eggs").unwrap_err();
    assert_eq!(unknown.code(), Code::NotFound);
    assert_mentions(unknown.message(), &["default, spam"]);
    let reply = router.post("/models/spam/predict").body(r#"{"inputs": "bad"}"#).send().unwrap();
    assert_eq!(reply.json::<serde_json::Value>().unwrap()[0]["label"], "spam");
}

#[test]
fn any_router_counts_feedback_by_route_and_bucket() {
    let (site, fake) = (Site::new(), Fake::start());
    let answers = site.router(&remote(&[&fake.url])).classify(&[SURE, "fine twist"]);
    let other = site.router(ALONE);
    let feedback = |outcomes: &[(u64, &str)]| {
        let outcome = |&(receipt, label): &(u64, &str)| Outcome {
            receipt,
            label: label.into(),
            ..Outcome::default()
        };
        let outcomes = outcomes.iter().map(outcome).collect();
        let request = FeedbackRequest { outcomes, classifier: String::new() };
        RUNTIME.block_on(other.client().feedback(request)).map(|reply| reply.get_ref().correct)
    };
    let [sure, unsure] = [answers[0].receipt, answers[1].receipt];
    assert_eq!(feedback(&[(sure, "positive"), (sure, "1"), (unsure, "NEGATIVE")]).unwrap(), 2);
    for (wrong, cause) in [((sure + 1, "positive"), "receipt"), ((sure, "neutral"), "label")] {
        let refusal = feedback(&[(sure, "positive"), wrong]).unwrap_err();
        assert_mentions(refusal.message(), &["index 1", cause]);
    }
    assert_eq!(other.metric("feedback_total"), 3.0);
    assert_eq!(other.metric("feedback_total route=dictionary bucket=0.99 correct=true"), 1.0);
    assert_eq!(other.metric("feedback_total route=dictionary bucket=0.99 correct=false"), 1.0);
    assert_eq!(other.metric("feedback_total route=fallback bucket=0.625 correct=true"), 1.0);
}

const TRACE_ID: &str = "0123456789abcdef0123456789abcdef";

fn traceparent() -> String {
    format!("00-{TRACE_ID}-0123456789abcdef-01")
}

#[test]
fn trace_context_reaches_the_fallback_from_grpc_and_http() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&remote(&[&fake.url]));
    let mut request = batch(&[UNSURE]).into_request();
    request.metadata_mut().insert("traceparent", traceparent().parse().unwrap());
    request.metadata_mut().insert("tracestate", "vendor=1".parse().unwrap());
    router.send(request).unwrap();
    let post = router.post("/predict").header("traceparent", traceparent());
    post.header("tracestate", "vendor=1").body(r#"{"inputs": "fine"}"#).send().unwrap();

    assert_eq!(fake.calls(false).len(), 2);
    for (_, headers) in fake.calls(false) {
        assert_eq!(headers.get("traceparent").unwrap(), &traceparent());
        assert_eq!(headers.get("tracestate").unwrap(), "vendor=1");
    }
}

#[test]
fn json_logs_carry_the_trace_and_never_a_text() {
    let site = Site::new();
    let (json, verbose) = (["--log-format", "json"], "emb_gam=trace,bert_fallback=trace");
    let replica =
        Process::ready(site.replica_command("127.0.0.1:0").args(json).env("RUST_LOG", verbose));
    site.configure(&remote(&[&replica.url("gRPC")]));
    let router = Router::ready(site.with_config("serve").args(json).env("RUST_LOG", verbose));

    let texts = ["fine secret", "great secret"];
    let mut request = ClassifyRequest { explain: true, ..batch(&texts) }.into_request();
    request.metadata_mut().insert("traceparent", traceparent().parse().unwrap());
    router.send(request).unwrap();
    router.send(batch(&["secret".repeat(20_000)])).unwrap_err();
    router.post("/predict").body(r#"{"truncate": "secret"}"#).send().unwrap();

    for log in [replica.log(), router.process.log()] {
        let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
        let lines: Vec<_> = log.lines().map(parse).collect();
        assert!(lines.iter().any(|line| line["trace_id"] == TRACE_ID), "{log}");
        assert!(!log.contains("secret"), "{log}");
    }
    assert!(!router.get("/metrics").text().unwrap().contains("secret"));
}
