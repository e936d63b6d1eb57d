//! What both servers share: listeners, TLS, tokens, logs and shutdown.

#[cfg(not(unix))]
compile_error!("emb-gam runs on Linux and macOS; on Windows, use WSL");

mod connection;
#[doc(hidden)]
pub mod deadline;
#[doc(hidden)]
pub mod dial;
mod exit;
mod gzip;
mod lifecycle;
#[doc(hidden)]
pub mod limits;
mod listener;
mod logs;
#[doc(hidden)]
pub mod protobuf;
mod recorder;
mod room;
mod server;
mod tls;
mod tokens;
mod trace;
mod uploads;
mod vital;

pub use exit::exit_code;
#[doc(hidden)]
pub use exit::{end_on_signals_as_pid_1, run_server};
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
#[doc(hidden)]
pub use vital::Vital;
