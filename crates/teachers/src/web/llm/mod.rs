//! Any OpenAI-compatible chat endpoint.

mod chat;
mod extras;
mod forms;
mod label;
mod relay;
mod reply;

pub use self::chat::Chat;
pub use self::relay::{Recognised, Relayed};
