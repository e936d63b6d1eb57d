//! Any OpenAI-compatible chat endpoint.

mod chat;
mod extras;
mod meter;
mod relay;
mod reply;

pub use self::chat::Chat;
pub use self::meter::Meter;
pub use self::relay::Relayed;
