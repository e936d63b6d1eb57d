//! What both servers share: listeners, TLS, tokens, logs and shutdown.

#[doc(hidden)]
pub mod dial;
mod exit;
mod lifecycle;
#[doc(hidden)]
pub mod limits;
mod listener;
mod logs;
mod recorder;
mod server;
mod tls;
mod tokens;
mod trace;

pub use exit::exit_code;
pub use lifecycle::{Lifecycle, StopSignals};
pub use listener::Listener;
#[doc(hidden)]
pub use listener::listening_address;
pub use logs::LogArgs;
#[doc(hidden)]
pub use logs::log_warnings;
pub use recorder::install_recorder;
pub use server::{CONNECTION_WINDOW, GrpcServices, MAX_FRAME, STREAM_WINDOW, Security, Server};
pub use tls::{ClientTls, ServerTls};
pub use tokens::Tokens;
pub use trace::TraceContext;
