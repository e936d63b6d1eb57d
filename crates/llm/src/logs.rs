//! Past calls to an LLM, as people have logged them: `messages` lists, LiteLLM's and Langfuse's
//! exports, and a Batch's input and output.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::{Value, json};

use crate::digest::Digest;
use crate::tasks::{Naming, Template};
use crate::wire::{Api, Outcome, Part, Request, Said, plain_prompt};

/// Where a row has the request as it was sent.
const BODIES: [&str; 4] = ["body", "proxy_server_request", "request", "input"];
const REPLIES: [&str; 3] = ["response", "output", "completion"];
/// Fewer texts may share a beginning by chance.
const FEWEST_FOR_A_TEMPLATE: usize = 16;

#[derive(Default)]
pub struct Log {
    calls: Vec<Call>,
    /// A Batch's output, by `custom_id`.
    outputs: HashMap<String, Outcome>,
    /// Many calls have the same prompt.
    turns: HashSet<Rc<str>>,
    other_rows: usize,
}

struct Call {
    slots: Vec<(Digest, Rc<str>)>,
    prompt: Digest,
    outcome: Option<Outcome>,
    id: Option<String>,
}

/// The calls of one task.
pub struct LoggedTask {
    /// Each text with its reply: the label that a proxy would give it, or else all that it says.
    pub rows: Vec<(String, String)>,
    pub template: Template,
    pub other_rows: usize,
    /// Those that failed, where others have replies.
    pub unanswered: usize,
    pub lacks_output: bool,
}

impl Log {
    /// Whether a file that starts with this row is a log.
    pub fn may_start_with(row: &Value) -> bool {
        let has = |keys: &[&str]| keys.iter().any(|key| row.get(key).is_some());
        let is_output = has(&["custom_id"]) && has(&["response"]);
        let is_traced = has(&["traceId", "trace_id", "call_type"]) && has(&["input", "messages"]);
        !has(&["text"]) && (is_output || is_traced || request_in(row).is_some())
    }

