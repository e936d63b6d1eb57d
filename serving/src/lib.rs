//! What both servers share: listeners, TLS, tokens, logs and shutdown.

mod exit;

pub use exit::exit_code;
