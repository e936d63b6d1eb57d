//! A request, reduced to what can change its reply.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::events::items;
use crate::digest::Digest;
use crate::reason::PassReason;

/// These say how a reply travels, or is billed or filed. A seed picks among the same replies.
const HARMLESS: [&str; 15] = [
    "stream",
    "stream_options",
    "user",
    "metadata",
    "store",
    "seed",
    "safety_identifier",
    "service_tier",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prompt_cache_options",
    "cache_control",
    "cache_prompt",
    "session_id",
    "usage",
];
/// They can only cut a reply short, so they are held against each answer instead.
const LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
const DEFAULTS: [(&str, f64); 5] = [
    ("n", 1.0),
    ("top_p", 1.0),
    ("frequency_penalty", 0.0),
    ("presence_penalty", 0.0),
    ("top_logprobs", 0.0),
];
const STATEFUL: [&str; 5] =
    ["previous_response_id", "conversation", "prompt", "background", "container"];
const SERVER_TOOLS: [&str; 5] =
    ["web_search_options", "search_parameters", "mcp_servers", "data_sources", "plugins"];
/// The text is looked for in the first turn, and in this many of the last.
const LAST_SLOTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub api: Api,
    pub model: String,
    pub turns: Vec<Turn>,
    /// The schema, the tools and every other key that can change the reply, sorted.
    pub options: Map<String, Value>,
    /// On the reply's tokens.
    pub limit: Option<u64>,
    /// The provider keeps the reply, for a later request to refer to.
    pub is_stored: bool,
    pub(super) is_streamed: bool,
    pub(super) streams_usage: bool,
}

/// A message, or one part of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub role: String,
    pub text: String,
    /// Whatever else it has, such as an example's call of a tool.
    pub rest: Map<String, Value>,
}

impl Api {
    /// Of a `POST`.
    pub fn of_path(path: &str) -> Option<Self> {
        let ends = [
            ("/chat/completions", Self::Chat),
            ("/responses", Self::Responses),
            ("/v1/messages", Self::Messages),
        ];
        ends.into_iter().find_map(|(end, api)| path.ends_with(end).then_some(api))
    }
}

impl Request {
    /// Fails for one that no task could have.
    pub fn read(api: Api, body: Value) -> Result<Self, PassReason> {
        let is_streamed = body["stream"] == true;
        let streams_usage = body["stream_options"]["include_usage"] == true;
        let is_stored = api == Api::Responses && body["store"] != false;
        let limit = LIMITS.iter().filter_map(|key| body[key].as_u64()).min();
        let Value::Object(mut options) = body else { return Err(PassReason::Unreadable) };
        options.retain(|key, value| !is_harmless(key, value));
        check_options(&options)?;

        let (prompt, messages) = match api {
            Api::Chat => (None, "messages"),
            Api::Responses => (options.remove("instructions"), "input"),
            Api::Messages => (options.remove("system"), "messages"),
        };
        let messages = match options.remove(messages) {
            Some(Value::Array(messages)) => messages,
            Some(text @ Value::String(_)) => vec![json!({"role": "user", "content": text})],
            _ => return Err(PassReason::Unreadable),
        };
        let prompt = prompt.map(|prompt| json!({"role": "system", "content": prompt}));
        let mut turns = Vec::new();
        prompt.into_iter().chain(messages).try_for_each(|one| add_turns(one, &mut turns))?;
        let model = options.remove("model").as_ref().and_then(Value::as_str).map(str::to_owned);
        options.values_mut().for_each(Value::sort_all_objects);
        options.sort_keys();
        let model = model.unwrap_or_default();
        Ok(Self { api, model, turns, options, limit, is_stored, is_streamed, streams_usage })
    }

    /// The turns that may hold the text, the likeliest first. Each comes with a digest of all else
    /// in the request, and of `scope`.
    pub fn slots(&self, scope: Digest) -> Vec<(Digest, &str)> {
        let turns = Vec::from_iter(self.turns.iter().map(|turn| (&turn.role, &turn.rest)));
        let form = json!([self.api, self.model, self.options, turns, scope]).to_string();
        let (form, texts) =
            (Digest::of([form]), self.turns.iter().map(|it| Digest::of([&it.text])));
        let texts: Vec<Digest> = texts.collect();
        let may_vary = |&at: &usize| self.turns[at].role != "assistant";
        let mut slots: Vec<usize> =
            (1..texts.len()).rev().filter(may_vary).take(LAST_SLOTS).collect();
        slots.extend((0..texts.len()).take(1));
        let key = |slot: usize| {
            let others = texts.iter().enumerate();
            let others =
                others.map(|(at, text)| if at == slot { Digest::default() } else { *text });
            Digest::of(others.chain([form]))
        };
        slots.into_iter().map(|slot| (key(slot), &*self.turns[slot].text)).collect()
    }
}

/// Without what editors change.
pub fn plain_prompt(prompt: &str) -> String {
    prompt.trim().replace("\r\n", "\n")
}

fn is_harmless(key: &str, value: &Value) -> bool {
    let is_empty =
        value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty);
    value.is_null()
        || is_empty
        || HARMLESS.contains(&key)
        || LIMITS.contains(&key)
        || (["logprobs", "background"].contains(&key) && *value == false)
        || DEFAULTS.iter().any(|&(name, usual)| name == key && value.as_f64() == Some(usual))
}

fn check_options(options: &Map<String, Value>) -> Result<(), PassReason> {
    let has = |keys: &[&str]| keys.iter().any(|key| options.contains_key(*key));
    let is_the_clients =
        |tool: &Value| tool["type"].as_str().is_none_or(|it| ["function", "custom"].contains(&it));
    if has(&STATEFUL) {
        Err(PassReason::Stateful)
    } else if has(&["n"]) {
        Err(PassReason::ManyChoices)
    } else if has(&SERVER_TOOLS)
        || !options.get("tools").into_iter().flat_map(items).all(is_the_clients)
    {
        Err(PassReason::ServerTools)
    } else {
        Ok(())
    }
}

fn add_turns(message: Value, turns: &mut Vec<Turn>) -> Result<(), PassReason> {
    let Value::Object(mut rest) = message else { return Err(PassReason::Unreadable) };
    let role = match rest.remove("role").as_ref().and_then(Value::as_str) {
        Some("developer") => "system".to_owned(),
        role => role.unwrap_or_default().to_owned(),
    };
    if rest.get("type").is_some_and(|kind| kind == "item_reference") {
        return Err(PassReason::Stateful);
    }
    let parts = match rest.remove("content") {
        Some(Value::Array(parts)) if !parts.is_empty() => parts,
        Some(text @ Value::String(_)) => vec![json!({"type": "text", "text": text})],
        None | Some(Value::Null | Value::Array(_)) => vec![json!({"type": "text", "text": ""})],
        Some(_) => return Err(PassReason::Unreadable),
    };
    rest.retain(|key, value| !(is_harmless(key, value) || (key == "type" && value == "message")));
    rest.sort_keys();
    for mut part in parts {
        let mut rest = std::mem::take(&mut rest);
        let text = match part["type"].as_str().unwrap_or_default() {
            "text" | "input_text" | "output_text" => part["text"].take(),
            "tool_use" | "tool_result" => {
                rest.insert("part".into(), part);
                "".into()
            }
            _ => return Err(PassReason::NotText),
        };
        let Value::String(text) = text else { return Err(PassReason::Unreadable) };
        turns.push(Turn { role: role.clone(), text, rest });
    }
    Ok(())
}
