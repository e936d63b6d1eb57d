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
