//! Sets or removes one key in YAML text, and leaves every other byte alone.
//!
//! No YAML is parsed by hand. Each edit that looks right is tried, the smallest first, and the real
//! parser says which of them changes that value and nothing else.

use std::ops::Range;

use serde_yaml::Value;

/// How far past its key a value that we replace may reach.
const LONGEST_VALUE: usize = 8 << 10;

type Edit = (Range<usize>, String);

pub(crate) fn parse(yaml: &str) -> serde_yaml::Result<Value> {
    serde_yaml::from_str(yaml.trim_start_matches('\u{feff}'))
}

/// `path` leads to the key through mappings that exist. Null removes it.
pub(crate) fn with_value(yaml: &str, path: &[&str], value: &Value) -> Option<String> {
    let (&key, within) = path.split_last()?;
    let mut expected = parse(yaml).ok()?;
    if expected.is_null() {
        expected = Value::Mapping(Default::default());
    }
    let section = within.iter().try_fold(&mut expected, |section, name| section.get_mut(name))?;
    let section = section.as_mapping_mut()?;
    let siblings: Vec<String> =
        section.keys().filter_map(|key| Some(key.as_str()?.into())).collect();
    let old = match value {
        Value::Null => section.shift_remove(key),
        value => section.insert(key.into(), value.clone()),
    };
    if old.as_ref().unwrap_or(&Value::Null) == value {
        return Some(yaml.to_owned());
    }
    if let Some(new) = old.as_ref().and_then(|old| key_by_key(yaml, path, old, value)) {
        return Some(new);
    }
    let mut edits = match (old, value) {
        (_, Value::Null) => removals(yaml, key),
        (Some(_), value) => replacements(yaml, key, &flow(value)),
        (None, value) => insertions(yaml, &siblings, key, value),
    };
    edits.sort_by_key(|(range, _)| range.len());
    let mut edited =
        edits.iter().map(|(range, new)| [&yaml[..range.start], new, &yaml[range.end..]].concat());
    edited.find(|new| parse(new).is_ok_and(|parsed| parsed == expected))
}

/// The same, but a new mapping gets a line for each key where it can, for people to add to.
pub(crate) fn with_block(yaml: &str, path: &[&str], value: &Value) -> Option<String> {
    let (on_one_line, (&key, within)) = (with_value(yaml, path, value)?, path.split_last()?);
    let expected = parse(&on_one_line).ok()?;
    let block = serde_yaml::to_string(&std::collections::BTreeMap::from([(key, value)])).ok()?;
    let under_parent = within.last().into_iter().flat_map(|parent| keys(yaml, parent));
    let under_parent =
        under_parent.filter_map(|key| Some(key.end + yaml[key.end..].find('\n')? + 1));
    let places = [yaml.len()].into_iter().chain(under_parent);
    let mut edited =
        places.flat_map(|at| ["", "  ", "    "].map(|indent| (at, indent))).map(|(at, indent)| {
            let open_line = if at == 0 || yaml[..at].ends_with('\n') { "" } else { "\n" };
            let lines = String::from_iter(block.lines().map(|line| format!("{indent}{line}\n")));
            [&yaml[..at], open_line, &lines, &yaml[at..]].concat()
        });
    edited.find(|new| parse(new).is_ok_and(|parsed| parsed == expected)).or(Some(on_one_line))
}

/// Turns one mapping into another, so that the comments among its keys stay.
fn key_by_key(yaml: &str, path: &[&str], old: &Value, new: &Value) -> Option<String> {
    let mut keys = new.as_mapping()?.keys().chain(old.as_mapping()?.keys());
    keys.try_fold(yaml.to_owned(), |yaml, key| {
        with_value(&yaml, &[path, &[key.as_str()?]].concat(), &new[key])
    })
}

/// On one line.
fn flow(value: &Value) -> String {
    let quoted = || serde_json::to_string(value).expect("a scalar is valid JSON");
    match value {
        Value::Mapping(entries) => {
            let entries =
                entries.iter().map(|(key, value)| format!("{}: {}", flow(key), flow(value)));
            format!("{{ {} }}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::Sequence(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", "))
        }
        Value::Number(number) if number.is_f64() => {
            format!("{:?}", number.as_f64().unwrap_or_default())
        }
        Value::String(text) => {
            let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c))
                && parse(text).is_ok_and(|parsed| parsed == *value);
            if is_plain { text.clone() } else { quoted() }
        }
        _ => quoted(),
    }
}

/// Where a value that starts here could end.
fn ends(yaml: &str, start: usize) -> impl Iterator<Item = usize> {
    let rest = &yaml[start..yaml.floor_char_boundary(start + LONGEST_VALUE)];
    let stops = rest.match_indices(|c: char| c.is_whitespace() || matches!(c, ',' | '}'));
    stops.map(move |(at, _)| start + at).chain([yaml.len()])
}

fn replacements(yaml: &str, key: &str, value: &str) -> Vec<Edit> {
    let edits = keys(yaml, key).flat_map(|key| {
        let start = yaml.len() - yaml[key.end..].trim_start().len();
        let in_place = ends(yaml, start).map(move |end| (start..end, value.to_owned()));
        in_place.chain([(key.end..key.end, format!(" {value}"))])
    });
    edits.collect()
}

