//! The three APIs: reading their requests and replies, and answering in their shape.

mod chat;
mod events;
mod messages;
mod reply;
mod request;
mod responses;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::reply::{Heard, Outcome, Part, Said, Usage};
pub use self::request::{Api, Request, Turn, plain_prompt};

/// A reply of our own.
pub struct Written {
    pub id: String,
    pub content_type: &'static str,
    pub body: String,
}

impl Api {
    /// A reply's body as one value, whether it came whole or as server-sent events.
    pub fn whole(self, body: &[u8]) -> Value {
        if body.trim_ascii_start().starts_with(b"{") {
            return serde_json::from_slice(body).unwrap_or_default();
        }
        let events = events::read(body);
        match self {
            Self::Chat => chat::assemble(events),
            Self::Responses => responses::assemble(events),
            Self::Messages => messages::assemble(events),
        }
    }

    pub fn hear(self, whole: &Value) -> Heard {
        let outcome = match self {
            _ if !whole["error"].is_null() => Outcome::Failed,
            Self::Chat => chat::read(whole),
            Self::Responses => responses::read(whole),
            Self::Messages => messages::read(whole),
        };
        Heard::new(outcome, whole)
    }
}

impl Request {
    /// What the LLM has said before, as the reply to this request.
    pub fn answer(&self, said: &Said) -> Written {
        let whole = match self.api {
            Api::Chat => chat::write(said),
            Api::Responses => responses::write(said, self),
            Api::Messages => messages::write(said),
        };
        let id = whole["id"].as_str().unwrap_or_default().to_owned();
        let events = match self.api {
            _ if !self.is_streamed => {
                return Written { id, content_type: "application/json", body: whole.to_string() };
            }
            Api::Chat => chat::stream(whole, self.streams_usage),
            Api::Responses => responses::stream(whole),
            Api::Messages => messages::stream(whole),
        };
        Written { id, content_type: "text/event-stream", body: events }
    }
}
