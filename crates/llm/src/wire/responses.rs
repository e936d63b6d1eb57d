//! OpenAI's Responses.

use serde_json::{Value, json};

use super::events::{has_something, items, named};
use super::reply::{Outcome, Part, Said, new_id, now, text};
use super::request::Request;

/// The last event holds all of it.
pub(super) fn assemble(events: impl Iterator<Item = Value>) -> Value {
    let responses = events.filter_map(|mut event| event.get_mut("response").map(Value::take));
    responses.last().unwrap_or_default()
}

pub(super) fn read(whole: &Value) -> Outcome {
    match whole["status"].as_str() {
        Some("completed") | None => {}
        Some("incomplete") if whole["incomplete_details"]["reason"] == "content_filter" => {
            return Outcome::Other;
        }
        Some("incomplete") => return Outcome::CutOff,
        Some(_) => return Outcome::Failed,
    }
    let mut parts = Vec::new();
    for item in items(&whole["output"]) {
        let is_plain = |part: &Value| {
            part["type"] == "output_text"
                && !has_something(&part["annotations"])
                && !has_something(&part["logprobs"])
        };
        match item["type"].as_str() {
            Some("reasoning") => {}
            Some("function_call") => parts.push(Part::call(&item["name"], &item["arguments"])),
            Some("message") if items(&item["content"]).all(is_plain) => {
                parts.push(Part::Text(
                    items(&item["content"]).map(|it| text(&it["text"])).collect(),
                ));
            }
            _ => return Outcome::Other,
        }
    }
    Outcome::of(parts, &Value::Null, whole, Value::Null)
}

pub(super) fn write(said: &Said, request: &Request) -> Value {
    let item = |part: &Part| match part {
        Part::Text(text) => json!({
            "type": "message", "id": new_id("msg_"), "role": "assistant", "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}],
        }),
        Part::Call { name, arguments } => json!({
            "type": "function_call", "id": new_id("fc_"), "call_id": new_id("call_"),
            "name": name, "arguments": arguments, "status": "completed",
        }),
    };
    let mut whole = json!({
        "id": new_id("resp_"),
        "object": "response",
        "created_at": now(),
        "model": said.model,
        "status": "completed",
        "error": null,
        "incomplete_details": null,
        "output": Vec::from_iter(said.parts.iter().map(item)),
        "parallel_tool_calls": true,
        "tool_choice": "auto",
        "tools": [],
        "text": {"format": {"type": "text"}},
        "usage": {
            "input_tokens": 0, "output_tokens": 0, "total_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    });
    // Clients read the schema and the tools back from the reply.
    for key in ["parallel_tool_calls", "tool_choice", "tools", "text", "reasoning", "temperature"] {
        request.options.get(key).inspect(|&value| whole[key] = value.clone());
    }
    whole
}

pub(super) fn stream(whole: Value) -> String {
    let mut begun = whole.clone();
    (begun["output"], begun["usage"]) = (json!([]), Value::Null);
    begun["status"] = "in_progress".into();
    let mut events = vec![("created", json!({"response": begun}))];
    events.push(("in_progress", events[0].1.clone()));
    for (at, item) in items(&whole["output"]).enumerate() {
        let (mut empty, is_text) = (item.clone(), item["type"] == "message");
        empty["status"] = "in_progress".into();
        let pieces = if is_text {
            let (part, mut blank) = (&item["content"][0], item["content"][0].clone());
            (empty["content"], blank["text"]) = (json!([]), "".into());
            vec![
                ("content_part.added", json!({"part": blank})),
                ("output_text.delta", json!({"delta": part["text"], "logprobs": []})),
                ("output_text.done", json!({"text": part["text"], "logprobs": []})),
                ("content_part.done", json!({"part": part})),
            ]
        } else {
            empty["arguments"] = "".into();
            let done = json!({"arguments": item["arguments"], "name": item["name"]});
            vec![
                ("function_call_arguments.delta", json!({"delta": item["arguments"]})),
                ("function_call_arguments.done", done),
            ]
        };
        events.push(("output_item.added", json!({"output_index": at, "item": empty})));
        for (name, mut event) in pieces {
            (event["item_id"], event["output_index"]) = (item["id"].clone(), at.into());
            if is_text {
                event["content_index"] = 0.into();
            }
            events.push((name, event));
        }
        events.push(("output_item.done", json!({"output_index": at, "item": item})));
    }
    events.push(("completed", json!({"response": whole})));
    named(events.into_iter().enumerate().map(|(number, (name, mut event))| {
        (event["type"], event["sequence_number"]) =
            (format!("response.{name}").into(), number.into());
        event
    }))
}
