//! Chat completions.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::events::{append, has_something, items};
use super::reply::{Outcome, Part, Said, new_id, now, text};

pub(super) fn assemble(chunks: impl Iterator<Item = Value>) -> Value {
    let (mut whole, mut choice) = (json!({}), json!({"message": {}, "logprobs": {}}));
    let mut calls = BTreeMap::new();
    for chunk in chunks {
        for key in ["id", "model", "usage", "error", "citations"] {
            if has_something(&chunk[key]) {
                whole[key] = chunk[key].clone();
            }
        }
        let piece = &chunk["choices"][0];
        for key in ["content", "refusal", "annotations", "audio", "images", "function_call"] {
            append(&mut choice["message"][key], &piece["delta"][key]);
        }
        for (at, call) in items(&piece["delta"]["tool_calls"]).enumerate() {
            let so_far = calls.entry(call["index"].as_u64().unwrap_or(at as u64));
            let so_far = &mut so_far.or_insert_with(|| json!({}))["function"];
            append(&mut so_far["arguments"], &call["function"]["arguments"]);
            if has_something(&call["function"]["name"]) {
                so_far["name"] = call["function"]["name"].clone();
            }
        }
        append(&mut choice["logprobs"]["content"], &piece["logprobs"]["content"]);
        if has_something(&piece["finish_reason"]) {
            choice["finish_reason"] = piece["finish_reason"].clone();
        }
    }
    // A stream counts only once it has ended.
    if !choice["finish_reason"].is_null() {
        choice["message"]["tool_calls"] = calls.into_values().collect();
        whole["choices"] = json!([choice]);
    }
    whole
}

pub(super) fn read(whole: &Value) -> Outcome {
    let choice = &whole["choices"][0];
    let (message, stop) = (&choice["message"], &choice["finish_reason"]);
    let more =
        ["refusal", "annotations", "audio", "images", "function_call"].map(|it| &message[it]);
    match stop.as_str() {
        _ if !choice["error"].is_null() => return Outcome::Failed,
        Some("error") => return Outcome::Failed,
        Some("length") => return Outcome::CutOff,
        Some("content_filter") => return Outcome::Other,
        _ if more.into_iter().chain([&whole["citations"]]).any(has_something) => {
            return Outcome::Other;
        }
        _ => {}
    }
    let pieces = items(&message["content"]).filter(|part| part["type"] == "text");
    let pieces = pieces.map(|part| &part["text"]).chain([&message["content"]]);
    let calls = items(&message["tool_calls"]).map(|call| &call["function"]);
    if calls.clone().any(Value::is_null) {
        return Outcome::Other;
    }
    let calls = calls.map(|call| Part::call(&call["name"], &call["arguments"]));
    let parts = [Part::Text(pieces.map(text).collect())].into_iter().chain(calls).collect();
    let logprobs = Some(&choice["logprobs"]["content"]).filter(|it| has_something(it));
    Outcome::of(parts, stop, whole, logprobs.cloned().unwrap_or_default())
}

pub(super) fn write(said: &Said) -> Value {
    let mut message = json!({"role": "assistant", "content": null, "refusal": null});
    for part in &said.parts {
        match part {
            Part::Text(text) => message["content"] = text.as_str().into(),
            Part::Call { name, arguments } => {
                let function = json!({"name": name, "arguments": arguments});
                let call =
                    json!([{"id": new_id("call_"), "type": "function", "function": function}]);
                append(&mut message["tool_calls"], &call);
            }
        }
    }
    let logprobs =
        (!said.beside.is_null()).then(|| json!({"content": said.beside, "refusal": null}));
    let stop = if said.stop.is_empty() { "stop" } else { &said.stop };
    json!({
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": now(),
        "model": said.model,
        "choices": [{"index": 0, "message": message, "logprobs": logprobs, "finish_reason": stop}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    })
}

pub(super) fn stream(mut whole: Value, with_usage: bool) -> String {
    let (mut choice, usage) = (whole["choices"][0].take(), whole["usage"].take());
    whole["object"] = "chat.completion.chunk".into();
    let calls = choice["message"].get_mut("tool_calls").and_then(Value::as_array_mut);
    calls.into_iter().flatten().enumerate().for_each(|(at, call)| call["index"] = at.into());
    let mut chunk = |choices: Value, usage: Value| {
        (whole["choices"], whole["usage"]) = (choices, usage);
        format!("data: {whole}\n\n")
    };
    let piece = |delta: &Value, logprobs: &Value, stop: &Value| json!([{"index": 0, "delta": delta, "logprobs": logprobs, "finish_reason": stop}]);
    let mut events =
        chunk(piece(&choice["message"], &choice["logprobs"], &Value::Null), Value::Null);
    events += &chunk(piece(&json!({}), &Value::Null, &choice["finish_reason"]), Value::Null);
    if with_usage {
        events += &chunk(json!([]), usage);
    }
    events + "data: [DONE]\n\n"
}
