//! Files as support teams export them: spreadsheets, nested keys, sets of labels and other scripts.

use serde_json::json;

use super::*;
use crate::support::fixtures;

const CLASSIFY: &str = "classify --dictionary d.egam --input";
const LEARN: &str = "learn --logged-labels --config r.yaml --cache-dir cache --embedder tiny-model \
                     --max-disagreement 5% --data";

/// 400 different rows of `text,label`. Only a text's third part tells its label.
fn scripted(before: [&[&str]; 2], telling: [&[&str]; 2], after: &[&str]) -> String {
    let mut rows = Vec::new();
    for start in before[0].iter().flat_map(|a| before[1].iter().map(move |b| format!("{a}{b}"))) {
        for (words, label) in telling.iter().zip(["neg", "pos"]) {
            let ends = words.iter().flat_map(|a| after.iter().map(move |b| format!("{a}{b}")));
            rows.extend(ends.map(|end| format!("{start}{end},{label}\n")));
        }
    }
    fastrand::Rng::with_seed(1).shuffle(&mut rows);
    format!("text,label\n{}", rows[..400].concat())
}

#[track_caller]
fn assert_learns(table: String, [negative, positive]: [&str; 2]) {
    let folder = Folder::new();
    folder.write("a.csv", table);
    let learned = folder.json(&format!("{LEARN} a.csv"));
    assert!(learned["coverage"].as_f64().unwrap() > 0.95, "{learned}");
    folder.run("fit --train a.csv --embedder tiny-model --cache-dir cache --out f.egam");
    for source in ["--config r.yaml", "--dictionary f.egam"] {
        let answers = folder.json_lines(&format!("classify {source} {negative} {positive}"));
        assert_eq!(column(&answers, "label"), ["neg", "pos"], "{source}");
    }
}

#[test]
fn texts_of_only_emoji_are_learned() {
    let things: &[&str] = &["📦", "📱", "🍕", "🎬", "🚗"];
    let telling: [&[&str]; 2] = [&["😠", "👎🏿", "😞", "🤮"], &["🥰", "👍🏽", "❤️", "👏"]];
    assert_learns(scripted([things, things], telling, things), ["🍕📦😠🚗", "🚗🎬👍📱"]);
}

#[test]
fn thai_without_spaces_is_learned() {
    let when = ["วันนี้", "สาขานี้", "ตอนเช้า", "เมื่อวาน", "ร้านนี้"];
    let what = ["พนักงาน", "อาหาร", "บริการ", "ขนม", "กาแฟ"];
    let telling: [&[&str]; 2] = [&["ห่วย", "แย่", "ช้า"], &["เยี่ยม", "ดี", "อร่อย"]];
    let table = scripted([&when, &what], telling, &["มาก", "จริง", "เลย", "สุดๆ", "มากค่ะ"]);
    assert_learns(table, ["อาหารห่วยมาก", "กาแฟเยี่ยมจริง"]);
}

#[test]
fn a_released_dictionary_of_whole_thai_words_answers_as_it_did_even_once_edited() {
    let folder = Folder::new();
    std::fs::copy(fixtures().join("d166534/whole-thai-words.egam"), folder.path("old.egam"))
        .unwrap();
    folder.run("edit --dictionary old.egam --set กาแฟเย็น=pos:9 --out new.egam");
    let weight = |dictionary: &str, text: &str| {
        let answer =
            &folder.json_lines(&format!("classify --dictionary {dictionary} --explain {text}"))[0];
        assert_eq!(answer["contributions"][0]["ngram"], text);
        answer["contributions"][0]["weight"].as_f64().unwrap()
    };
    assert_eq!(["old.egam", "new.egam"].map(|it| weight(it, "อาหาร")), [0.0441; 2]);
    assert!((weight("new.egam", "กาแฟเย็น") - 9.0).abs() < 0.01);
}

#[test]
fn sets_of_labels_are_learned_from_lists_and_measured_on_columns() {
    let folder = Folder::new();
    let (mut lists, mut columns) = (String::new(), "text,Bad,Good\n".to_owned());
    for n in 0..512 {
        let words = [n % 8, n / 8 % 8, n / 64].map(|at| WORDS[at]);
        let labels = Vec::from_iter(["good", "bad"].into_iter().filter(|it| words.contains(it)));
        let [bad, good] = ["bad", "good"].map(|label| u8::from(labels.contains(&label)));
        lists += &format!("{}\n", json!({"data": {"text": words.join(" "), "labels": labels}}));
        columns += &format!("{},{bad},{good}\n", words.join(" "));
    }
    folder.write("lists.jsonl", lists);
    folder.write("columns.csv", columns);
    folder.run(&format!("{LEARN} lists.jsonl"));
    let answer = folder.json("classify --config r.yaml good+film+bad");
    assert_eq!(answer["labels"], json!(["bad", "good"]));
    folder.run("fit --train lists.jsonl --method bag-of-ngrams --out f.egam");
    assert_near(&folder.json("eval --dictionary f.egam --data columns.csv")["accuracy"], 1.0);
}

#[test]
fn a_subject_and_a_body_are_joined_and_nested_keys_are_kept() {
    let folder = Folder::new();
    folder.write("a.csv", "Summary,Description,Comment\nbad,,a great fix\nso so,it is great,bad\n");
    let joined =
        folder.json_lines(&format!("{CLASSIFY} a.csv --text-column Summary --text-column 2"));
    assert_eq!(column(&joined, "label"), ["negative", "positive"]);
    folder.write("a.jsonl", r#"{"meta": {"id": 7}, "data": {"text": "bad"}}"#);
    let answer = folder.json(&format!("{CLASSIFY} a.jsonl --text-column data.text --keep meta.id"));
    assert_eq!((&answer["meta.id"], &answer["label"]), (&json!(7), &json!("negative")));
}

#[test]
fn a_csv_has_a_byte_order_mark_only_if_its_input_came_from_excel() {
    let folder = Folder::new();
    folder.write("plain.csv", "text\ncafé\n");
    folder.write("marked.csv", "\u{feff}text\ncafé\n");
    folder.run(&format!("{CLASSIFY} plain.csv --keep text --output book.xlsx"));
    for (input, mark) in [("plain.csv", ""), ("marked.csv", "\u{feff}"), ("book.xlsx", "\u{feff}")]
    {
        folder.run(&format!("{CLASSIFY} {input} --keep text --output out.csv"));
        let start = format!("{mark}text,label,confidence,route\ncafé,");
        assert!(folder.read("out.csv").starts_with(&start), "{input}");
    }
}
