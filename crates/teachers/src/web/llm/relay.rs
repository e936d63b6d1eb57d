//! Passes a client's own chat requests on, and recognises those that ask for our classification.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use bytes::Bytes;
use emb_gam_cascade::teacher::{Failure, Priority, Reply};
use emb_gam_llm::{Api, Digest, Outcome, PassReason, Request, Said, Turn, plain_prompt};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::chat::{COMPLETIONS, Chat};
use super::reply::Completion;
use crate::watch::locked;

/// A client may set these as it likes.
const SAMPLING_KEYS: [&str; 2] = ["temperature", "top_p"];
/// With these a request is still our classification, but may want more than a label.
const SHAPING_KEYS: [&str; 6] = [
    "response_format",
    "logprobs",
    "top_logprobs",
    "stop",
    "frequency_penalty",
    "presence_penalty",
];
/// Those that belong to one connection, or to the router's own account.
const KEPT_BACK: [&str; 4] = ["connection", "keep-alive", "transfer-encoding", "set-cookie"];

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

    /// The text of a request with our model and prompt, whatever its options.
    pub fn text_in<'r>(&self, request: &'r Request) -> Option<&'r str> {
        let is_from =
            |turn: &Turn, role| turn.role == role && turn.rest.keys().all(|it| it == "name");
        let (prompt, text) = match &request.turns[..] {
            [prompt, text] if is_from(prompt, "system") => (&*prompt.text, text),
            [text] => ("", text),
            _ => return None,
        };
        let is_ours = request.model == self.model()
            && is_from(text, "user")
            && plain_prompt(prompt) == plain_prompt(&self.prompt);
        self.template.text_in(&text.text).filter(|_| is_ours)
    }

    /// The text, if a cheap tier may answer the request.
    pub fn recognise<'r>(&self, request: &'r Request) -> Result<&'r str, PassReason> {
        let text = self.text_in(request).ok_or(PassReason::OtherPrompt)?;
        if self.other_options(request).next().is_some() {
            Err(PassReason::OtherOptions)
        } else {
            Ok(text)
        }
    }

    /// Whether it can cost no more than our classification does.
    pub fn is_ours(&self, request: &Request) -> bool {
        self.text_in(request).is_some()
            && self.other_options(request).all(|key| SHAPING_KEYS.contains(&key))
    }

    fn other_options<'r>(&self, request: &'r Request) -> impl Iterator<Item = &'r str> {
        let options = request.options.iter().map(|(key, value)| (key.as_str(), value));
        let others = options.filter(|&(key, value)| self.options.get(key) != Some(value));
        others.map(|(key, _)| key).filter(|key| !SAMPLING_KEYS.contains(key))
    }

    /// What the LLM has lately replied to such requests, when it meant this label and no more.
    pub fn form_of(&self, request: &Request, label: &str) -> Option<Said> {
        locked(&self.forms).get(&form_key(request, label))?.value.clone()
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

    /// Counts the reply to a request that it has recognised, and gives its label in the order of `labels`.
    pub fn read(&self, request: &Request, whole: &Value, labels: &[String]) -> Option<Reply> {
        let completion = Completion::deserialize(whole).ok()?;
        let (reply, is_all) = completion.read(labels);
        if let Some(class) = reply.under(self.facts.head) {
            let form = match Api::Chat.hear(whole).outcome {
                Outcome::Said(said) if is_all && said.beside.is_null() => {
                    let model =
                        if said.model.is_empty() { self.model().into() } else { said.model };
                    Some(Said { model, ..said })
                }
                _ => None,
            };
            locked(&self.forms).entry(form_key(request, &labels[class])).or_default().see(form);
        }
        self.count_usage(completion.usage());
        Some(self.counted(reply))
    }
}

/// Its options are among the configured ones, so their names tell them apart.
fn form_key(request: &Request, label: &str) -> Digest {
    let keys = request.options.keys().map(String::as_str);
    Digest::of(keys.filter(|key| !SAMPLING_KEYS.contains(key)).chain([label]))
}
