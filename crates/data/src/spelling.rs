//! The spellings of a label that a person would call one.

use emb_gam_core::labels::as_integer;
use unicode_normalization::UnicodeNormalization;

use crate::columns::{LABEL_NAMES, normalised};

const WRAPPERS: [(char, char); 10] = [
    ('"', '"'),
    ('\'', '\''),
    ('`', '`'),
    ('*', '*'),
    ('_', '_'),
    ('[', ']'),
    ('“', '”'),
    ('‘', '’'),
    ('«', '»'),
    ('「', '」'),
];
/// More layers than this are not a spelling.
const MOST_LAYERS: usize = 16;

/// Without the quotes, emphasis, full stop, `Label:` or one-item list that a program or an LLM put
/// round it.
pub(crate) fn bare(label: &str) -> &str {
    let layers = std::iter::successors(Some(label.trim()), |label| unwrapped(label));
    layers.take(MOST_LAYERS).last().unwrap_or(label)
}

fn unwrapped(label: &str) -> Option<&str> {
    let inside = |&(open, close): &(char, char)| label.strip_prefix(open)?.strip_suffix(close);
    let after_heading = || {
        let (heading, rest) = label.split_once(": ")?;
        let heading = normalised(heading.trim_matches('*'));
        (heading == "answer" || LABEL_NAMES.contains(&&*heading)).then_some(rest)
    };
    let inside = WRAPPERS.iter().find_map(inside);
    let inside = inside.or_else(|| label.strip_suffix(['.', '!', '。'])).or_else(after_heading)?;
    // In a rating such as `***`, the marks are the label.
    (inside.contains(char::is_alphanumeric) && !is_list_of_several(label)).then(|| inside.trim())
}

pub(crate) fn is_list_of_several(label: &str) -> bool {
    label.starts_with('[') && label.ends_with(']') && listed(label).len() > 1
}

pub(crate) fn is_missing(label: &str) -> bool {
    matches!(label, "" | "[]")
}

/// The labels in a cell that may hold several.
pub(crate) fn items(cell: &str) -> Vec<String> {
    listed(cell).iter().map(|item| bare(item).to_owned()).collect()
}

fn listed(cell: &str) -> Vec<String> {
    serde_json::from_str(cell).unwrap_or_else(|_| {
        let inside = cell.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        // NumPy puts no commas between strings.
        let list = inside.unwrap_or(cell).replace("' '", "','");
        // Unlike a cell, a list has only commas, and an interval such as `[0; 5]` is one label.
        let marks: &[char] = if inside.is_some() { &[','] } else { &[',', ';', '|'] };
        list.split(marks).map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect()
    })
}

/// The same for all the spellings of one label. `1.0` is `1`, but `010` is a code, and not `10`.
pub(crate) fn key(label: &str) -> String {
    let label = bare(label);
    if as_integer(label).is_some() {
        return label.split(['.', ',']).next().unwrap_or(label).to_owned();
    }
    let (mut key, mut gap) = (String::new(), false);
    for character in label.nfkc().flat_map(char::to_lowercase) {
        if character.is_whitespace() || matches!(character, '_' | '-' | '–') {
            gap = true;
            continue;
        }
        // `top up` is `topup`, but `1-2` is not `12`, and the grade `A-` is not `A`.
        let is_between_letters = character.is_alphabetic() && key.ends_with(char::is_alphabetic);
        key.extend((std::mem::take(&mut gap) && !is_between_letters).then_some(' '));
        key.push(character);
    }
    key.extend(gap.then_some(' '));
    key
}

/// A whole number, also as programs write one that is stored as a float.
pub(crate) fn number(label: &str) -> Option<i64> {
    let as_float = || {
        let float: f64 = label.replace(',', ".").parse().ok()?;
        (float.fract() == 0.0 && float.abs() < 1e15).then_some(float as i64)
    };
    let is_spelt_as_float =
        label.contains(['.', '+']) || label.ends_with("E0") || label.ends_with("e0");
    as_integer(label).or_else(|| is_spelt_as_float.then(as_float).flatten())
}
