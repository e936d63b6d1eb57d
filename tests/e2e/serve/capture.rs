//! The files that capture writes, and the commands that read them.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::harness::*;

fn rows(site: &Site, file: &str) -> Vec<Value> {
    let lines = std::fs::read_to_string(site.path(&format!("kept/default.{file}.jsonl"))).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn fit_gets_the_fallbacks_labels_and_tune_a_separate_sample() {
    let (site, fake) = (Site::new(), Fake::start());
    let capture = "audit: { share: 1, max_per_second: 10000 }\n\
                   capture: { directory: kept, sample_share: 0.5 }";
    let router = site.router(&format!("{}{capture}", remote(&[&fake.url])));
    let awkward = |text: &String| format!("{text} \"é\"\t\\\r\n");
    let texts: Vec<String> = traffic().iter().map(awkward).collect();
    router.classify(&texts);
    router.reaches("captured_texts_total outcome=written", 512.0);

    let (labelled, sample) = (rows(&site, "labelled"), rows(&site, "sample"));
    let text = |row: &Value| row["text"].as_str().unwrap().to_owned();
    let kept: HashSet<String> = labelled.iter().chain(&sample).map(text).collect();
    assert_eq!(kept, texts.into_iter().collect());
    assert!(sample.len().abs_diff(256) < 64, "{}", sample.len());
    for row in &labelled {
        assert_eq!(row["label"], if text(row).contains("bad") { "NEGATIVE" } else { "POSITIVE" });
        assert!(row["probabilities"][row["label"].as_str().unwrap()].as_f64().unwrap() > 0.95);
    }
    let file = site.path("kept/default.sample.jsonl").metadata().unwrap();
    assert_eq!(file.permissions().mode() & 0o077, 0);

    let common = "--model tiny-model --cache-dir cache";
    let fit = format!("fit --train kept/default.labelled.jsonl {common} --out d.egam");
    let fitted = site.json_lines(&fit).remove(0);
    assert_eq!(fitted["texts"], labelled.len());
    router.process.signal("HUP");
    eventually("the refit serves", || router.describe().dictionary_version == fitted["version"]);
    let tune = "tune --dictionary d.egam --model tiny-model --data kept/default.sample.jsonl";
    assert!(site.json_lines(&format!("{tune} --max-disagreement 0.1"))[0]["threshold"].is_number());
}

#[test]
fn a_full_file_keeps_the_latest_lines_and_starts_again_when_it_is_moved() {
    let site = Site::new();
    let capture = "capture: { directory: kept, sample_share: 1, max_bytes: 100 }";
    let router = site.router(&format!("{ALONE}{capture}"));
    // Each takes 24 bytes.
    router.classify(&[SURE; 10]);
    router.reaches("captured_texts_total outcome=dropped", 6.0);
    assert_eq!(rows(&site, "sample").len(), 4);
    router.classify(&["the latest"]);
    router.reaches("captured_texts_total outcome=written", 5.0);
    let texts: Vec<Value> = rows(&site, "sample").iter().map(|row| row["text"].clone()).collect();
    assert_eq!(texts, [SURE, SURE, "the latest"]);

    std::fs::rename(site.path("kept/default.sample.jsonl"), site.path("old.jsonl")).unwrap();
    router.classify(&[UNSURE]);
    router.reaches("captured_texts_total outcome=written", 6.0);
    assert_eq!(rows(&site, "sample"), [serde_json::json!({ "text": UNSURE })]);
}

#[test]
fn a_learner_beside_the_router_restores_the_budget_after_a_drift() {
    let (site, fake) = (Site::new(), Fake::start());
    fake.delay_calls(std::time::Duration::from_millis(50));
    let capture = "capture: { directory: kept, sample_share: 0.5 }\n";
    let router = site.router(&format!("{capture}{}", remote(&[&fake.url])));
    let learn = "learn --config router.yaml --from-capture --embedder tiny-model --cache-dir cache";
    site.assert_refuses(learn, &["at least 228 sampled texts", "has 0"]);
    // The shares of new texts that get a cheap answer, and a wrong one.
    let serve = |seed| {
        let texts = sentences(1500, &[("twist", 0.5)], seed);
        let answers = router.classify(&texts);
        let cheap = routes(&answers).into_iter().filter(|&route| route != "fallback");
        let wrong = texts
            .iter()
            .zip(&answers)
            .filter(|(text, one)| (one.label == "NEGATIVE") != Fake::is_negative(text));
        (cheap.count() as f64 / 1500.0, wrong.count() as f64 / 1500.0)
    };
    assert!(serve(1).1 > 0.2);

    let learner = Process::spawn(&mut site.command(&format!("{learn} --every 200ms")));
    router.reaches("certified", 1.0);
    drop(learner);
    assert!(rows(&site, "sample").is_empty());
    let (coverage, disagreement) = serve(2);
    assert!(coverage > 0.1 && disagreement <= 0.02, "{coverage} {disagreement}");

    // Each sample is used once, and a cascade that is no cheaper is not published.
    let attempt = || {
        eventually("the sample is written", || rows(&site, "sample").len() > 600);
        let sampled = rows(&site, "sample").len();
        let outcome = site.json_lines(&format!("{learn} --no-student")).remove(0);
        assert_eq!(
            (&outcome["certifying_texts"], &outcome["coverage"]),
            (&sampled.into(), &1.0.into())
        );
        (outcome["published"].clone(), site.read("router.yaml"))
    };
    let (_, yaml) = attempt();
    // On texts that the served cascade answers, no other can be cheaper.
    let texts = sentences(1500, &[("twist", 0.5)], 3);
    site.write("new.txt", &texts.join("\n"));
    let answers = site.json_lines("classify --config router.yaml --input new.txt");
    let easy = texts.iter().zip(&answers).filter(|(_, answer)| answer["route"] != "fallback");
    router.classify(&Vec::from_iter(easy.map(|(text, _)| text.clone())));
    assert_eq!(attempt(), (false.into(), yaml));
    site.assert_refuses(learn, &["has 0"]);
}

#[test]
fn without_capture_no_file_is_written() {
    let site = Site::new();
    site.configure(IN_PROCESS);
    let files = || std::fs::read_dir(site.path("")).unwrap().count();
    let before = files();
    let mut router = Router::ready(site.with_config("serve").current_dir(site.path("")));
    router.classify(&traffic());
    router.process.signal("TERM");
    assert!(router.process.exit_status().success());
    assert_eq!(files(), before);
}
