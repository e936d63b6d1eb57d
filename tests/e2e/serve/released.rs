//! What users stored with earlier releases.

use std::path::Path;

use super::harness::*;

#[test]
fn the_first_releases_configuration_and_capture_still_work() {
    let (site, from) =
        (Site::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/879886e"));
    std::fs::create_dir(site.path("capture")).unwrap();
    for file in [
        "router.yaml",
        "reviews.egam",
        "capture/default.labelled.jsonl",
        "capture/default.sample.jsonl",
    ] {
        std::fs::copy(from.join(file), site.path(file)).unwrap();
    }
    let router = site.serve();
    let described = router.describe();
    assert_eq!((&*described.version, described.threshold), ("10db550b-95b1c2e8", 0.522));
    let answers = router.classify(&["a wonderful film", "awful and dull", "a meal"]);
    assert_eq!(routes(&answers), ["dictionary", "dictionary", "fallback"]);
    assert!((answers[0].confidence - 0.9022).abs() < 1e-4);
    assert!(!router.get("/metrics").text().unwrap().contains("route=\"student\""));

    router.reaches("certified classifier=default", 0.0);
    let stored = std::fs::read_to_string(from.join("capture/default.labelled.jsonl")).unwrap();
    assert!(site.read("capture/default.labelled.jsonl").starts_with(&stored));
}

/// Two runs of `learn` wrote it: multi-label dictionaries (format 2), certificates and a history.
#[test]
fn a_learned_folder_stays_certified_and_rolls_back() {
    let (site, fixtures) =
        (Site::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    for file in fixtures.join("learned").read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), site.path(file.file_name().to_str().unwrap())).unwrap();
    }
    site.configure(&site.read("router.yaml").replace("..", fixtures.to_str().unwrap()));
    let router = site.serve();
    assert!(router.describe().version.contains("883ecc3c") && router.metric("certified") == 1.0);
    let answer = router.classify(&["good film"]).remove(0);
    assert_eq!(answer.labels, ["threat", "spam"]);
    assert!((answer.confidence - 0.9705).abs() < 1e-4, "{}", answer.confidence);

    site.run("rollback --config router.yaml");
    eventually("the earlier cascade", || router.describe().version.contains("da62347d"));
    assert_eq!(router.metric("certified"), 1.0);
}
