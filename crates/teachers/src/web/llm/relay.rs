//! Passes a client's own chat requests on, and recognises those that ask for our classification.

use bytes::Bytes;
use emb_gam_cascade::teacher::{Failure, Priority, Reply};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;

use super::reply::Completion;
use super::{COMPLETIONS, Chat, plain};

/// A request with any other key may want more than a label, so a cheap tier does not answer it.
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

    /// The text, if the request is our model, our prompt and one text.
    pub fn text_of<'r>(&self, request: &'r Value) -> Option<&'r str> {
        let content = |message: &'r Value, roles: &[&str]| {
            let part = match message["content"].as_array().map(Vec::as_slice) {
                Some([part]) if part["type"] == "text" => &part["text"],
                _ => &message["content"],
            };
            part.as_str().filter(|_| roles.iter().any(|role| message["role"] == *role))
        };
        let [prompt, text] = request["messages"].as_array()?.as_slice() else { return None };
        let is_harmless = |(key, value): (&String, &Value)| {
            HARMLESS_KEYS.contains(&key.as_str())
                || value.is_null()
                || *value == false
                || (key == "n" && *value == 1)
        };
        let is_ours = request["model"] == self.model()
            && plain(content(prompt, &["system", "developer"])?) == plain(&self.prompt)
            && request.as_object()?.iter().all(is_harmless);
        content(text, &["user"]).filter(|_| is_ours)
    }

    /// The label as the configuration spells it.
    pub fn spelling<'l>(&'l self, label: &'l str) -> &'l str {
        emb_gam_core::labels::find(&self.facts.labels, label)
            .map_or(label, |at| &self.facts.labels[at])
    }

    /// Sends the body once, with our key and none of the client's headers but `passed_on`. The
    /// client does its own retrying.
    pub async fn relay(
        &self,
        body: Bytes,
        passed_on: HeaderMap,
        deadline: Option<std::time::Instant>,
    ) -> Result<Relayed, Failure> {
        let request = self.client.request(Method::POST, &COMPLETIONS).headers(passed_on);
        let _waiting = self.client.admit(&[&[""]], Priority::Request, deadline)?;
        let (response, place) =
            self.client.send(request.header(CONTENT_TYPE, "application/json").body(body)).await?;
        let (status, mut headers) = (response.status(), response.headers().clone());
        KEPT_BACK.into_iter().for_each(|name| drop(headers.remove(name)));
        let body = response.bytes_stream().map(move |chunk| {
            let _held_to_the_end = &place;
            chunk.or(Err(Failure::Unavailable))
        });
        Ok(Relayed { status, headers, body: body.boxed() })
    }

    /// Counts the reply to a request that [`Self::text_of`] recognised, and gives its label in the
    /// order of `labels`.
    pub fn read(&self, body: &[u8], labels: &[String]) -> Option<Reply> {
        let completion = Completion::parse(body)?;
        self.count_usage(completion.usage);
        Some(self.counted(completion.answer(labels)))
    }
}
