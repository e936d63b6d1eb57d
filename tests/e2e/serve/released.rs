//! What users stored with earlier releases.

use std::process::Command;

use emb_gam_core::frame::Frame;
use emb_gam_proto::v1::{FeedbackRequest, Outcome};
use serde_json::Value;

use super::harness::*;
use crate::fuzz::fuzz_one_in;
use crate::support::{copy_folder, fixtures};

fn stored(folder: &str) -> Site {
    let site = Site::new();
    copy_folder(&fixtures().join(folder), &site.path(""));
    site
}

/// The YAML's model is beside the fixture, and not beside its copy.
fn relocated(yaml: &str) -> String {
    yaml.replace("..", fixtures().to_str().unwrap())
}

fn give_feedback(router: &Router, outcomes: impl IntoIterator<Item = (u64, String)>) {
    let outcomes = outcomes.into_iter().map(|(receipt, label)| Outcome {
        receipt,
        label,
        ..Outcome::default()
    });
    let feedback = FeedbackRequest { outcomes: outcomes.collect(), ..Default::default() };
    RUNTIME.block_on(router.client().feedback(feedback)).unwrap();
}

#[test]
fn the_first_releases_configuration_and_capture_still_work() {
    let site = stored("879886e");
    let captured = site.read("capture/default.labelled.jsonl");
    let router = site.serve();
    let described = router.describe();
    assert_eq!((&*described.version, described.threshold), ("10db550b-95b1c2e8", 0.522));
    let answers = router.classify(&["a wonderful film", "awful and dull", "a meal"]);
    assert_eq!(routes(&answers), ["dictionary", "dictionary", "fallback"]);
    assert!((answers[0].confidence - 0.9022).abs() < 1e-4);

    router.reaches("certified classifier=default", 0.0);
    assert!(site.read("capture/default.labelled.jsonl").starts_with(&captured));
    give_feedback(&router, [(0x31f7_095c_0000_0145, "POSITIVE".into())]);
    assert_eq!(router.metric("feedback_total route=fallback correct=true"), 1.0);
}

/// Two runs of `learn` wrote it: multi-label dictionaries (format 2), certificates and a history.
#[test]
fn a_learned_folder_stays_certified_and_rolls_back() {
    let site = stored("learned");
    site.configure(&relocated(&site.read("router.yaml")));
    let router = site.serve();
    assert!(router.describe().version.contains("883ecc3c") && router.metric("certified") == 1.0);
    let answer = router.classify(&["good film"]).remove(0);
    assert_eq!(answer.labels, ["threat", "spam"]);
    assert!((answer.confidence - 0.9705).abs() < 1e-4, "{}", answer.confidence);

    site.run("rollback --config router.yaml");
    eventually("the earlier cascade", || router.describe().version.contains("da62347d"));
    assert_eq!(router.metric("certified"), 1.0);
}

/// What `make.sh` there had the release write, with the encoder where the Hub's cache would have it.
fn second_release() -> Site {
    let (site, commit) = (stored("d166534"), format!("{:040}", 1));
    site.write("network.yaml", &(relocated(&site.read("network.yaml")) + ANY_PORTS));
    let model = site.path("hub/models--example--encoder");
    copy_folder(&fixtures().join("checkpoints/mpnet"), &model.join("snapshots").join(&commit));
    std::fs::create_dir(model.join("refs")).unwrap();
    std::fs::write(model.join("refs/main"), commit).unwrap();
    site
}

fn offline(site: &Site, line: &str) -> Command {
    let mut command = site.command(line);
    command.env("HF_HUB_CACHE", site.path("hub")).env("HF_HUB_OFFLINE", "1");
    command
}

