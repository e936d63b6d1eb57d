//! Server-sent events, each with one line of JSON.

use serde_json::Value;

/// Passes over comments, `[DONE]`, and a line that was cut.
pub(super) fn read(body: &[u8]) -> impl Iterator<Item = Value> {
    let lines = body.split(|&byte| byte == b'\n' || byte == b'\r');
    lines.filter_map(|line| serde_json::from_slice(line.strip_prefix(b"data:")?).ok())
}

/// Each under its `type` as a name, without which Anthropic's client drops it.
pub(super) fn named(events: impl IntoIterator<Item = Value>) -> String {
    let write = |event: Value| {
        format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
    };
    events.into_iter().map(write).collect()
}

/// Adds a piece of a string to what has come of it.
pub(super) fn append(so_far: &mut Value, piece: &Value) {
    match (so_far, piece) {
        (Value::String(so_far), Value::String(piece)) => so_far.push_str(piece),
        (Value::Array(so_far), Value::Array(piece)) => so_far.extend_from_slice(piece),
        (_, Value::Null) => {}
        (so_far, piece) => *so_far = piece.clone(),
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// Neither null nor empty.
pub(super) fn has_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(has_something),
        _ => true,
    }
}
