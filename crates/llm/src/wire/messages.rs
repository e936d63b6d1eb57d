//! Anthropic's Messages.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::events::{append, has_something, items, named};
use super::reply::{Outcome, Part, Said, new_id, text};

pub(super) fn assemble(events: impl Iterator<Item = Value>) -> Value {
    let (mut whole, mut blocks) = (json!({"usage": {}}), BTreeMap::<_, Value>::new());
    let update = |old: &mut Value, new: &Value| {
        let fields = new.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        for (key, value) in fields.filter(|(key, _)| *key != "usage") {
            old[key] = value.clone();
        }
    };
    for event in events {
        let (delta, at) = (&event["delta"], event["index"].as_u64());
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => {
                update(&mut whole, &event["message"]);
                update(&mut whole["usage"], &event["message"]["usage"]);
            }
            "content_block_start" => update(blocks.entry(at).or_default(), &event["content_block"]),
            "content_block_delta" => {
                let block = blocks.entry(at).or_default();
                append(&mut block["text"], &delta["text"]);
                append(&mut block["partial_json"], &delta["partial_json"]);
                append(&mut block["citations"], &delta["citation"]);
            }
            "message_delta" => {
                update(&mut whole, delta);
                update(&mut whole["usage"], &event["usage"]);
            }
            "error" => whole["error"] = event["error"].clone(),
            _ => {}
        }
    }
    for block in blocks.values_mut().filter(|block| has_something(&block["partial_json"])) {
        block["input"] = serde_json::from_str(&text(&block["partial_json"])).unwrap_or_default();
    }
    whole["content"] = blocks.into_values().collect();
    whole
}

pub(super) fn read(whole: &Value) -> Outcome {
    match whole["stop_reason"].as_str() {
        Some("end_turn" | "stop_sequence" | "tool_use") => {}
        Some("max_tokens") => return Outcome::CutOff,
        Some(_) => return Outcome::Other,
        None => return Outcome::Failed,
    }
    let mut parts = Vec::new();
    for block in items(&whole["content"]) {
        match block["type"].as_str() {
            Some("thinking" | "redacted_thinking") => {}
            Some("text") if !has_something(&block["citations"]) => {
                parts.push(Part::Text(text(&block["text"])));
            }
            Some("tool_use") if block["input"].is_object() => {
                parts.push(Part::call(&block["name"], &block["input"]));
            }
            _ => return Outcome::Other,
        }
    }
    Outcome::of(parts, &whole["stop_reason"], whole, whole["stop_sequence"].clone())
}

pub(super) fn write(said: &Said) -> Value {
    let block = |part: &Part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Call { name, arguments } => {
            let input: Value = serde_json::from_str(arguments).unwrap_or_default();
            json!({"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": input})
        }
    };
    json!({
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": said.model,
        "content": Vec::from_iter(said.parts.iter().map(block)),
        "stop_reason": said.stop,
        "stop_sequence": said.beside,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    })
}

pub(super) fn stream(mut whole: Value) -> String {
    let blocks = std::mem::replace(&mut whole["content"], json!([]));
    let (stop, sequence) = (whole["stop_reason"].take(), whole["stop_sequence"].take());
    let mut events = vec![json!({"type": "message_start", "message": whole})];
    for (at, block) in items(&blocks).enumerate() {
        let mut empty = block.clone();
        let delta = if block["type"] == "text" {
            empty["text"] = "".into();
            json!({"type": "text_delta", "text": block["text"]})
        } else {
            empty["input"] = json!({});
            json!({"type": "input_json_delta", "partial_json": block["input"].to_string()})
        };
        events.push(json!({"type": "content_block_start", "index": at, "content_block": empty}));
        events.push(json!({"type": "content_block_delta", "index": at, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": at}));
    }
    let delta = json!({"stop_reason": stop, "stop_sequence": sequence});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 0}}));
    events.push(json!({"type": "message_stop"}));
    named(events)
}
