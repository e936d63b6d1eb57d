//! Passes a client's own chat requests on, and recognises those that ask for our classification.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use bytes::Bytes;
use emb_gam_cascade::teacher::{Failure, Priority, Reply};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;

use super::chat::{COMPLETIONS, Chat, locked, plain};
use super::reply::Completion;

/// These change nothing that a cheap answer would have to imitate.
const HARMLESS_KEYS: [&str; 11] = [
    "model",
    "messages",
    "stream",
    "stream_options",
    "temperature",
    "top_p",
    "seed",
    "max_tokens",
    "max_completion_tokens",
    "user",
    "metadata",
];
/// With these a request is still our classification, but may want more than a label.
const SHAPING_KEYS: [&str; 7] = [
    "response_format",
    "logprobs",
    "top_logprobs",
    "stop",
    "store",
    "frequency_penalty",
    "presence_penalty",
];
/// Those that belong to one connection, or to the router's own account.
const KEPT_BACK: [&str; 4] = ["connection", "keep-alive", "transfer-encoding", "set-cookie"];

/// A request with our model, our prompt and one text.
#[derive(Clone, Copy)]
pub struct Recognised<'r> {
    pub text: &'r str,
    /// A cheap tier may answer it.
    pub is_plain: bool,
}

/// The endpoint's reply, as it came.
pub struct Relayed {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: BoxStream<'static, Result<Bytes, Failure>>,
}

impl Chat {
    pub fn model(&self) -> &str {
        &self.facts.name
    }

    pub fn has_key(&self) -> bool {
        self.client.tokens.is_some()
    }

    pub fn recognise<'r>(&self, request: &'r Value) -> Option<Recognised<'r>> {
        let has_only = |object: &Value, keys: &[&str]| {
            let is_known =
                |(key, value): (&String, &Value)| keys.contains(&&**key) || value.is_null();
            object.as_object().is_some_and(|fields| fields.iter().all(is_known))
        };
        let content = |message: &'r Value, roles: &[&str]| {
            let part = match message["content"].as_array().map(Vec::as_slice) {
                Some([part]) if part["type"] == "text" && has_only(part, &["type", "text"]) => {
                    &part["text"]
                }
                _ => &message["content"],
            };
            let has_role = roles.iter().any(|role| message["role"] == *role);
            part.as_str().filter(|_| has_role && has_only(message, &["role", "content", "name"]))
        };
        let [prompt, text] = request["messages"].as_array()?.as_slice() else { return None };
        let is_harmless = |(key, value): &(&String, &Value)| {
            HARMLESS_KEYS.contains(&key.as_str())
                || value.is_null()
                || **value == false
                || (*key == "n" && **value == 1)
                || self.options.get(*key) == Some(value)
        };
        let others: Vec<_> = request.as_object()?.iter().filter(|one| !is_harmless(one)).collect();
        let is_ours = request["model"] == self.model()
            && plain(content(prompt, &["system", "developer"])?) == plain(&self.prompt)
            && others.iter().all(|(key, _)| SHAPING_KEYS.contains(&key.as_str()));
        let text = content(text, &["user"]).filter(|_| is_ours)?;
        Some(Recognised { text, is_plain: others.is_empty() })
    }

    /// What the LLM has lately replied to plain requests, when it meant this label and no more.
    pub fn form_of(&self, label: &str) -> Option<String> {
        locked(&self.forms).of(label)
    }

    /// Sends the body once, with our key and none of the client's headers but `passed_on`. The
    /// client does its own retrying. Other chat than ours must not hold classification back, so it
    /// has no part in the limits on calls.
    pub async fn relay(
        &self,
        body: Bytes,
        is_ours: bool,
        passed_on: HeaderMap,
        deadline: Option<Instant>,
    ) -> Result<Relayed, Failure> {
        let request = self.client.request(Method::POST, &COMPLETIONS).headers(passed_on);
        let request = request.header(CONTENT_TYPE, "application/json").body(body);
        let (response, place) = if is_ours {
            let _waiting = self.client.admit(&[&[""]], Priority::Request, deadline)?;
            let sent = self.client.send(request).await;
            if !sent.as_ref().is_ok_and(|(response, _)| response.status().is_success()) {
                self.client.is_in_doubt.store(true, Relaxed);
            }
            sent.map(|(response, place)| (response, Some(place)))?
        } else {
            (self.client.send_out_of_turn(request).await?, None)
        };
        let (status, mut headers) = (response.status(), response.headers().clone());
        KEPT_BACK.into_iter().for_each(|name| drop(headers.remove(name)));
        let body = response.bytes_stream().map(move |chunk| {
            let _held_to_the_end = &place;
            chunk.or(Err(Failure::Unavailable))
        });
        Ok(Relayed { status, headers, body: body.boxed() })
    }

    /// Counts the reply to a plain request, and gives its label in the order of `labels`.
    pub fn read(&self, body: &[u8], labels: &[String]) -> Option<Reply> {
        let completion = Completion::parse(body)?;
        let (reply, form) = completion.read(labels);
        if let Some(class) = reply.under(self.facts.head) {
            locked(&self.forms).see(&labels[class], form);
        }
        self.count_usage(completion.tokens());
        Some(self.counted(reply))
    }
}