fn rows(site: &Site, file: &str) -> Vec<Value> {
    site.read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn both_kinds_of_student_stay_certified_and_give_the_second_releases_answers() {
    let site = second_release();
    for name in ["network", "encoder"] {
        let line = format!("classify --config {name}.yaml --input texts.txt --output now.jsonl");
        assert!(offline(&site, &line).status().unwrap().success());
        let (now, then) = (rows(&site, "now.jsonl"), rows(&site, &format!("{name}.answers.jsonl")));
        assert!(now.len() == then.len() && then.iter().any(|row| row["route"] == "student"));
        for (now, then) in now.iter().zip(&then) {
            assert_eq!([&now["label"], &now["route"]], [&then["label"], &then["route"]]);
            let [now, then] = [now, then].map(|row| row["confidence"].as_f64().unwrap());
            assert!((now - then).abs() < 1e-3, "{name}: {now} was {then}");
        }
    }
}

#[test]
fn the_second_releases_receipts_count_and_its_history_brings_a_student_back() {
    let site = second_release();
    let router = Router::ready(&mut site.command("serve --config network.yaml"));
    assert_eq!(router.metric("certified"), 1.0);
    let (given, answers) = (rows(&site, "receipts.json"), rows(&site, "network.answers.jsonl"));
    let receipts = given[0]["outputs"][0]["data"].as_array().unwrap().iter();
    let labels = answers.iter().map(|row| row["label"].as_str().unwrap().to_owned());
    give_feedback(&router, receipts.map(|receipt| receipt.as_u64().unwrap()).zip(labels));
    assert_eq!(router.metric("feedback_total route=dictionary correct=true"), 34.0);
    assert_eq!(router.metric("feedback_total route=student correct=true"), 6.0);

    site.run("rollback --config network.yaml");
    eventually("the earlier cascade", || router.describe().version.contains("d57978e8-55d2baa7"));
    assert_eq!(router.metric("certified"), 1.0);
}

#[test]
fn the_second_releases_job_resumes_and_its_cached_answers_are_not_asked_for_again() {
    let site = second_release();
    let job = "classify --config network.yaml --threshold 0.99 --input texts.txt --output";
    assert_eq!(site.json_lines(&format!("{job} job.jsonl --resume"))[0]["resumed"], 40);
    site.run(&format!("{job} fresh.jsonl"));
    let [resumed, fresh] = ["job.jsonl", "fresh.jsonl"].map(|file| {
        Vec::from_iter(
            rows(&site, file).iter().map(|row| format!("{} {}", row["label"], row["route"])),
        )
    });
    assert!(resumed == fresh && resumed.iter().any(|row| row.contains("fallback")), "{resumed:?}");

    site.configure(&relocated("fallback: { model: ../checkpoints/electra, precision: fp32 }\n"));
    let learn = "learn --data traffic.txt --config router.yaml --no-student --max-disagreement 0.2 \
                 --max-calls 1 --cache-dir";
    site.assert_refuses(&format!("{learn} empty"), &["--max-calls"]);
    site.run(&format!("{learn} cache"));
}

/// Whether the command succeeds. It must not panic.
fn takes(site: &Site, line: &str) -> bool {
    let output = offline(site, line).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        matches!(output.status.code(), Some(0 | 1)) && !stderr.contains("panicked"),
        "{stderr}"
    );
    output.status.success()
}

/// A rollback reads all three, and edits the YAML.
#[test]
fn fuzzed_settings_histories_and_certificates_roll_back_or_change_nothing() {
    for file in ["network.yaml", "network.history.json", "network-d57978e8.egam.cert.json"] {
        fuzz_one_in(4, second_release().read(file).as_bytes(), |bytes| {
            let site = second_release();
            std::fs::write(site.path(file), bytes).unwrap();
            let yaml = || std::fs::read(site.path("network.yaml")).unwrap();
            let (before, is_done) = (yaml(), takes(&site, "rollback --config network.yaml"));
            assert_eq!(yaml() != before, is_done);
            assert!(!is_done || site.read("network.yaml").contains("network-d57978e8.egam"));
            is_done
        });
    }
}

#[test]
fn a_fuzzed_encoder_student_explains_or_is_refused() {
    let (site, frame) = (second_release(), Frame { magic: b"EMB-ENC\n", format: 1 });
    let student = "student: { file: fuzzed, threshold: 0 }\n";
    site.configure(&format!(
        "dictionary: encoder-83c3ac1e.egam\nthreshold: 1\non_unsure: abstain\n{student}"
    ));
    let body = frame.unwrap(&std::fs::read(site.path("encoder-8ac6ca90.student")).unwrap());
    fuzz_one_in(4, &body.unwrap(), |body| {
        std::fs::write(site.path("fuzzed"), frame.wrap(body)).unwrap();
        takes(&site, "classify --config router.yaml --explain never-bad")
    });
}
