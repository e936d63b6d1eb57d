//! An LLM behind a proxy, which is only ever sent what a client has sent.

mod endpoint;
mod task;

pub use self::endpoint::{Endpoint, Upload};
pub use self::task::{Task, TaskConfig};
