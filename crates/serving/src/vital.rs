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

#[cfg(test)]
mod tests {
    use crate::Lifecycle;

    #[tokio::test]
    async fn a_background_task_that_panics_fails_the_health_checks() {
        let lifecycle = Lifecycle::default();
        lifecycle.set_ready(true);
        lifecycle.spawn(async {});
        tokio::task::yield_now().await;
        assert!(lifecycle.is_live() && lifecycle.is_ready());
        lifecycle.spawn(async { panic!("on purpose") });
        tokio::task::yield_now().await;
        assert!(!lifecycle.is_live() && !lifecycle.is_ready());
    }
}
