//! No background task may die unseen.

use std::sync::LazyLock;

use tokio::sync::watch;

pub(crate) static IS_LIVE: LazyLock<watch::Sender<bool>> =
    LazyLock::new(|| watch::Sender::new(true));

/// A task or thread holds this. If it panics, the process's health checks fail from then on.
pub struct Vital(&'static str);

impl Vital {
    pub fn new(what: &'static str) -> Self {
        Self(what)
    }
}

impl Drop for Vital {
    fn drop(&mut self) {
        if std::thread::panicking() {
            IS_LIVE.send_replace(false);
            tracing::error!("{} has died, so this process is unhealthy; restart it", self.0);
        }
    }
}
