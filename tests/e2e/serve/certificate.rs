//! What `require_certificate` refuses, and what a router says without it.

use super::harness::*;

const TUNE: &str = "tune --model tiny-model --data traffic.txt --config router.yaml \
                    --max-disagreement 0.2 --dictionary";
const CHECK: &str = "check --config router.yaml";

/// Returns the settings too, without `listen`.
fn certified() -> (Site, String) {
    let site = Site::new();
    site.write("traffic.txt", &traffic().join("\n"));
    site.configure(&format!("require_certificate: true\n{IN_PROCESS}"));
    site.assert_refuses(CHECK, &["no certificate", "emb-gam learn"]);
    site.run(&format!("{TUNE} d.egam"));
    let settings = site.read("router.yaml").replace(ANY_PORTS, "");
    (site, settings)
}

fn with_threshold(settings: &str, threshold: &str) -> String {
    let old = settings.lines().find(|line| line.starts_with("threshold")).unwrap();
    settings.replace(old, &format!("threshold: {threshold}"))
}

#[test]
fn every_mismatch_is_refused_by_check_and_at_the_start() {
    let (site, settings) = certified();
    assert_mentions(&site.run(CHECK).0, &["certified for at most 20% disagreement"]);
    site.save_dictionary("other.egam", ["NEGATIVE", "POSITIVE"]);
    std::fs::copy(site.path("d.egam.cert.json"), site.path("other.egam.cert.json")).unwrap();
    for (changed, why) in [
        (with_threshold(&settings, "0.1"), "can be 0.1"),
        (format!("class_thresholds: {{ positive: 0.1 }}\n{settings}"), "\"POSITIVE\" can be 0.1"),
        (settings.replace("d.egam", "other.egam"), "the dictionary is"),
        (format!("{settings}  precision: fp32\n"), "precision differ"),
    ] {
        site.configure(&changed);
        site.assert_refuses(CHECK, &["require_certificate", why]);
        site.assert_refuses("serve --config router.yaml", &[why]);
        site.assert_refuses("classify --config router.yaml film", &[why]);
    }
    site.configure(&with_threshold(&settings, "1"));
    site.run(CHECK);
    site.assert_refuses("serve --config router.yaml --precision fp32", &["precision differ"]);
}

#[test]
fn a_refit_over_the_live_file_is_not_served_until_it_is_certified() {
    let (site, _) = certified();
    let router = site.serve();
    let before = router.describe().version;
    let certified = std::fs::read(site.path("d.egam")).unwrap();
    let (_, stderr) = site.run("edit --dictionary d.egam --out d.egam --set great=negative:9");
    assert_mentions(&stderr, &["replaces a certified dictionary"]);
    let kept = stderr.split_once("kept as ").unwrap().1.split(';').next().unwrap();
    assert_eq!(std::fs::read(site.path(kept)).unwrap(), certified);
    router.reaches("reloads_total outcome=rejected", 1.0);
    assert_eq!((router.describe().version, router.metric("certified")), (before, 1.0));

    // Another file takes over together with its threshold.
    std::fs::copy(site.path("d.egam"), site.path("new.egam")).unwrap();
    site.save_dictionary("d.egam", ["POSITIVE", "NEGATIVE"]);
    let tuned = site.json_lines(&format!("{TUNE} new.egam")).remove(0);
    eventually("it serves", || {
        router.describe().dictionary_version == tuned["tiers"][0]["version"]
    });
    assert_eq!(router.describe().threshold, tuned["threshold"].as_f64().unwrap() as f32);
}

#[test]
fn without_the_key_a_mismatch_is_served_with_one_warning() {
    let (site, settings) = certified();
    let settings = settings.replace("require_certificate: true\n", "");
    let router = site.router(&settings);
    assert_eq!(router.metric("certified"), 1.0);
    site.configure(&with_threshold(&settings, "0.1"));
    router.reaches("certified", 0.0);
    router.process.signal("HUP");
    router.reaches("reloads_total outcome=applied", 2.0);
    assert_eq!(router.process.log().matches("not certified").count(), 1);
    assert_eq!(routes(&router.classify(&[UNSURE])), ["dictionary"]);
}

#[test]
fn tune_says_when_its_precision_is_not_the_files() {
    let (site, _) = certified();
    assert!(!site.run(&format!("{TUNE} d.egam")).1.contains("another model"));
    let (_, stderr) = site.run(&format!("{TUNE} d.egam --precision fp32"));
    assert_mentions(&stderr, &["another model or precision"]);
}

#[test]
fn the_live_budget_cannot_go_below_the_certificate() {
    let (site, settings) = certified();
    let live = "max_disagreement: 0.9\naudit: { share: 1, max_per_second: 100000 }\n";
    let router = site.router(&format!("{live}{settings}"));
    let certified = router.describe().threshold;
    assert!(certified > 0.5);
    router.classify(&traffic());
    let answered = router.metric("texts_total route=dictionary");
    router.reaches("audits_total", answered);
    assert_eq!((router.describe().threshold, router.metric("certified")), (certified, 1.0));
}

#[test]
fn a_replica_with_another_model_gets_no_calls() {
    let (site, settings) = certified();
    let (mut right, wrong) = (site.replica(&[]), Fake::start());
    let fp32 = site.replica(&["--precision", "fp32"]);
    let calling =
        |urls: &[&str]| settings.replace("model: tiny-model", &format!("endpoints: {urls:?}"));
    site.configure(&calling(&[&fp32.url("gRPC")]));
    site.assert_refuses("serve --config router.yaml", &["precision differ"]);

    let router = site.router(&calling(&[&right.url("gRPC"), &wrong.url, &fp32.url("gRPC")]));
    router.reaches("fallback_replicas state=wrong_model", 2.0);
    (0..20).for_each(|_| assert_eq!(routes(&router.classify(&["zzqx"])), ["fallback"]));
    right.signal("KILL");
    right.exit_status();
    assert_eq!(router.send(batch(&["zzqx"])).unwrap_err().code(), tonic::Code::Unavailable);
    assert!(wrong.calls(false).is_empty() && wrong.calls(true).is_empty());
}

/// Certificates hold it, so a release that changes it must bring a way to carry them over.
#[test]
fn a_models_fingerprint_is_the_released_one() {
    let (site, _) = certified();
    assert_mentions(
        &site.read("d.egam.cert.json"),
        &["\"fingerprint\": \"b56aec253b6302b383a26f8d\""],
    );
}
