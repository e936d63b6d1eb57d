use std::sync::Arc;

use arrow_array::{BooleanArray, Float32Array, StringArray};
use emb_gam_core::head::Head::{MultiLabel, SingleLabel};

use super::*;

fn model() -> [String; 2] {
    ["refund".into(), "late_fee".into()]
}

#[test]
fn a_column_for_each_label_gives_each_rows_set() {
    let csv = "id,text,Late Fee,refund\n0,a,0,0\n1,b,x,\n2,c,no,1.0\n3,d,TRUE,1\n";
    let json = r#"{"text": "a"} {"text": "b", "late_fee": true, "refund": null}
        {"refund": 1, "text": "c", "late_fee": 0} {"text": "d", "late_fee": "1", "refund": 1}"#;
    let columns = parquet([
        ("text", Arc::new(StringArray::from(vec!["a", "b", "c", "d"]))),
        ("late_fee", Arc::new(BooleanArray::from(vec![false, true, false, true]))),
        ("refund", Arc::new(Float32Array::from(vec![0.0, 0.0, 1.0, 1.0]))),
    ]);
    let named = read_with("a.csv", csv, |o| o.label_column = Some("refund".into())).unwrap();
    for table in [read("a.csv", csv), read("a.jsonl", json), read("a.parquet", columns), named] {
        assert!(table.has_labels(&model()));
        assert_eq!(table.answers(&model(), MultiLabel).unwrap(), [0b00, 0b10, 0b01, 0b11]);
    }
    let one_hot = read("a.csv", "text,late_fee,refund\na,1,0\nb,0,1\n");
    assert_eq!(one_hot.answers(&model(), SingleLabel).unwrap(), [1, 0]);
    assert_says(one_hot.own_labels(), &["a column for each label", "\"late_fee\", \"refund\""]);
}

#[test]
fn columns_for_labels_that_are_missing_or_unclear_are_named() {
    let answers = |csv, head| read("a.csv", csv).answers(&model(), head);
    assert_says(
        answers("text,refund\na,1\nb,0\n", MultiLabel),
        &["none for the teacher's \"late_fee\""],
    );
    assert_says(answers("text,refund,late_fee\na,1,0\nb,0,0.7\n", MultiLabel), &["line 3", "0.7"]);
    assert_says(answers("text,refund,late_fee\na,1,0\nb,1,1\n", SingleLabel), &["line 3", "a set"]);
    let set = |options: &mut ReadOptions| options.label_column = Some("refund".into());
    let table = read_with("a.csv", "text,refund\na,0\nb,1\n", set).unwrap();
    assert_says(table.answers(&model(), MultiLabel), &["none for the teacher's \"late_fee\""]);
}

#[test]
fn lists_of_several_labels_make_a_file_multi_label() {
    for (name, content) in [
        (
            "a.jsonl",
            r#"{"text": "a", "label": ["refund"]} {"text": "b", "label": ["tax", "Refund"]}"#,
        ),
        ("a.csv", "text,label\na,['refund']\nb,\"['tax', 'Refund']\"\n"),
        ("a.csv", "text,label\na,refund\nb,['tax' 'refund']\n"),
        ("a.txt", "__label__refund a\n__label__tax __label__refund b\n"),
    ] {
        let table = read(name, content);
        let (own, head) = table.own_labels().unwrap();
        assert_eq!((own.join("|"), head), ("refund|tax".into(), MultiLabel), "{content}");
        assert_eq!(table.answers(&own, head).unwrap(), [0b01, 0b11]);
    }
    let head =
        |rows| read("a.csv", format!("text,label\na,tax; fee\n{rows}")).own_labels().unwrap().1;
    assert_eq!([head("b,tax\nc,Fee\n"), head("b,tax\n")], [MultiLabel, SingleLabel]);
    assert_says(read("a.csv", "text,label\na,\"[0, 1]\"\n").own_labels(), &["line 2", "by name"]);
}

#[test]
fn the_labels_of_a_set_may_be_spelled_or_mapped_like_any_other() {
    let map =
        |options: &mut ReadOptions| options.label_map = vec![("back".into(), "refund".into())];
    let table =
        read_with("a.csv", "text,label\na,Late Fee; back\nb,['back']\nc,[]\n", map).unwrap();
    assert_eq!(table.answers(&model(), MultiLabel).unwrap(), [0b11, 0b01, 0]);
}
