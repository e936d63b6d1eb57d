//! Any OpenAI-compatible chat endpoint.

mod chat;
mod extras;
mod relay;
mod reply;

pub use self::chat::{Chat, cost_of};
pub use self::relay::Relayed;