fn removals(yaml: &str, key: &str) -> Vec<Edit> {
    let edits = keys(yaml, key).flat_map(|key| {
        let line_start = line_start(yaml, key.start);
        let is_first_on_line = yaml[line_start..key.start].trim().is_empty();
        ends(yaml, key.end).filter_map(move |end| match yaml[end..].chars().next() {
            // With its line, unless a comment is on it.
            Some('\n') if is_first_on_line => Some(line_start..end + 1),
            Some(',') => Some(key.start..end + 1),
            Some('}') | None => Some(key.start..end),
            _ => yaml[end..].starts_with(" #").then_some(key.start..end + 1),
        })
    });
    edits.map(|range| (range, String::new())).collect()
}

/// After a sibling's line, from the last up; at the end; before a sibling's line; or inside braces.
fn insertions(yaml: &str, siblings: &[String], key: &str, value: &Value) -> Vec<Edit> {
    let newline = if yaml.contains("\r\n") { "\r\n" } else { "\n" };
    let entry = format!("{}: {}", flow(&key.into()), flow(value));
    let places: Vec<_> = siblings.iter().rev().flat_map(|sibling| keys(yaml, sibling)).collect();
    let indent = |key: &Range<usize>| {
        " ".repeat(
            yaml[line_start(yaml, key.start)..key.start].trim_start_matches('\u{feff}').len(),
        )
    };
    let after = places.iter().map(|key| {
        let end = yaml[key.end..].find(['\r', '\n']).map_or(yaml.len(), |at| key.end + at);
        (end, format!("{newline}{}{entry}", indent(key)))
    });
    let open_line = if yaml.is_empty() || yaml.ends_with('\n') { "" } else { newline };
    let last = (yaml.len(), format!("{open_line}{entry}{newline}"));
    let before = places.iter().map(|key| (key.start, format!("{entry}{newline}{}", indent(key))));
    let in_braces = format!("{}: {}, ", serde_json::json!(key), flow(value));
    let inside = places.iter().map(|key| (key.start, in_braces.clone()));
    after.chain([last]).chain(before).chain(inside).map(|(at, new)| (at..at, new)).collect()
}

fn line_start(yaml: &str, at: usize) -> usize {
    yaml[..at].rfind('\n').map_or(0, |end| end + 1)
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

    fn with_threshold(yaml: &str, name: Option<&str>, threshold: f64) -> Option<String> {
        let within = name.into_iter().flat_map(|name| ["classifiers", name]);
        with_value(yaml, &within.chain(["threshold"]).collect::<Vec<_>>(), &threshold.into())
    }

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
            ("dictionary: a # b\r\nc: d", None, "dictionary: a # b\r\nc: d\r\nthreshold: 1.0"),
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
    fn mappings_are_set_and_removed_around_their_comments() {
        let student = parse("{file: 'a b', threshold: 0.5, by: {'1': 0.9}}").unwrap();
        for (old, set, removed) in [
            (
                "# student: no\nfallback:\n  model: m\n",
                "# student: no\nfallback:\n  model: m\nstudent: { file: \"a b\", threshold: 0.5, by: { \"1\": 0.9 } }\n",
                "# student: no\nfallback:\n  model: m\n",
            ),
            (
                "a: 1\nstudent:\n  file: x # which\n  threshold: 0.1\n# next\nb: 2\n",
                "a: 1\nstudent:\n  file: \"a b\" # which\n  threshold: 0.5\n  by: { \"1\": 0.9 }\n# next\nb: 2\n",
                "a: 1\n# next\nb: 2\n",
            ),
        ] {
            assert_eq!(with_value(old, &["student"], &student).as_deref(), Some(set));
            assert_eq!(with_value(set, &["student"], &Value::Null).as_deref(), Some(removed));
        }
        let removed = |yaml| with_value(yaml, &["b"], &Value::Null).unwrap();
        assert_eq!(removed("{a: 1, b: {c: 2}}"), "{a: 1, }");
        assert_eq!(removed("a: 1\nb: true # why\n"), "a: 1\n# why\n");
    }

    #[test]
    fn a_block_goes_under_its_parent() {
        let added = |yaml| with_block(yaml, &["all", "b"], &parse("{c: 1}").unwrap()).unwrap();
        assert_eq!(added("all:\n  a: 1"), "all:\n  a: 1\n  b:\n    c: 1\n");
        assert_eq!(added("all:\n    a: 1\nz: 2\n"), "all:\n    b:\n      c: 1\n    a: 1\nz: 2\n");
        assert_eq!(added("all: {a: 1}"), "all: {\"b\": { c: 1 }, a: 1}");
    }

    #[test]
    fn a_value_that_others_share_is_left_alone() {
        let yaml = "classifiers:\n  a: &both {dictionary: x, threshold: 0.5}\n  b: *both\n";
        assert_eq!(with_threshold(yaml, Some("a"), 0.9), None);
    }
}
