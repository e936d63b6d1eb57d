//! `GET /status` and `emb-gam status`, beside what is counted outside the router.

use serde_json::{Value, json};
use tonic::Code;

use super::harness::*;

const QUICK_AUDITS: &str = "audit: { share: 0.5, max_per_second: 100000 }\n";

fn said(site: &Site, router: &Router) -> String {
    let printed = site.run(&format!("status --addr {}", router.process.address("HTTP"))).0;
    Vec::from_iter(printed.split_whitespace()).join(" ")
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn its_figures_are_those_that_callers_and_the_teacher_count() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&format!("{QUICK_AUDITS}{}", remote(&[&fake.url])));
    assert_mentions(&said(&site, &router), &["has had no texts", "Nothing is promised"]);

    let texts = sentences(4000, &[("bad", 0.3), ("twist", 0.1)], 1);
    let answers = Vec::from_iter(texts.chunks(100).flat_map(|some| router.classify(some)));
    let cheap = routes(&answers).into_iter().filter(|&route| route == "dictionary").count() as f64;
    let lost = texts.iter().zip(&answers);
    let lost = lost.filter(|(text, it)| (it.label == "NEGATIVE") != Fake::is_negative(text));
    let lost = lost.count() as f64 / 4000.0;
    eventually("the audits are counted", || {
        let calls = [false, true].into_iter().flat_map(|background| fake.calls(background));
        let calls: usize = calls.map(|(texts, _)| texts.len()).sum();
        let status = router.status();
        status["savings"]["calls_saved"] == 4000 - calls
            && number(&status["promise"]["audits"]) > 0.35 * cheap
    });
    let status = router.status();
    assert_eq!((&status["texts"], &status["coverage"]), (&json!(4000), &json!(cheap / 4000.0)));
    assert!((number(&status["promise"]["disagreement"]["share"]) - lost).abs() < 0.04, "{lost}");
    let curve = status["curve"].as_array().unwrap();
    let now = curve.iter().rfind(|point| number(&point["threshold"]) > 0.899).unwrap();
    assert!((number(&now["coverage"]) - cheap / 4000.0).abs() < 1e-9);
    assert!((number(&now["disagreement"]) - lost).abs() < 0.04, "{now} against {lost}");
    assert!(!router.get("/status").text().unwrap().contains("film"));

    fake.fail_with(Some(Code::Internal));
    router.send(batch(&[UNSURE])).unwrap_err();
    site.write("router.yaml", "threshold: high");
    router.reaches("reload_ok", 0.0);
    assert_mentions(&said(&site, &router), &["It has failed 1 request,", "earlier settings"]);
}

#[test]
fn it_follows_the_learner_and_names_the_class_whose_bound_breaks() {
    let (site, fake) = (Site::new(), Fake::start());
    let fallback = format!("fallback: {{ endpoints: [{:?}] }}\n", fake.url);
    let router = site.router(&format!("keep_learning: true\n{fallback}"));
    router.process.logs("it learns next");
    assert_mentions(&said(&site, &router), &["sampled 0 of the 456 texts", "no cheap tiers yet"]);
    drop(router);

    let usual = |count, seed| sentences(count, &[("bad", 0.5), ("dull", 0.4)], seed);
    site.write("traffic.txt", &usual(2000, 1).join("\n"));
    site.configure(&format!("{QUICK_AUDITS}{fallback}"));
    site.run("learn --config router.yaml --cache-dir cache --embedder tiny-model --no-student --data traffic.txt");
    let (router, mut seeds) = (site.serve(), 2..);
    let mut serve_until = |part: &str| {
        eventually(part, || {
            router.classify(&usual(200, seeds.next().unwrap()));
            said(&site, &router).contains(part)
        })
    };
    serve_until("which confirms it");
    assert_mentions(&said(&site, &router), &["ago, an operator published a dictionary to cover"]);
    fake.change_to(|text| text.contains("bad") || text.contains("dull"));
    serve_until("Audits have shown it to be broken");
    let status = router.status();
    assert_eq!([&status["level"], &status["promise"]["state"]], ["alarm", "broken"]);
    let class = |label| {
        let mut classes = status["promise"]["classes"].as_array().unwrap().iter();
        number(&classes.find(|class| class["label"] == label).unwrap()["missed"]["share"])
    };
    assert!(class("NEGATIVE") > 0.0 && class("POSITIVE") == 0.0);
}

#[test]
fn it_counts_an_llms_money_and_is_guarded_as_the_metrics_are() {
    let (site, llm) = (Site::new(), Llm::start());
    site.write("tokens", "secret");
    let tiers = "dictionary: d.egam\nthreshold: 0.9\naudit: { share: 0 }\ntoken_file: tokens\n";
    let prices = "    prices: { input: 2, output: 10 }\n";
    let router = site.router(&format!("{tiers}{}{prices}", llm.settings()));
    let texts = json!({"inputs": [[SURE], [SURE], [SURE], [UNSURE]]});
    assert_eq!(
        router.post("/predict").bearer_auth("secret").json(&texts).send().unwrap().status(),
        200
    );

    let command = format!("status --addr {}", router.process.address("HTTP"));
    site.assert_refuses(&command, &["--token-file"]);
    let status = site.json_lines(&format!("{command} --token-file tokens")).remove(0);
    let savings = &status["classifiers"]["default"]["savings"];
    assert!((number(&savings["money_spent"]) - 220e-6).abs() < 1e-9, "{savings}");
    assert!((number(&savings["money_saved"]) - 660e-6).abs() < 1e-9, "{savings}");
    site.assert_refuses(&format!("{command} --token-file tokens --classifier x"), &["default"]);
    let grpc = router.process.address("gRPC");
    site.assert_refuses(&format!("status --addr {grpc}"), &["its HTTP port"]);
}
