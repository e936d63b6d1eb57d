//! What LLM clients send and get, and the classification tasks in that traffic.
//!
//! A task is a set of requests that are the same but for one span of text, and whose replies come
//! from a small closed set. Nothing here touches the network.

mod digest;
pub mod label;
pub mod logs;
mod reason;
pub mod tasks;
mod wire;

pub use digest::Digest;
pub use reason::{PassReason, Passed};
pub use wire::{Api, Heard, Outcome, Part, Request, Said, Turn, Usage, Written, plain_prompt};
