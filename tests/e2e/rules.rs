//! `emb-gam rules`, from saliency files and from real models.

use std::path::Path;
use std::process::Output;

use emb_gam_core::{Dictionary, Readers};
use emb_gam_rules::RuleList;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{SST2_MODEL, emb_gam, tiny_model};

const PRAISE: [&str; 3] = ["great", "wonderful", "beautiful"];
const BLAME: [&str; 3] = ["awful", "dull", "stupid"];

/// `flags` are split at spaces; paths in them are relative to `folder`.
fn run(folder: &TempDir, flags: &str) -> Output {
    emb_gam().current_dir(folder).arg("rules").args(flags.split(' ')).output().unwrap()
}

fn printed(folder: &TempDir, flags: &str) -> String {
    let output = run(folder, &format!("--out rules.json {flags}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn report(folder: &TempDir, flags: &str) -> Value {
    serde_json::from_str(&printed(folder, &format!("--json {flags}"))).unwrap()
}

/// The saliency of a model that weighs a word of praise against a word of blame, in `saliency.jsonl`,
/// and in `dictionary.egam` a dictionary that knows only the praise, and is sure only of "great".
fn contested(labels: [&str; 2], blame: [&str; 3]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    let line = |n: usize| {
        let (class, strength) = (random.usize(..2), 1.0 + random.f32());
        let push = if class == 1 { strength } else { -strength };
        let row = json!({
            "split": if n < 400 { "train" } else { "test" },
            "words": [PRAISE[n % 3], "yet", blame[random.usize(..3)], n.to_string()],
            "importances": [push, 0.0, -push, 0.0],
            "prediction": labels[class],
        });
        format!("{row}\n")
    };
    std::fs::write(folder.path().join("saliency.jsonl"), (0..550).map(line).collect::<String>())
        .unwrap();
    let entries = [("great", [0.0, 5.0]), ("wonderful", [0.0, 1.0]), ("beautiful", [0.0, 1.0])];
    let dictionary = Dictionary::from_entries(["no", "yes"], [0.0, 0.0], entries).unwrap();
    dictionary.save(folder.path().join("dictionary.egam"), &Readers::ANYONE).unwrap();
    folder
}

#[test]
fn another_models_saliency_is_explained_beside_the_baseline() {
    let folder = contested(["no", "yes"], BLAME);
    let report = report(&folder, "--saliency saliency.jsonl");
    assert_eq!((&report["fidelity"], &report["texts"]["test"]), (&json!(1.0), &json!(150)));
    assert!(report["baseline"]["fidelity"].as_f64().unwrap() < 0.65);

    let saved = RuleList::load(&folder.path().join("rules.json")).unwrap();
    assert_eq!(report["rules"], saved.rules().len());
    assert_eq!(saved.source(), None);
    assert_eq!(saved.rules().iter().map(|rule| rule.support).sum::<usize>(), 400);

    let text = printed(&folder, "--saliency saliency.jsonl");
    for part in
        ["  1. if ", "else if ", "precision 100%", "presence-only baseline", "cannot replace it"]
    {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
}

#[test]
fn the_limits_on_a_list_hold() {
    let folder = contested(["no", "yes"], BLAME);
    let flags = "--saliency saliency.jsonl --max-rules 3 --max-alternatives 1 --skipgram-length 1";
    let report = report(&folder, flags);
    assert!(report["rules"].as_u64().unwrap() <= 3 && report["fidelity"].as_f64().unwrap() < 1.0);
    for any_of in
        report["list"].as_array().unwrap().iter().flat_map(|rule| rule["when"].as_array().unwrap())
    {
        assert_eq!(any_of.as_array().unwrap().len(), 1);
        assert!(!any_of[0]["skipgram"].as_str().unwrap().contains(' '));
    }
}

#[test]
fn the_forwarded_target_leaves_out_what_the_dictionary_answers() {
    let folder = contested(["no", "yes"], BLAME);
    let flags = "--saliency saliency.jsonl --dictionary dictionary.egam --target forwarded";
    let report = report(&folder, &format!("{flags} --threshold 0.9"));
    assert_eq!((&report["texts"]["train"], &report["texts"]["test"]), (&json!(266), &json!(100)));
    assert!(!report["list"].to_string().contains("great"));
}

#[test]
fn the_disagreement_target_finds_where_the_dictionary_is_wrong() {
    let folder = contested(["NO", "YES"], BLAME);
    let report = report(
        &folder,
        "--saliency saliency.jsonl --dictionary dictionary.egam --target disagreement",
    );
    assert_eq!(report["fidelity"], 1.0);
    let rule =
        report["list"].as_array().unwrap().iter().find(|rule| rule["label"] == "disagree").unwrap();
    for term in rule["when"][0].as_array().unwrap() {
        let is_praise = PRAISE.iter().any(|word| term["skipgram"].as_str().unwrap().contains(word));
        let opposes = term["levels"][0].as_str().unwrap().starts_with('-');
        assert_eq!(is_praise, opposes, "{term}");
    }
}

#[test]
fn words_and_labels_stay_text_in_the_page_and_the_terminal() {
    let folder =
        contested(["<i>no\u{1b}[2J", "yes"], ["<script>x()</script>", "\"><img>", "a\u{1b}[2J"]);
    let text = printed(&folder, "--saliency saliency.jsonl --report page.html");
    assert!(!text.contains('\u{1b}'), "{text}");
    let page = std::fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(page.contains("&lt;script&gt;x()") && page.contains("&lt;i&gt;no"));
    assert!(!page.contains("<script") && !page.contains("<img") && !page.contains("<i>"));
    assert!(page.contains(" matched\"") && page.matches("<polyline").count() == 2);
}

#[test]
fn mistakes_are_named_and_nothing_is_overwritten() {
    let folder = contested(["bad", "good"], BLAME);
    let before = std::fs::read(folder.path().join("saliency.jsonl")).unwrap();
    for (flags, cause) in [
        ("--out ./saliency.jsonl", "would overwrite"),
        ("--out r --report ./r", "--out and --report both name"),
        ("--out missing/r", "cannot write in missing"),
        ("--out r --save-tables saliency.jsonl", "cannot be a folder"),
        ("--out r --skipgram-length 0", "--skipgram-length must be from 1 to 6"),
        ("--out r --confidence NaN", "--confidence must be"),
        ("--out r --model m", "cannot be used with"),
        ("--out r --target forwarded", "--dictionary"),
        ("--out r --dictionary dictionary.egam", "only used with --target"),
        (
            "--out r --dictionary dictionary.egam --target disagreement",
            "not among the dictionary's",
        ),
        (
            "--out r --dictionary dictionary.egam --target forwarded --threshold 0",
            "forwards 0 of the 400",
        ),
    ] {
        let output = run(&folder, &format!("--saliency saliency.jsonl {flags}"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{flags}: {message}");
    }
    assert_eq!(std::fs::read(folder.path().join("saliency.jsonl")).unwrap(), before);
    assert!(!folder.path().join("r").exists());
}

fn write_reviews(path: &Path, nouns: &[&str]) {
    let words = || PRAISE.iter().chain(&BLAME);
    let reviews =
        nouns.iter().flat_map(|noun| words().map(move |word| format!("The {noun} is {word}.\n")));
    std::fs::write(path, reviews.collect::<String>()).unwrap();
}

#[test]
fn the_real_model_is_explained_by_its_adjectives_and_saved_saliency_gives_the_same_list() {
    let folder = TempDir::new().unwrap();
    write_reviews(
        &folder.path().join("train.txt"),
        &["film", "plot", "music", "cast", "ending", "story"],
    );
    write_reviews(&folder.path().join("validation.txt"), &["dialogue"]);
    write_reviews(&folder.path().join("test.txt"), &["acting", "sequel"]);
    let files =
        "--train train.txt --validation validation.txt --test test.txt --save-saliency saved.jsonl";
    let from_model = report(&folder, &format!("--model {SST2_MODEL} {files}"));
    assert_eq!(from_model["fidelity"], 1.0);
    assert_eq!(from_model["texts"]["validation"], 6);
    for rule in RuleList::load(&folder.path().join("rules.json")).unwrap().rules() {
        let words = if rule.label == "POSITIVE" { PRAISE } else { BLAME };
        let is_named = |word| rule.when.iter().flatten().any(|term| term.skipgram == word);
        assert!(rule.when.is_empty() || words.into_iter().any(is_named), "{rule:?}");
    }
    assert_eq!(report(&folder, "--saliency saved.jsonl"), from_model);
}

#[test]
fn gradient_and_pooling_reach_the_importances_and_are_recorded() {
    let folder = TempDir::new().unwrap();
    tiny_model(folder.path(), &["a", "b", "c"]);
    write_reviews(&folder.path().join("train.txt"), &["film", "plot"]);
    let importances = |gradient: &str, pooling: &str| -> Vec<f64> {
        let flags = "--model tiny-model --train train.txt --out r --save-saliency saved.jsonl";
        // The saliency is saved even if a random model gives one answer, and so no rules.
        run(&folder, &format!("{flags} --gradient {gradient} --pooling {pooling}"));
        let saved = std::fs::read_to_string(folder.path().join("saved.jsonl")).unwrap();
        let lines: Vec<Value> =
            saved.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let source = json!({ "model": "tiny-model", "gradient": gradient, "pooling": pooling, "word_splitting": "folded-clitics-2" });
        assert_eq!(lines[0]["source"], source);
        assert_eq!(lines[2]["words"], json!(["the", "film", "is", "wonderful", "."]));
        serde_json::from_value(lines[2]["importances"].clone()).unwrap()
    };
    let dot = importances("relevance", "dot");
    assert_ne!(dot, importances("plain", "dot"));
    assert_ne!(dot, importances("relevance", "sum"));
    assert!(importances("relevance", "l2").iter().all(|&length| length > 0.0));
}
