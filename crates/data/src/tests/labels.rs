use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, ListArray, RecordBatch, StringArray};
use emb_gam_core::head::Head;

use super::*;

const TWO: &[&str] = &["NEGATIVE", "POSITIVE"];
const THREE: &[&str] = &["bad", "so so", "good"];

fn classes_with(
    labels: &[&str],
    model: &[&str],
    set: impl FnOnce(&mut ReadOptions),
) -> Result<Vec<usize>, Error> {
    let body: String = labels.iter().map(|label| format!("a text\t{label}\n")).collect();
    let model: Vec<_> = model.iter().map(|&label| label.to_owned()).collect();
    read_with("a.tsv", format!("text\tlabel\n{body}"), set)?.classes(&model)
}

fn classes(labels: &[&str], model: &[&str]) -> Result<Vec<usize>, Error> {
    classes_with(labels, model, |_| ())
}

#[test]
fn labels_match_by_name_in_any_case_or_by_index() {
    assert_eq!(classes(&["positive", " Negative ", "1", "0.0"], TWO).unwrap(), [1, 0, 1, 0]);
    assert_eq!(classes(&["so_so", "good"], THREE).unwrap(), [1, 2]);
}

#[test]
fn numbers_that_are_names_are_not_indices() {
    assert_eq!(classes(&["1", "2.0"], &["1", "2", "3"]).unwrap(), [0, 1]);
    assert_says(classes(&["0", "1", "2"], &["1", "2", "3"]), &["no label \"0\""]);
}

#[test]
fn labels_that_do_not_count_from_zero_never_shift() {
    assert_says(classes(&["1", "2"], TWO), &["line 3", "--first-index 1"]);
    assert_says(classes(&["1", "2"], THREE), &["--first-index 0", "--first-index 1"]);
    assert_says(classes(&["1", "-1"], TWO), &["line 3", "--label-map"]);
    assert_eq!(classes_with(&["1", "2"], THREE, |o| o.first_index = Some(1)).unwrap(), [0, 1]);
    assert_eq!(classes_with(&["1", "2"], THREE, |o| o.first_index = Some(0)).unwrap(), [1, 2]);
    let map = |o: &mut ReadOptions| o.label_map = vec![("-1".into(), "negative".into())];
    assert_eq!(classes_with(&["1", "-1"], TWO, map).unwrap(), [1, 0]);
}

#[test]
fn mismatches_list_both_sets() {
    let model = "\"NEGATIVE\", \"POSITIVE\"";
    let outcome = classes(&["positive", "neutral"], TWO);
    assert_says(outcome, &["line 3", "\"neutral\", \"positive\"", model]);
    assert_says(classes(&["positive", "1"], TWO), &["same class", "\"positive\", \"1\"", model]);
}

#[test]
fn missing_labels_are_named() {
    assert_says(classes(&["0", "", "1"], TWO), &["line 3", "no label"]);
    assert_says(classes(&["-1", "-1"], TWO), &["no labels", "--label-column"]);
}

#[test]
fn whole_numbers_match_however_a_float_is_written() {
    let labels = ["1E+00", "0.000000000000000000e+00", "1.000", "0E0", "-0.0", "1e0"];
    assert_eq!(classes(&labels, TWO).unwrap(), [1, 0, 1, 0, 0, 1]);
    assert_says(classes(&["0", "0.5"], TWO), &["no label \"0.5\""]);
}

#[test]
fn numbers_that_contradict_the_names_beside_them_are_refused() {
    let model = ["negative".to_owned(), "positive".to_owned()];
    let classes = |column: &str, rows: &str, chosen: Option<&str>| {
        let content = format!("text,label,{column}\n{rows}");
        read_with("a.csv", content, |o| o.label_column = chosen.map(str::to_owned))?.classes(&model)
    };
    for column in ["label_text", "Label Name", "sentiment"] {
        assert_says(classes(column, "a,0,Positive\nb,1,negative", None), &["line 2", "conflict"]);
        assert_says(classes(column, "a,0,pos\nb,1,neg", None), &["--label-column"]);
        assert_eq!(classes(column, "a,0,positive\nb,1,negative", Some(column)).unwrap(), [1, 0]);
        assert_eq!(classes(column, "a,0,negative\nb,1,good", None).unwrap(), [0, 1]);
    }
    let once = "a,0,negative\nb,1,positive\nc,1,negative";
    assert_says(classes("label_text", once, None), &["line 4"]);
    assert_eq!(classes("sentiment", once, None).unwrap(), [0, 1, 1]);
}

fn own_labels(labels: &[&str]) -> Result<(Vec<String>, Vec<usize>), Error> {
    let rows = labels.iter().map(|label| format!("{{\"text\": \"a\", \"label\": {label}}}\n"));
    let table = read("a.jsonl", rows.collect::<String>());
    let (own, _) = table.own_labels()?;
    table.classes(&own).map(|classes| (own, classes))
}

#[test]
fn the_spellings_of_one_label_are_one_class_and_codes_stay_apart() {
    let spelt = [r#""**Late fee**""#, r#""late_fee.""#, r#"["late-fee"]"#, r#""\"A\"""#, r#""A*""#];
    let (own, classes) = own_labels(&spelt).unwrap();
    assert_eq!((own.join("|"), classes), ("A|A*|Late fee".into(), vec![2, 2, 2, 0, 1]));
    let (own, classes) =
        own_labels(&[r#""10""#, r#""010""#, "10.0", r#""*""#, r#""***""#]).unwrap();
    assert_eq!((own.join("|"), classes), ("*|***|010|10".into(), vec![3, 2, 3, 0, 1]));
    let spelt =
        ["Café bill", "cafe\u{301}  bill!", "Label: «CaféBill»", "__café-bill__", "B", "B-"];
    let spelt = spelt.map(|label| format!("\"{label}\""));
    let (own, classes) = own_labels(&spelt.each_ref().map(String::as_str)).unwrap();
    assert_eq!((own.join("|"), classes), ("B|B-|Café bill".into(), vec![2, 2, 2, 2, 0, 1]));
}

#[test]
fn replies_that_are_no_labels_and_an_empty_column_of_texts_are_named() {
    let rows = (0..100).map(|n| format!(",a text,Sorry to hear about order {n}\n"));
    let table = read("a.csv", format!("text,note,label\n{}", String::from_iter(rows)));
    assert_says(table.own_labels(), &["line 2", "order 0", "no labels"]);
    assert_says(table.check_texts(), &["\"text\" is empty in every row", "\"note\""]);
}

#[test]
fn a_hugging_face_list_is_read_through_its_own_names() {
    let lists = [vec![Some(0)], vec![Some(0), Some(2)], vec![]].map(Some);
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(lists);
    let columns: [(_, ArrayRef); 2] =
        [("text", Arc::new(StringArray::from(vec!["a", "b", "c"]))), ("labels", Arc::new(lists))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let info = r#"{"info": {"features": {"labels": {"feature": {"names": ["z", "y", "x"]}}}}}"#;
    let metadata = [("huggingface".to_owned(), info.to_owned())];
    let schema = (*batch.schema()).clone().with_metadata(std::collections::HashMap::from(metadata));
    let mut file = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &schema).unwrap();
    file.write(&batch).unwrap();
    let (table, model) =
        (read("a.arrow", file.into_inner().unwrap()), ["x", "y", "z"].map(Into::into));
    assert_eq!(table.answers(&model, Head::MultiLabel).unwrap(), [0b100, 0b101, 0]);
}
