//! `classify --max-disagreement`, which learns from the table that it answers.

use std::collections::HashSet;

use serde_json::Value;

use super::harness::*;

const CLASSIFY: &str = "classify --config router.yaml --input table.txt --output out.jsonl \
                        --cache-dir cache --max-disagreement 0.02";

/// No student can follow it on the texts that are "reversed".
fn is_negative(text: &str) -> bool {
    text.contains("bad") || (text.contains("reversed") && text.len().is_multiple_of(2))
}

/// The last rows are copies.
fn table(rows: usize) -> (Site, Fake, Vec<String>) {
    let (site, fake) = (Site::new(), Fake::start());
    fake.change_to(is_negative);
    let mut texts = sentences(rows, &[("bad", 0.4), ("reversed", 0.15)], 1);
    texts.extend_from_within(..rows / 4);
    site.write("table.txt", &texts.join("\n"));
    site.configure(&format!("fallback:\n  endpoints: [{:?}]\n", fake.url));
    (site, fake, texts)
}

fn asked(fake: &Fake) -> Vec<String> {
    fake.calls(true).into_iter().flat_map(|call| call.0).collect()
}

fn answers(site: &Site) -> Vec<Value> {
    site.read("out.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn is_wrong((text, answer): &(&String, &Value)) -> bool {
    (answer["label"] == "NEGATIVE") != is_negative(text)
}

#[test]
fn few_rows_are_asked_about_once_each_and_the_rest_keep_the_budget() {
    let (site, fake, texts) = table(4000);
    let settings = site.read("router.yaml");
    let (_, said) = site.run(CLASSIFY);
    assert_mentions(&said, &["Without learning", "learned so far", "Certified for this table"]);
    assert_eq!(site.read("router.yaml"), settings);

    let (asked, answers) = (asked(&fake), answers(&site));
    let different: HashSet<_> = asked.iter().collect();
    assert_eq!((different.len(), answers.len()), (asked.len(), texts.len()));
    assert!(asked.len() < 2000, "{said}");
    for row in texts.iter().zip(&answers) {
        let was_asked = different.contains(row.0);
        assert_eq!(row.1["route"], if was_asked { "fallback" } else { "student" });
        assert!(!(was_asked && is_wrong(&row)));
    }
    assert!(texts.iter().zip(&answers).filter(is_wrong).count() <= texts.len() / 50);
}

#[test]
fn a_run_stops_within_its_calls_and_the_next_pays_only_for_the_rest() {
    let (site, fake, _) = table(4000);
    site.run(&CLASSIFY.replace("dir cache", "dir other"));
    let (unbroken, needed) = (site.read("out.jsonl"), asked(&fake).len());
    std::fs::remove_file(site.path("out.jsonl")).unwrap();

    site.assert_refuses(&format!("{CLASSIFY} --max-calls {}", needed - 1), &["--max-calls"]);
    let first = asked(&fake).len() - needed;
    assert!((needed / 3..needed).contains(&first) && !site.path("out.jsonl").exists());
    site.run(CLASSIFY);
    assert_eq!(asked(&fake).len(), 2 * needed);
    assert_eq!(site.read("out.jsonl"), unbroken);
}

#[test]
fn an_llms_cached_answers_are_checked_once_and_a_text_with_no_label_is_unanswered() {
    let ((site, _, mut texts), llm) = (table(1000), Llm::start());
    texts.push("ramble".into());
    site.write("table.txt", &texts.join("\n"));
    site.configure(&llm.settings());
    let classify = format!("{} --embedder tiny-model", CLASSIFY.replace("0.02", "0.1"));
    assert_mentions(&site.run(&classify).1, &["Certified for this table", "tokens"]);
    let (first, calls) = (answers(&site), llm.texts().len());
    assert_eq!(first.last().unwrap()["route"], "unanswered");
    site.run(&classify);
    let checks = llm.texts().len() - calls;
    assert_eq!((checks, answers(&site)), ((calls / 12).clamp(30, 100), first));
}

#[test]
fn the_teacher_answers_a_table_that_is_too_small_for_its_promise() {
    for (rows, flags) in [(200, ""), (2000, " --max-miss NEGATIVE=0.001")] {
        let (site, _fake, _) = table(rows);
        assert_mentions(&site.run(&format!("{CLASSIFY}{flags}")).1, &["cost more than it saves"]);
        assert!(answers(&site).iter().all(|answer| answer["route"] == "fallback"));
    }
}

#[test]
fn a_local_model_teaches_a_student_with_an_encoder() {
    let (site, _fake, texts) = table(2000);
    let flags = "--model tiny-model --embedder tiny-model";
    site.run(&CLASSIFY.replace("--config router.yaml", flags).replace("0.02", "0.1"));
    let (ours, all) =
        (answers(&site), site.json_lines("classify --model tiny-model --input table.txt"));
    assert!(ours.iter().any(|answer| answer["route"] == "student"));
    let differing = ours.iter().zip(&all).filter(|(ours, its)| ours["label"] != its["label"]);
    assert!(differing.count() <= texts.len() / 10);
}

#[test]
fn flags_that_do_not_fit_are_refused() {
    let (site, ..) = table(4);
    site.assert_refuses(&CLASSIFY.replace("table.txt", "-"), &["a file or a folder"]);
    site.assert_refuses(&format!("{CLASSIFY} --threshold 0.5"), &["--threshold"]);
    site.assert_refuses("classify --model tiny-model --max-calls 5 film", &["--max-"]);
    site.configure(ALONE);
    site.assert_refuses(CLASSIFY, &["no teacher"]);
}
