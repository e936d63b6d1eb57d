//! Sets one number in YAML text and leaves every other byte alone.
//!
//! No YAML is parsed by hand. Each place that looks right is tried, and the real parser says which
//! of them changes that value and nothing else.

use std::ops::Range;

use serde_yaml::Value;

const KEY: &str = "threshold";
/// Every classifier has this key, so a missing threshold is added beside it.
const NEIGHBOUR: &str = "dictionary";
/// Unlike the real threshold, this differs from the old one, so an edit in a comment fails.
const PROBE: f64 = 0.123_456_789_012;

/// Replaces `range` by the number, with `before` and `after` around it.
struct Edit {
    range: Range<usize>,
    before: String,
    after: String,
}

pub(super) fn parse(yaml: &str) -> serde_yaml::Result<Value> {
    serde_yaml::from_str(yaml.trim_start_matches('\u{feff}'))
}

/// Sets the top-level threshold, or that of a named classifier.
pub(super) fn with_threshold(yaml: &str, name: Option<&str>, threshold: f64) -> Option<String> {
    let old = parse(yaml).ok()?;
    let checked = |edit: &Edit, number: f64| {
        let mut expected = old.clone();
        let section = match name {
            Some(name) => expected.get_mut("classifiers")?.get_mut(name)?,
            None => &mut expected,
        };
        section.as_mapping_mut()?.insert(KEY.into(), number.into());
        let (head, tail) = (&yaml[..edit.range.start], &yaml[edit.range.end..]);
        let new = format!("{head}{}{number:?}{}{tail}", edit.before, edit.after);
        (parse(&new).ok()? == expected).then_some(new)
    };
    let mut edits = replacements(yaml).chain(insertions(yaml));
    edits.find_map(|edit| checked(&edit, PROBE).and_then(|_| checked(&edit, threshold)))
}

fn replacements(yaml: &str) -> impl Iterator<Item = Edit> {
    keys(yaml, KEY).flat_map(|key| {
        let start = yaml.len() - yaml[key.end..].trim_start().len();
        let ends_value = |c: char| c.is_whitespace() || matches!(c, ',' | '}');
        let end = yaml[start..].find(ends_value).map_or(yaml.len(), |length| start + length);
        [
            Edit { range: start..end, before: String::new(), after: String::new() },
            Edit { range: key.end..key.end, before: " ".to_owned(), after: String::new() },
        ]
    })
}

fn insertions(yaml: &str) -> impl Iterator<Item = Edit> {
    let newline = if yaml.contains("\r\n") { "\r\n" } else { "\n" };
    keys(yaml, NEIGHBOUR).flat_map(move |key| {
        let line_start = yaml[..key.start].rfind('\n').map_or(0, |end| end + 1);
        let indent = yaml[line_start..key.start].trim_start_matches('\u{feff}');
        let line_end = yaml[key.end..].find(['\r', '\n']).map_or(yaml.len(), |at| key.end + at);
        let insert = |at: usize, before: String, after: &str| Edit {
            range: at..at,
            before,
            after: after.to_owned(),
        };
        [
            insert(line_end, format!("{newline}{}{KEY}: ", " ".repeat(indent.len())), ""),
            insert(key.start, format!("\"{KEY}\": "), ", "),
        ]
    })
}

/// Wherever `name`, quoted or not, stands before a colon; the colon is included.
fn keys<'a>(yaml: &'a str, name: &'a str) -> impl Iterator<Item = Range<usize>> {
    yaml.match_indices(name).filter_map(move |(start, _)| {
        let after = yaml[start + name.len()..].trim_start_matches(['"', '\'', ' ']);
        let end = yaml.len() - after.strip_prefix(':')?.len();
        Some(yaml[..start].trim_end_matches(['"', '\'']).len()..end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `@` marks the one value to change.
    #[test]
    fn only_the_value_changes() {
        for (yaml, name) in [
            ("# threshold: 0.5\nthreshold:   @   # why\nother_threshold: 0.5\n", None),
            ("\u{feff}dictionary: a\r\n'threshold' : @\r\n", None),
            ("threshold:\n  @\nnote: \"threshold: 0.5\"", None),
            ("{\"dictionary\":\"a\",\"threshold\":@}", None),
            ("classifiers:\n  a: {threshold: 0.5}\nthreshold: @\n", None),
            (
                "threshold: 0.5\nclassifiers:\n  a: {threshold: 0.5}\n  b: {threshold: @}\n",
                Some("b"),
            ),
        ] {
            for (old, new) in [("0.5", 0.75), ("0.75", 0.75), ("1", 0.999_999)] {
                let changed = with_threshold(&yaml.replace('@', old), name, new);
                assert_eq!(changed, Some(yaml.replace('@', &new.to_string())));
            }
        }
    }

    #[test]
    fn a_missing_value_is_added() {
        for (old, name, new) in [
            ("threshold: # later\n", None, "threshold: 1.0 # later\n"),
            ("dictionary: a # b\r\nc: d", None, "dictionary: a # b\r\nthreshold: 1.0\r\nc: d"),
            ("{dictionary: a}", None, "{\"threshold\": 1.0, dictionary: a}"),
            (
                "classifiers:\n  a:\n    dictionary: x",
                Some("a"),
                "classifiers:\n  a:\n    dictionary: x\n    threshold: 1.0",
            ),
        ] {
            assert_eq!(with_threshold(old, name, 1.0).as_deref(), Some(new));
        }
    }

    #[test]
    fn a_value_that_others_share_is_left_alone() {
        let yaml = "classifiers:\n  a: &both {dictionary: x, threshold: 0.5}\n  b: *both\n";
        assert_eq!(with_threshold(yaml, Some("a"), 0.9), None);
    }
}
