//! The spellings of a label that a person would call one.

/// Without the quotes, emphasis, full stop or one-item list that a program or an LLM put round it.
pub(crate) fn bare(label: &str) -> &str {
    let label = label.trim();
    let pairs = [('"', '"'), ('\'', '\''), ('`', '`'), ('*', '*'), ('[', ']'), ('“', '”')];
    let inside = |&(open, close): &(char, char)| label.strip_prefix(open)?.strip_suffix(close);
    let inside = pairs.iter().find_map(inside).or_else(|| label.strip_suffix('.'));
    // In a rating such as `***`, the marks are the label.
    match inside.filter(|inside| inside.contains(char::is_alphanumeric)) {
        Some(inside) if !is_list_of_several(label) => bare(inside),
        _ => label,
    }
}

pub(crate) fn is_list_of_several(label: &str) -> bool {
    let inside = label.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let is_one_string = serde_json::from_str::<[String; 1]>(label).is_ok();
    inside.is_some_and(|inside| inside.contains(',') && !is_one_string)
}

/// The same for all the spellings of one label. `1.0` is `1`, but `010` is a code, and not `10`.
pub(crate) fn key(label: &str) -> String {
    let label = bare(label);
    match emb_gam_core::labels::as_integer(label) {
        Some(_) => label.split(['.', ',']).next().unwrap_or(label).to_owned(),
        None => label.to_lowercase().replace(['_', '-'], " "),
    }
}
