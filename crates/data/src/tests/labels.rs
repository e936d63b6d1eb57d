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
