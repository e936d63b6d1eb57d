//! Logs on stderr, as text or JSON.

use std::io::{IsTerminal, stderr};
use std::sync::Mutex;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

/// Lines are written on a thread of their own, and dropped while this many wait for it. So a log
/// that is full, closed or not read stops nothing.
const WAITING_LINES: usize = 4096;

static WRITER: Mutex<Option<WorkerGuard>> = Mutex::new(None);

#[derive(clap::Args, Clone, Debug, Default)]
pub struct LogArgs {
    /// How to write logs; RUST_LOG chooses which
    #[arg(long, value_enum, default_value_t, env = "EMBGAM_LOG_FORMAT")]
    log_format: LogFormat,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

impl LogArgs {
    /// Does nothing if the process already has a logger.
    pub fn install(&self) {
        let ours = "warn,emb_gam=info,bert_fallback=info";
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(ours));
        let (lines, writer) =
            NonBlockingBuilder::default().buffered_lines_limit(WAITING_LINES).finish(stderr());
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(lines);
        let logs = logs.log_internal_errors(false);
        let installed = match self.log_format {
            LogFormat::Text => logs.with_ansi(stderr().is_terminal()).with_target(false).try_init(),
            LogFormat::Json => logs.json().flatten_event(true).try_init(),
        };
        if let (Ok(()), Ok(mut kept)) = (installed, WRITER.lock()) {
            *kept = Some(writer);
        }
    }
}

/// Writes the lines that wait, for a second at most. None is written afterwards.
pub(crate) fn flush() {
    drop(WRITER.lock().map(|mut writer| writer.take()));
}

/// For a command that is no server, but whose teacher logs why it failed.
pub fn log_warnings() {
    let logs = tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false);
    let logs = logs.with_max_level(tracing::Level::WARN).without_time().with_target(false);
    // A second call changes nothing.
    let _ = logs.log_internal_errors(false).try_init();
}
