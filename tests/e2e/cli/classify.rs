use std::io::Read;

use serde_json::json;

use super::*;
use crate::support::bert_fallback;

const CASCADE: &str = "classify --dictionary d.egam --model tiny-model";

#[test]
fn the_dictionary_alone_answers_every_line_of_standard_input() {
    let folder = Folder::new();
    folder.write("lines", "great, really\n\nbad\tfilm\n");
    let mut command = folder.command("classify --dictionary d.egam");
    let output = command.stdin(std::fs::File::open(folder.path("lines")).unwrap()).output();
    assert_eq!(
        String::from_utf8(output.unwrap().stdout).unwrap(),
        "positive\t0.9837\tdictionary\tgreat, really\n\
         positive\t0.5250\tdictionary\t\n\
         negative\t0.9478\tdictionary\tbad\\tfilm\n"
    );
}

#[test]
fn the_cascade_splits_at_the_threshold_and_matches_classes_by_name() {
    let folder = Folder::new();
    let texts = "great fine bad dull+plot";
    let alone = folder.json_lines(&format!("classify --model tiny-model {texts}"));
    let mixed = folder.json_lines(&format!("{CASCADE} {texts}"));
    assert_eq!(column(&mixed, "route"), ["dictionary", "fallback", "dictionary", "fallback"]);
    assert_eq!((&mixed[1], &mixed[3]), (&alone[1], &alone[3]));
    assert_eq!((&mixed[0]["label"], &mixed[2]["label"]), (&json!("POSITIVE"), &json!("NEGATIVE")));
    assert_near(&mixed[0]["probabilities"]["POSITIVE"], 1.0 / (1.0 + (-4.1_f64).exp()));

    assert_eq!(folder.json_lines(&format!("{CASCADE} --threshold 1 {texts}")), alone);
    let loosest = folder.json_lines(&format!("{CASCADE} --threshold 0 {texts}"));
    assert_eq!(column(&loosest, "route"), ["dictionary", "dictionary", "dictionary", "fallback"]);
    let printed = &mixed[0]["confidence"];
    assert_eq!(folder.json(&format!("{CASCADE} --threshold {printed} great"))["route"], "fallback");
}

#[test]
fn without_a_model_an_unsure_answer_is_degraded() {
    let rows = Folder::new().json_lines("classify --dictionary d.egam --threshold 0.9 great fine");
    assert_eq!(column(&rows, "route"), ["dictionary", "degraded"]);
}

#[test]
fn an_explanation_adds_up_and_points_into_the_text() {
    let answer = Folder::new().json("classify --dictionary d.egam --explain “NOT+Good”");
    assert_eq!(
        answer["contributions"],
        json!([
            { "ngram": "not good", "weight": 3.0, "start": 3, "end": 11, "scopes": [] },
            { "ngram": "good", "weight": -2.0, "start": 7, "end": 11, "scopes": [] },
        ])
    );
    assert_near(&answer["intercept"], -0.1);
    assert_near(&answer["margin"], 0.9);
    assert_eq!((&answer["runner_up"], &answer["temperature"]), (&json!("positive"), &json!(1.0)));
}

#[test]
fn only_our_own_escapes_reach_the_terminal() {
    let folder = Folder::new();
    let line = "classify --dictionary d.egam --explain great+\x1b[2J";
    assert!(!folder.run(line).0.contains('\x1b'));
    let (coloured, _) = folder.run(&format!("{line} --color always"));
    assert!(coloured.contains("\x1b[38;5;16;48;5;75mgreat\x1b[0m \\u{1b}[2J"), "{coloured:?}");
}

#[test]
fn the_models_answers_get_importances_unless_it_is_a_bare_graph() {
    let folder = Folder::new();
    let rows = folder.json_lines(&format!("{CASCADE} --explain great Dull+plotting"));
    assert!(rows[0].get("importances").is_none());
    let words = rows[1]["importances"].as_array().unwrap();
    assert_eq!(column(words, "word"), ["dull", "plotting"]);
    assert_eq!((&words[1]["start"], &words[1]["end"]), (&json!(5), &json!(13)));
    assert_ne!(words[0]["importance"], 0.0);

    let mut export = bert_fallback();
    export.args(["export", "--model", "tiny-model", "--out", "bare"]).current_dir(folder.path(""));
    assert!(export.output().unwrap().status.success());
    let bare = folder.json("classify --model bare --explain Dull+plotting");
    assert_eq!((&bare["label"], bare.get("importances")), (&rows[1]["label"], None));
}

#[test]
fn the_rule_that_fires_is_named() {
    let folder = Folder::new();
    let rule = |when, label| json!({ "when": when, "unless": [], "label": label, "support": 1, "correct": 1 });
    let dull = json!([[{ "skipgram": "dull", "levels": ["--", "-", "+", "++"] }]]);
    let mut list: Value =
        serde_json::from_str(include_str!("../../../crates/rules/fixtures/v1.rules.json")).unwrap();
    list["source"]["model"] = json!("tiny-model");
    list["target"] = json!({ "kind": "model" });
    list["rules"] = json!([rule(dull, "NEGATIVE"), rule(json!([]), "POSITIVE")]);
    folder.write("rules.json", list.to_string());

    let rows = folder.json_lines(&format!("{CASCADE} --rules rules.json dull+film plot great"));
    assert_eq!(rows[0]["rule"]["evidence"], json!(["dull"]));
    let numbers: Vec<_> = rows.iter().map(|row| row["rule"]["number"].as_u64()).collect();
    assert_eq!(numbers, [Some(1), Some(2), None]);
    assert!(folder.run("classify --rules rules.json dull").0.contains("rule 1: if \"dull\""));
}

#[test]
fn a_text_past_the_models_length_is_flagged() {
    let long = ["film"; 600].join("+");
    assert_eq!(
        Folder::new().json(&format!("classify --model tiny-model {long}"))["truncated"],
        true
    );
}

#[test]
fn a_reader_that_leaves_is_no_failure() {
    let folder = Folder::new();
    folder.write("many.txt", "a great film\n".repeat(5_000));
    let mut command = folder.command("classify --dictionary d.egam --input many.txt --json");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn mistakes_in_the_arguments_are_named() {
    let folder = Folder::new();
    folder.assert_refuses("classify text", &["--dictionary", "--model", "--addr"]);
    folder.assert_refuses("classify --dictionary d.egam --threshold NaN text", &["from 0 to 1"]);
    folder.assert_refuses("classify --model tiny-model --threshold 0.5 text", &["--dictionary"]);
    folder.assert_refuses("classify --dictionary d.egam --input gone.txt", &["gone.txt"]);
    tiny_model(folder.0.path(), &["spam", "ham"]);
    folder.assert_refuses(&format!("{CASCADE} text"), &["\"positive\"", "\"spam\""]);
}
