use serde_json::json;

use super::*;

const EDIT: &str = "edit --dictionary d.egam --out e.egam";

fn edited(folder: &Folder) -> Dictionary {
    Dictionary::load(folder.path("e.egam")).unwrap()
}

#[test]
fn inspect_gives_facts_the_strongest_entries_and_any_weights() {
    let folder = Folder::new();
    let seen = folder.json("inspect --dictionary d.egam --top 2 --ngram NOT+Good --ngram gone");
    assert_eq!((&seen["entries"], &seen["entries_by_order"]), (&json!(7), &json!([5, 2])));
    assert_eq!(column(seen["top"]["positive"].as_array().unwrap(), "ngram"), ["great", "good"]);
    assert_eq!(seen["ngrams"][0]["weights"], json!({ "positive": 0.0, "negative": 3.0 }));
    assert!(seen["ngrams"][1]["weights"].is_null());
    let (shown, _) = folder.run("inspect --dictionary d.egam");
    assert!(shown.contains("positive, negative") && shown.contains("+4.000"), "{shown}");
}

#[test]
fn edits_are_made_logged_and_measured() {
    let folder = Folder::new();
    folder.write("data.tsv", "text\tlabel\nA gem\tnegative\ngreat\tpositive\n");
    let changes = "--set a+gem=NEGATIVE:5 --set fine=1,-1 --remove bad --min-weight 0.3";
    let effect = &folder.json(&format!("{EDIT} {changes} --note why --data data.tsv"))["effect"];
    assert_eq!([&effect["before"]["accuracy"], &effect["after"]["accuracy"]], [0.5, 1.0]);
    assert_eq!((&effect["changed"], &effect["examples"][0]["text"]), (&json!(1), &json!("A gem")));
    assert_eq!(
        folder.json("inspect --dictionary e.egam")["edits"],
        json!([
            "pruned 2 entries weaker than 0.3",
            "removed \"bad\", which had [0.0, 3.0]",
            "added \"a gem\" with [0.0, 5.0]",
            "set \"fine\" to [1.0, -1.0], from [0.5, 0.0]",
            "note: why",
        ])
    );
    folder.run(&format!("{EDIT} --max-words 1"));
    assert_eq!((edited(&folder).len(), edited(&folder).order()), (5, 1));
}

#[test]
fn an_export_applies_without_a_change_however_it_was_saved() {
    let folder = Folder::new();
    folder.run("inspect --dictionary d.egam --csv all.csv");
    let csv = folder.read("all.csv");
    assert!(csv.contains("\n[= good],0,0.2500,0.0000\n"), "{csv}");
    let german = csv.replace(',', ";").replace('.', ",").replace('\n', ";\r\n").to_uppercase();
    let original = Dictionary::load(folder.path("d.egam")).unwrap();
    for saved in [csv, german] {
        folder.write("all.csv", saved);
        folder.run(&format!("{EDIT} --apply all.csv --remove-missing"));
        assert_eq!(edited(&folder).version(), original.version());
    }
}

#[test]
fn a_csv_sets_adds_and_removes() {
    let folder = Folder::new();
    folder.write("e.csv", "why,Negative,ngram,positive\nweak,0,good,1.5\nnew,2,dull,0\n,,bad,\n");
    folder.run(&format!("{EDIT} --apply e.csv"));
    let dictionary = edited(&folder);
    let weights = ["good", "dull", "bad", "great"].map(|ngram| dictionary.weights(ngram));
    assert_eq!(weights, [Some(&[1.5, 0.0][..]), Some(&[0.0, 2.0]), None, Some(&[4.0, 0.0])]);
    folder.run(&format!("{EDIT} --apply e.csv --remove-missing"));
    assert_eq!(edited(&folder).len(), 2);
}

#[test]
fn a_bad_edit_writes_nothing() {
    let folder = Folder::new();
    folder.assert_refuses(EDIT, &["nothing to do", "--set"]);
    folder.assert_refuses(&format!("{EDIT} --remove gone"), &["no such entry"]);
    folder.assert_refuses(&format!("{EDIT} --set good=2"), &["\"positive\", \"negative\""]);
    folder.assert_refuses(&format!("{EDIT} --set good=NaN,0"), &["within ±"]);
    for (rows, parts) in [
        ("good,#NAME?,0\n", ["line 2", "#NAME?"]),
        ("good,1,\n", ["line 2", "not a weight"]),
        ("good,1,5,0\n", ["line 2", "4 cells"]),
        ("good,1,0\nGood,2,0\n", ["line 3", "line 2"]),
    ] {
        folder.write("e.csv", format!("ngram,positive,negative\n{rows}"));
        folder.assert_refuses(&format!("{EDIT} --apply e.csv"), &parts);
    }
    assert!(!folder.path("e.egam").exists());
}

#[test]
fn a_row_of_totals_is_no_ngram() {
    let folder = Folder::new();
    folder.run("inspect --dictionary d.egam --csv all.csv");
    let csv = folder.read("all.csv");
    for (row, entries) in [
        ("Total,0,1,2", 7),
        ("Gesamt,0,6.75,6.125", 7),
        ("total,0,1,2", 8),
        ("[Total],0,6.75,6.125", 8),
    ] {
        folder.write("all.csv", format!("{csv}{row}\n"));
        let (_, notes) = folder.run(&format!("{EDIT} --apply all.csv"));
        assert_eq!(
            (edited(&folder).len(), notes.contains("totals")),
            (entries, entries == 7),
            "{row}"
        );
    }
}
