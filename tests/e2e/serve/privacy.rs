//! What a few texts hold stays out of what is learned from them, and files keep their readers.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::harness::*;

const LEARN: &str = "learn --data log.jsonl --logged-labels --config router.yaml --cache-dir cache \
                     --embedder tiny-model --report report.html";
/// Starts every card number.
const CARD: &str = "41110000";

/// A card is in one text, in two, or in one that is sent many times. Some labels are wrong, so
/// that the report has mistakes to show.
fn site_with_cards() -> Site {
    let site = Site::new();
    let mut rows = String::new();
    for (at, text) in sentences(1500, &[("bad", 0.5)], 1).into_iter().enumerate() {
        let label =
            if Fake::is_negative(&text) != (at % 90 == 0) { "negative" } else { "positive" };
        let card = if at < 700 { at / 2 * 2 } else { at };
        let copies = if at % 100 == 1 { 6 } else { 1 };
        for ending in ["", " ", "!", ".", "?", ""].into_iter().take(copies) {
            let text = format!("{text} card {CARD}{card:08}{ending}");
            rows += &format!("{}\n", json!({"label": label, "text": text}));
        }
    }
    site.write("log.jsonl", &rows);
    site
}

fn dictionary_name(site: &Site) -> String {
    let settings = site.read("router.yaml");
    settings.lines().find_map(|line| line.strip_prefix("dictionary: ")).unwrap().to_owned()
}

fn stored_words(site: &Site, name: &str) -> BTreeSet<String> {
    let dictionary = emb_gam_core::Dictionary::load(site.path(name)).unwrap();
    dictionary.entries().map(|entry| entry.ngram).collect()
}

#[test]
fn no_method_stores_a_card_number() {
    let site = site_with_cards();
    let fit = "fit --train log.jsonl --out new.egam --cache-dir cache";
    for method in ["served", "paper", "tf-idf", "bag-of-ngrams"] {
        let embedder = if method.contains('-') { "" } else { " --embedder tiny-model" };
        site.run(&format!("{fit} --method {method}{embedder}"));
        let stored = stored_words(&site, "new.egam");
        assert!(
            stored.contains("card") && !stored.iter().any(|one| one.contains(CARD)),
            "{method}"
        );
    }
    site.run(&format!("{fit} --method tf-idf --min-count 1"));
    assert!(stored_words(&site, "new.egam").iter().any(|one| one.contains(CARD)));
}

#[test]
fn learning_stores_and_reports_no_card_number() {
    let site = site_with_cards();
    site.run(LEARN);
    let report = site.read("report.html");
    assert!(report.contains("****************") && !report.contains(CARD));
    let stored = stored_words(&site, &dictionary_name(&site));
    assert!(stored.contains("card") && !stored.iter().any(|one| one.contains(CARD)));
}

fn chmod(site: &Site, name: &str, mode: u32) {
    std::fs::set_permissions(site.path(name), PermissionsExt::from_mode(mode)).unwrap();
}

fn mode(site: &Site, name: &str) -> u32 {
    site.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn what_is_made_from_a_private_file_is_private_and_a_chmod_stays() {
    let site = site_with_cards();
    let commands = [
        ("fit --train log.jsonl --embedder tiny-model --cache-dir cache --out", "new.egam"),
        ("edit --dictionary new.egam --remove card --out", "edited.egam"),
        ("inspect --dictionary new.egam --csv", "entries.csv"),
        ("eval --dictionary new.egam --data log.jsonl --report", "report.html"),
        ("classify --dictionary new.egam --input log.jsonl --keep text --output", "answers.csv"),
        (
            "rules --model tiny-model --train log.jsonl --min-leaf 2 --confidence 0.25 --out",
            "rules.json",
        ),
    ];
    chmod(&site, "log.jsonl", 0o600);
    for (command, file) in commands {
        site.run(&format!("{command} {file}"));
        assert_eq!(mode(&site, file), 0o600, "{file}");
    }
    chmod(&site, "log.jsonl", 0o644);
    for (command, file) in commands {
        chmod(&site, file, 0o640);
        site.run(&format!("{command} {file}"));
        assert_eq!(mode(&site, file), 0o640, "{file}");
    }
    let cache = site.path("cache").read_dir().unwrap().next().unwrap().unwrap();
    assert_eq!(mode(&site, cache.path().to_str().unwrap()), 0o600);
}
