//! Values inside other values, by paths such as `data.text` or `messages.0.content`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, Fields};
use serde_json::value::RawValue;

/// Deeper keys are found only when they are named.
const LISTED_DEPTH: usize = 3;
const SHOWN_DEPTH: usize = 6;
const SHOWN_PATHS: usize = 12;

/// The value at `path` among the fields of a JSON object. A key may itself have dots.
pub(crate) fn json_value<'a>(fields: &[(String, &'a str)], path: &str) -> Option<&'a str> {
    if let Some((_, value)) = fields.iter().rfind(|(key, _)| key == path) {
        return Some(value);
    }
    fields.iter().rev().find_map(|(key, value)| inside(value, path.strip_prefix(key)?))
}

/// `path` starts with `.` or `[`. A list's items count from 0, or back from -1.
fn inside<'a>(value: &'a str, path: &str) -> Option<&'a str> {
    let path = path.strip_prefix(['.', '['])?;
    if value.starts_with('{') {
        return json_value(&members(value), path);
    }
    let (index, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
    let index: isize = index.trim_end_matches(']').parse().ok()?;
    let items: Vec<&RawValue> = serde_json::from_str(value).ok()?;
    let at = usize::try_from(index).ok().or_else(|| items.len().checked_add_signed(index))?;
    let item = items.get(at)?.get();
    if rest.is_empty() { Some(item) } else { inside(item, rest) }
}

fn members(value: &str) -> Vec<(String, &str)> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(value).unwrap_or_default();
    members.into_iter().map(|(key, value)| (key, value.get())).collect()
}

/// The keys of a JSON object, and then the paths into the objects that it holds.
pub(crate) fn json_paths(fields: &[(String, &str)]) -> Vec<String> {
    let (mut paths, mut level) = (Vec::new(), fields.to_vec());
    for _ in 0..LISTED_DEPTH {
        paths.extend(level.iter().map(|(path, _)| path.clone()));
        let objects = level.iter().filter(|(_, value)| value.starts_with('{'));
        let inner = objects.flat_map(|(path, value)| {
            members(value).into_iter().map(move |(key, value)| (format!("{path}.{key}"), value))
        });
        level = inner.collect();
    }
    paths
}

/// The paths of the first strings in a JSON value, for a message.
pub(crate) fn string_paths(path: &str, value: &str, found: &mut Vec<String>) {
    if found.len() >= SHOWN_PATHS || path.matches('.').count() > SHOWN_DEPTH {
        return;
    }
    if value.starts_with('"') {
        return found.push(path.to_owned());
    }
    let items: Vec<&RawValue> = serde_json::from_str(value).unwrap_or_default();
    let items = items.iter().enumerate().map(|(at, item)| (at.to_string(), item.get()));
    for (key, inner) in items.chain(members(value)) {
        string_paths(&format!("{path}.{key}"), inner, found);
    }
}

/// A column of an Arrow table, or a field of a record in one.
#[derive(Clone)]
pub(crate) struct Leaf {
    /// Named by its whole path.
    pub(crate) field: FieldRef,
    pub(crate) column: usize,
    steps: Vec<usize>,
}

impl Leaf {
    /// The columns, and then what their records hold.
    pub(crate) fn all(columns: &Fields) -> Vec<Self> {
        let whole = |(column, field): (_, &FieldRef)| Self {
            field: field.clone(),
            column,
            steps: Vec::new(),
        };
        let (mut all, mut at) = (Vec::from_iter(columns.iter().enumerate().map(whole)), 0);
        while let Some(outer) = all.get(at).cloned() {
            if let DataType::Struct(fields) = outer.field.data_type() {
                all.extend(fields.iter().enumerate().map(|(step, field)| {
                    let path = format!("{}.{}", outer.field.name(), field.name());
                    let field = Arc::new((**field).clone().with_name(path));
                    Self {
                        field,
                        column: outer.column,
                        steps: [&outer.steps[..], &[step]].concat(),
                    }
                }));
            }
            at += 1;
        }
        all
    }

    /// `read` are the columns that the batch has, in order.
    pub(crate) fn values(&self, batch: &RecordBatch, read: &[usize]) -> ArrayRef {
        let column = batch.column(read.binary_search(&self.column).expect("it was read")).clone();
        self.steps
            .iter()
            .fold(column, |outer, &step| outer.as_struct().flatten().1.swap_remove(step))
    }
}
