//! Nested keys, and texts that are joined from several columns.

use std::sync::Arc;

use arrow_array::{StringArray, StructArray};
use arrow_schema::{DataType, Field};

use super::*;

fn strings(cells: &[Option<&str>]) -> ArrayRef {
    Arc::new(StringArray::from(cells.to_vec()))
}

#[test]
fn several_columns_are_joined_in_the_order_given_without_their_empty_cells() {
    let csv = "Export\n\nBody,label,Subject\nit is late,a,Parcel\n,b,Only this\n,a,\n";
    let json = r#"[{"subject": "Parcel", "body": "it is late", "label": "a"},
        {"subject": "Only this", "label": "b"}, {"body": null, "label": "a"}]"#;
    let columns = parquet([
        ("body", strings(&[Some("it is late"), Some(" "), None])),
        ("subject", strings(&[Some("Parcel"), Some("Only this"), None])),
        ("label", strings(&[Some("a"), Some("b"), Some("a")])),
    ]);
    for (name, content) in [("a.csv", csv.into()), ("a.json", json.into()), ("a.parquet", columns)]
    {
        let table = read_with(name, &content, with_texts_in(&["subject", "body"])).unwrap();
        assert_eq!(rows(&table), ["Parcel\nit is late=a", "Only this=b", "=a"], "{name}");
        assert_says(read_with(name, content, with_texts_in(&["subject", "bdy"])), &["\"bdy\""]);
    }
}

#[test]
fn a_path_leads_into_objects_and_lists() {
    let row =
        r#"{"a.b": {"Text": "dots"}, "turns": [{"say": "first"}, {"say": "last"}], "n": [[7]]}"#;
    for (path, text) in [
        ("a.b.text", "dots"),
        ("turns.0.say", "first"),
        ("turns[1].say", "last"),
        ("turns.-1.say", "last"),
        ("n[0][0]", "7"),
    ] {
        assert_eq!(read_with("a.jsonl", row, with_texts_in(&[path])).unwrap().texts, [text]);
    }
    assert_says(read_with("a.jsonl", row, with_texts_in(&["turns.2.say"])), &["\"a.b.Text\""]);
    assert_says(read_with("a.jsonl", row, with_texts_in(&["turns"])), &["\"turns.1.say\""]);
}

#[test]
fn a_nested_text_and_the_label_beside_it_need_no_flags() {
    let json =
        r#"{"id": 1, "message": {"text": "good", "label": "pos"}} {"id": 2, "message": null}"#;
    let fields = ["text", "label"].map(|name| Field::new(name, DataType::Utf8, false));
    let cells = ["good", "pos"].map(|cell| strings(&[Some(cell), Some("hidden")]));
    let record =
        StructArray::new(fields.to_vec().into(), cells.into(), Some(vec![true, false].into()));
    for table in [read("a.jsonl", json), read("a.parquet", parquet([("data", Arc::new(record))]))] {
        assert_eq!(rows(&table), ["good=pos", "="]);
    }
}

#[test]
fn a_guessed_column_is_named_in_parquet_and_beside_prose_without_spaces() {
    for summary in ["The login page is awful", "登录页面非常糟糕，无法使用"] {
        let file = parquet([("summary", strings(&[Some(summary)])), ("comment", strings(&[None]))]);
        assert!(read("a.parquet", file).notes[0].contains("prose in \"summary\""));
    }
}
