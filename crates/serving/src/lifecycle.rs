//! Whether a server is ready, whether it is stopping, and whether it still has work.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::vital::{IS_LIVE, Vital};

#[derive(Clone, Default)]
pub struct Lifecycle {
    ready: watch::Sender<bool>,
    stopping: CancellationToken,
    last_call: CancellationToken,
    work: TaskTracker,
}

impl Lifecycle {
    pub fn is_ready(&self) -> bool {
        *self.ready.borrow() && self.is_live()
    }

    /// False once any background task of the process has died.
    pub fn is_live(&self) -> bool {
        *IS_LIVE.borrow()
    }

    /// Resolves when a drain is about to run out of time: answer now, with what there is.
    pub async fn last_call(&self) {
        self.last_call.cancelled().await;
    }

    pub(crate) fn give_last_call(&self) {
        self.last_call.cancel();
    }

    /// A server that is stopping never becomes ready again.
    pub fn set_ready(&self, ready: bool) {
        self.ready.send_modify(|current| *current = ready && !self.stopping.is_cancelled());
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Resolves once the server has begun to drain.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.stopping.clone().cancelled_owned()
    }

    /// Runs a background task until the server begins to drain. If it panics, the health checks fail.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async {
            let _vital = Vital::new("a background task");
            task.await;
        }));
    }

    /// A drain waits until this guard is dropped.
    pub fn working(&self) -> impl Send + use<> {
        self.work.token()
    }

    pub(crate) fn watch_ready(&self) -> watch::Receiver<bool> {
        self.ready.subscribe()
    }

    pub(crate) fn stop(&self) {
        self.stopping.cancel();
        self.set_ready(false);
    }

    /// Resolves once there has been no work for `grace`, which lets the last replies leave.
    pub(crate) async fn idle_for(&self, grace: Duration) {
        self.work.close();
        loop {
            self.work.wait().await;
            tokio::time::sleep(grace).await;
            if self.work.is_empty() {
                return;
            }
        }
    }
}

/// SIGTERM and SIGINT, which stop killing the process once this exists.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn install() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
