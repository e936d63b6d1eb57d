//! Logs on stderr, as text or JSON.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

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
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
        let _ = match self.log_format {
            LogFormat::Text => logs.with_ansi(stderr().is_terminal()).with_target(false).try_init(),
            LogFormat::Json => logs.json().flatten_event(true).try_init(),
        };
    }
}

/// For a command that is no server, but whose teacher logs why it failed.
pub fn log_warnings() {
    let logs = tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false);
    let logs = logs.with_max_level(tracing::Level::WARN).without_time().with_target(false);
    // A second call changes nothing.
    let _ = logs.try_init();
}