    pub fn add(&mut self, row: &Value) {
        let id = row["custom_id"].as_str().map(str::to_owned);
        let reply =
            REPLIES.iter().map(|key| &row[key]).find(|it| !it.is_null() && **it != json!({}));
        let has_failed = row["status"] == "failure"
            || row["level"] == "ERROR"
            || row["response"]["status_code"].as_u64().is_some_and(|code| code >= 300);
        let mut outcome = if has_failed { Some(Outcome::Failed) } else { reply.map(outcome_of) };
        // Langfuse's other observations repeat their generations.
        let is_a_span = ["traceId", "trace_id"].iter().any(|key| row.get(key).is_some())
            && row["type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("generation"));
        let request = request_in(row).filter(|_| !is_a_span).and_then(|(api, mut body)| {
            let messages = body.get_mut("messages").and_then(Value::as_array_mut);
            let messages = messages.filter(|_| outcome.is_none() && id.is_none());
            if let Some(last) = messages.and_then(|all| all.pop_if(|it| it["role"] == "assistant"))
            {
                outcome = Some(outcome_of(&last));
            }
            Request::read(api, body).ok()
        });
        match (request, id) {
            (Some(request), id) => {
                let slots = request.slots(Digest::default()).into_iter();
                let slots = slots.map(|(key, turn)| (key, self.shared(turn))).collect();
                let first = request.turns.first().map(|turn| plain_prompt(&turn.text));
                self.calls.push(Call { slots, prompt: Digest::of(first), outcome, id });
            }
            (None, Some(id)) if row.get("response").is_some() => {
                // A line that failed may have been sent again in a later batch.
                let known = self.outputs.entry(id).or_insert(Outcome::Failed);
                outcome.into_iter().filter(|it| *it != Outcome::Failed).for_each(|it| *known = it);
            }
            (None, _) => self.other_rows += 1,
        }
    }

    fn shared(&mut self, turn: &str) -> Rc<str> {
        let turn = self.turns.get(turn).cloned().unwrap_or_else(|| turn.into());
        self.turns.insert(turn.clone());
        turn
    }

    /// The one with the most texts, among those with this prompt if there are any.
    pub fn task(&self, prompt: Option<&str>) -> Option<LoggedTask> {
        let prompt = prompt.map(|prompt| Digest::of([plain_prompt(prompt)]));
        let mut groups = HashMap::<Digest, (bool, HashSet<&str>, usize)>::new();
        for call in &self.calls {
            for (rank, (key, turn)) in call.slots.iter().enumerate() {
                let new = || (Some(call.prompt) == prompt, HashSet::new(), rank);
                groups.entry(*key).or_insert_with(new).1.insert(turn);
            }
        }
        let (key, (_, turns, _)) =
            groups.iter().max_by_key(|(key, (is_wanted, turns, rank))| {
                (*is_wanted && turns.len() > 1, turns.len(), std::cmp::Reverse(*rank), key.number())
            })?;
        let template = match turns.len() >= FEWEST_FOR_A_TEMPLATE {
            true => Template::around(turns.iter().copied()),
            false => Template::default(),
        };
        let calls = self.calls.iter().filter_map(|call| {
            let (_, turn) = call.slots.iter().find(|slot| slot.0 == *key)?;
            let outcome = call.outcome.as_ref().or_else(|| self.outputs.get(call.id.as_ref()?));
            Some((template.text_in(turn)?, outcome.filter(|it| **it != Outcome::Failed)))
        });
        let mut calls: Vec<_> = calls.collect();
        let (count, has_replies) = (calls.len(), calls.iter().any(|call| call.1.is_some()));
        calls.retain(|call| call.1.is_some() || !has_replies);
        let naming = Naming::usual(calls.iter().filter_map(|call| said(call.1)).take(64));
        let row = |&(text, outcome): &(&str, _)| {
            let whole = |parts: &[Part]| parts.iter().map(Part::content).collect();
            let reply =
                said(outcome).map(|it| naming.bare_label(it).unwrap_or_else(|| whole(&it.parts)));
            (text.to_owned(), reply.unwrap_or_default())
        };
        Some(LoggedTask {
            rows: calls.iter().map(row).collect(),
            other_rows: self.other_rows + self.calls.len() - count,
            unanswered: count - calls.len(),
            lacks_output: !has_replies && self.calls.iter().any(|call| call.id.is_some()),
            template,
        })
    }
}

fn said(outcome: Option<&Outcome>) -> Option<&Said> {
    outcome?.said()
}

/// Exports hold JSON within strings, and some within those again.
fn unpacked(value: &Value) -> Value {
    let packed = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[', '"']));
    let inner = packed.and_then(|text| serde_json::from_str(text).ok());
    inner.map_or_else(|| value.clone(), |inner| unpacked(&inner))
}

fn request_in(row: &Value) -> Option<(Api, Value)> {
    let is_chat = |list: &Value| list[0]["role"].is_string();
    let as_sent = BODIES.iter().find_map(|key| {
        let body = unpacked(&row[key]);
        let body = body.get("body").map(unpacked).unwrap_or(body);
        let api = match body {
            _ if is_chat(&body["messages"]) && body.get("system").is_some() => Api::Messages,
            _ if is_chat(&body["messages"]) => Api::Chat,
            _ if body["model"].is_string() && !body["input"].is_null() => Api::Responses,
            _ => return None,
        };
        Some((api, body))
    });
    let (api, sent) = as_sent.or_else(|| {
        let messages = ["messages", "input"].iter().map(|key| unpacked(&row[key])).find(is_chat)?;
        Some((Api::Messages, json!({"system": row["system"], "messages": messages})))
    })?;
    // Gateways add keys of their own to each call, so only those that set a task are kept.
    let kept = ["messages", "system", "input", "instructions", "response_format", "text", "tools"];
    let mut body = Value::from_iter(kept.map(|key| (key, sent[key].clone())));
    let names = ["model", "providedModelName", "provided_model_name"].map(|key| &row[key]);
    body["model"] = [&sent["model"]].into_iter().chain(names).find_map(Value::as_str).into();
    Some((api, body))
}

fn outcome_of(logged: &Value) -> Outcome {
    let whole = unpacked(logged);
    let whole = whole.get("body").map(unpacked).unwrap_or(whole);
    let message = |message: &Value| (Api::Chat, json!({"choices": [{"message": message}]}));
    let (api, whole) = match whole {
        _ if whole["choices"].is_array() || whole["error"].is_object() => (Api::Chat, whole),
        _ if whole["output"].is_array() => (Api::Responses, whole),
        _ if whole["stop_reason"].is_string() => (Api::Messages, whole),
        _ if whole["role"].is_string() => message(&whole),
        _ if whole[0]["role"].is_string() && whole[0]["type"].is_null() => message(&whole[0]),
        _ if whole[0]["type"].is_string() => (Api::Responses, json!({"output": whole})),
        Value::String(_) => message(&json!({"content": whole})),
        other => message(&json!({"content": other.to_string()})),
    };
    api.hear(&whole).outcome
}
