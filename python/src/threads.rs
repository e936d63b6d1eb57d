//! Work beside the interpreter, and what Ctrl-C and a fork do to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pyo3::prelude::*;

use crate::Error;

const BETWEEN_SIGNALS: Duration = Duration::from_millis(50);

/// All of a process's teachers share one runtime, whose threads a fork does not copy.
pub(crate) fn refuse_after_fork() -> anyhow::Result<()> {
    static FIRST: std::sync::OnceLock<u32> = std::sync::OnceLock::new();
    anyhow::ensure!(
        *FIRST.get_or_init(std::process::id) == std::process::id(),
        "this process was forked from one that had loaded a fallback, and cannot load another; \
         start workers with multiprocessing.get_context(\"spawn\")"
    );
    Ok(())
}

/// Runs `work` on another thread, while this one watches for signals. If one raises, the flag tells
/// `work` to stop.
pub(crate) fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&AtomicBool) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let (is_abandoned, (sender, mut outcome)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let flag = is_abandoned.clone();
    std::thread::Builder::new().spawn(move || drop(sender.send(work(&flag))))?;
    loop {
        let outcome = &mut outcome;
        match py.detach(move || outcome.recv_timeout(BETWEEN_SIGNALS)) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new_err("emb-gam has panicked; standard error says where"));
            }
            Err(RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed))?
            }
        }
    }
}
