//! What both servers share: listeners, TLS, tokens, logs and shutdown.

#[cfg(not(unix))]
compile_error!("emb-gam runs on Linux and macOS; on Windows, use WSL");

mod connection;
pub mod deadline;
pub mod dial;
mod exit;
mod lifecycle;
pub mod limits;
mod listener;
mod logs;
mod origin;
pub mod pace;
pub mod protobuf;
mod recorder;
mod room;
mod server;
mod tls;
mod tokens;
mod trace;
mod uploads;
mod vital;

pub use exit::{end_on_signals_as_pid_1, exit_code, run_server};
pub use lifecycle::{Lifecycle, StopSignals};
pub use listener::{Listener, listening_address};
pub use logs::{LogArgs, log_warnings};
pub use recorder::install_recorder;
pub use server::{CONNECTION_WINDOW, GrpcServices, MAX_FRAME, STREAM_WINDOW, Server};
pub use tls::{ClientTls, ServerTls};
pub use tokens::{Security, Tokens};
pub use trace::TraceContext;
pub use vital::Vital;
