//! Finds the label in what a model wrote. One within a sentence does not count: "not billing" has
//! one too.

use std::ops::Range;

use emb_gam_core::labels::find;
use serde_json::Value;

const ENDS_OF_THOUGHT: [&str; 4] = ["</think>", "</thinking>", "[/THINK]", "<|message|>"];
const DECORATION: &str = "\"'`*.!#[]()“”‘’«»「」『』【】。！．";

pub struct Named {
    pub class: usize,
    /// Where it stands in the content.
    pub span: Range<usize>,
    /// The content says nothing else, so it would do for any text of the class.
    pub is_all: bool,
}

pub fn named(content: &str, labels: &[String]) -> Option<Named> {
    let thought = ENDS_OF_THOUGHT.iter().find_map(|end| content.rsplit_once(end));
    let (thought, reply) = thought.unwrap_or(("", content));
    let unfenced = reply.trim().trim_matches('`').trim_start_matches("json").trim();
    let ((class, written), is_all) = match serde_json::from_str(unfenced) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => {
            alone(reply, labels).map(|found| (found, true)).or_else(|| in_json(&json, labels))?
        }
        _ => alone(reply, labels).map(|found| (found, true)).or_else(|| in_lines(reply, labels))?,
    };
    let span = content.rfind(&written).map_or(0..0, |start| start..start + written.len());
    let has_thought = !["", "<think>", "[THINK]"].contains(&thought.trim());
    Some(Named { class, span, is_all: is_all && !has_thought })
}

/// A class, and how it was written.
type Found = (usize, String);

fn alone(text: &str, labels: &[String]) -> Option<Found> {
    let text = text.trim();
    let quoted = text.trim_matches(|c: char| c.is_whitespace() || "\"'`*.".contains(c));
    let bare = text.trim_matches(|c: char| c.is_whitespace() || DECORATION.contains(c));
    let class = |written: &str| {
        let mut alike = (0..labels.len()).filter(|&at| folded(&labels[at]) == folded(written));
        find(labels, written).or_else(|| alike.next().filter(|_| alike.next().is_none()))
    };
    [text, quoted, bare].into_iter().find_map(|one| Some((class(one)?, one.to_owned())))
}

/// A list of one, the field `label`, or the fields that name a label if they agree.
fn in_json(json: &Value, labels: &[String]) -> Option<(Found, bool)> {
    match json {
        Value::String(text) => Some((alone(text, labels)?, true)),
        Value::Array(items) => in_json(items.first().filter(|_| items.len() == 1)?, labels),
        Value::Object(fields) => {
            let has_own = fields.contains_key("label");
            let values = fields.iter().filter(|(key, _)| !has_own || *key == "label");
            let mut found = values.filter_map(|(_, value)| in_json(value, labels));
            let (first, is_all) = found.next()?;
            let is_all = is_all && fields.len() == 1 && fields.keys().all(|key| is_heading(key));
            found.all(|(other, _)| other.0 == first.0).then_some((first, is_all))
        }
        other => Some((alone(&other.to_string(), labels)?, true)),
    }
}

/// As guard models write: "Safety: unsafe" or "<score> yes </score>", and details on further lines.
fn in_lines(reply: &str, labels: &[String]) -> Option<(Found, bool)> {
    let mut lines = reply.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
    let first = lines.next()?;
    let found = alone(first, labels).or_else(|| alone(under_heading(first)?, labels))?;
    let is_all = lines.peek().is_none();
    let words =
        |text: &str| format!(" {} ", folded(text).replace(|c: char| !c.is_alphanumeric(), " "));
    let others = || labels.iter().enumerate().filter(|(at, _)| *at != found.0);
    let takes_it_back = |line: &str| {
        under_heading(line).is_none()
            && others().any(|(_, other)| words(line).contains(&words(other)))
    };
    (!lines.any(takes_it_back)).then_some((found, is_all))
}

fn under_heading(line: &str) -> Option<&str> {
    let tagged = || {
        let (tag, rest) = line.strip_prefix('<')?.split_once('>')?;
        Some((tag, rest.strip_suffix(&format!("</{tag}>"))?))
    };
    let (heading, value) = tagged().or_else(|| line.split_once([':', '：']))?;
    is_heading(heading.trim_matches(['*', '#', ' '])).then_some(value)
}

/// A few plain words, which cannot deny what follows or carry much of a text.
fn is_heading(text: &str) -> bool {
    let is_plain = |word: &str| word.chars().all(char::is_alphabetic) && word != "not";
    let text = folded(text);
    text.len() <= 32 && text.split(' ').count() <= 3 && text.split(' ').all(is_plain)
}

/// Models write `card_arrival` as "Card arrival".
pub fn folded(label: &str) -> String {
    label.to_lowercase().replace(['_', '-'], " ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_counts_whole_and_is_all_only_with_nothing_about_the_text() {
        let labels = ["card_arrival", "card_lost", "other"].map(String::from);
        for (content, expected) in [
            ("card_lost", Some((1, true))),
            (" **Card arrival**.\n", Some((0, true))),
            ("other。", Some((2, true))),
            ("```json\n{\"intent\": \"OTHER\"}\n```", Some((2, true))),
            ("[\"card_lost\"]", Some((1, true))),
            ("{\"labels\": [\"card_lost\"]}", Some((1, true))),
            ("Label: other", Some((2, true))),
            ("<think>\n</think>\n<score> other </score>", Some((2, true))),
            ("<think>card_lost?</think> other", Some((2, false))),
            ("[THINK]card_lost?[/THINK]other", Some((2, false))),
            ("card_lost\nS1,S2", Some((1, false))),
            ("Safety: Other\nCategories: None", Some((2, false))),
            ("{\"label\": \"other\", \"reason\": \"card_lost\"}", Some((2, false))),
            ("{\"User Safety\": \"other\", \"Categories\": \"x\"}", Some((2, false))),
            ("{\"4111 1111\": \"other\"}", Some((2, false))),
            ("{\"first\": \"other\", \"second\": \"card_lost\"}", None),
            ("[\"card_lost\", \"other\"]", None),
            ("card_lost\nNo, it is card arrival.", None),
            ("not card_lost", None),
            ("It is not: card_lost", None),
            ("card", None),
            ("1", None),
            ("", None),
        ] {
            let found = super::named(content, &labels).map(|found| (found.class, found.is_all));
            assert_eq!(found, expected, "{content}");
        }
    }
}
