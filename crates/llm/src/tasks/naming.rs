//! Gives each distinct reply a label that a person would know it by.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::wire::{Part, Said};

/// A longer reply is free text: in plain words, as JSON, and in its log-probabilities.
const MOST_BYTES: [usize; 3] = [200, 1024, 4096];
const LABEL_BYTES: usize = 200;

/// What a task's usual reply has around its label, which the label can then leave out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Naming {
    tool: Option<String>,
    field: Option<String>,
}

impl Naming {
    /// That of the most of these replies.
    pub fn usual<'s>(replies: impl Iterator<Item = &'s Said>) -> Self {
        let all: Vec<Self> = replies.map(Self::of).collect();
        let votes = |one: &&Self| all.iter().filter(|other| other == one).count();
        all.iter().max_by_key(votes).cloned().unwrap_or_default()
    }

    fn of(said: &Said) -> Self {
        let [part] = &said.parts[..] else { return Self::default() };
        let tool = if let Part::Call { name, .. } = part { Some(name.clone()) } else { None };
        Self { tool, field: json_in(part).as_ref().and_then(only_field).map(|it| it.0.clone()) }
    }

    /// `None` for what is too long to be one of a closed set. Replies that differ only in the layout
    /// of their JSON, or in a closing full stop, share a label.
    pub(super) fn label(&self, said: &Said) -> Option<String> {
        let (label, beside) = (self.bare_label(said)?, said.beside.to_string());
        let is_whole = label.len() <= LABEL_BYTES && !said.beside.is_array();
        (beside.len() <= MOST_BYTES[2])
            .then(|| if is_whole { label } else { marked(&label, &beside) })
    }

    /// Of any length, and whatever its log-probabilities.
    pub(crate) fn bare_label(&self, said: &Said) -> Option<String> {
        let parts = said.parts.iter().map(|part| self.part(part));
        Some(parts.collect::<Option<Vec<_>>>()?.join(" + ")).filter(|it| it.len() <= MOST_BYTES[1])
    }

    fn part(&self, part: &Part) -> Option<String> {
        let content = match json_in(part) {
            Some(json) => match only_field(&json).filter(|it| Some(it.0) == self.field.as_ref()) {
                Some((_, Value::String(text))) if is_plain(text) => text.clone(),
                Some((_, value)) => value.to_string(),
                None => json.to_string(),
            },
            None if part.content().len() > MOST_BYTES[0] => return None,
            None => {
                let text = part.content().trim();
                let text = text.strip_suffix(['.', '。']).unwrap_or(text);
                match is_plain(text) && self.field.is_none() {
                    true => text.to_owned(),
                    false => Value::from(text).to_string(),
                }
            }
        };
        Some(match part {
            Part::Call { name, .. } if Some(name) != self.tool.as_ref() => {
                format!("{name}({content})")
            }
            Part::Text(_) if self.tool.is_some() => format!("text({content})"),
            _ => content,
        })
    }
}

/// Its start, and a mark that tells it from any other label with that start.
pub(super) fn marked(label: &str, beside: &str) -> String {
    format!(
        "{} #{:.8}",
        &label[..label.floor_char_boundary(LABEL_BYTES)],
        Digest::of([label, beside])
    )
}

/// Whether letter case is the model's whim, as it is not in the value of a schema's field.
pub(super) fn is_in_words(said: &Said) -> bool {
    said.parts.iter().all(|part| json_in(part).is_none())
}

/// The field with the most to say, where a reply has several and that one has a plain name.
pub(super) fn longest_field(said: &Said) -> Option<String> {
    let Value::Object(fields) = said.parts.iter().find_map(json_in)? else { return None };
    let size = |value: &Value| {
        let is_fraction = value.is_f64();
        (value.as_str().is_some_and(|it| it.contains(' ')), is_fraction, value.to_string().len())
    };
    let (name, _) = fields.iter().max_by_key(|(_, value)| size(value))?;
    let is_name = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
    (fields.len() > 1 && is_name && name.len() <= 40).then(|| name.clone())
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.trim() == text && !text.contains(char::is_control)
}

fn json_in(part: &Part) -> Option<Value> {
    let unfenced = part.content().trim().trim_matches('`').trim_start_matches("json");
    let mut json: Value = serde_json::from_str(unfenced).ok()?;
    json.sort_all_objects();
    (json.is_object() || json.is_array()).then_some(json)
}

fn only_field(json: &Value) -> Option<(&String, &Value)> {
    json.as_object().filter(|fields| fields.len() == 1)?.iter().next()
}
