//! Work beside the interpreter, and what Ctrl-C and a fork do to it.

use std::panic::{AssertUnwindSafe, catch_unwind};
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
        "this process was forked from one that had loaded a teacher, and cannot load another; \
         start workers with multiprocessing.get_context(\"spawn\")"
    );
    Ok(())
}

/// The labels that a function has given so far, and each text's probabilities in their order.
pub(crate) type Heard = (Vec<String>, Vec<Option<Vec<f32>>>);

/// The thread that waits in Python, as its work sees it.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) has_left: Arc<AtomicBool>,
    requests: mpsc::Sender<Request>,
}

enum Request {
    Ask(Vec<String>, mpsc::Sender<Heard>),
    Finish,
}

impl Caller {
    /// Has it call the teacher. `None` if that raised, or the caller has left.
    pub(crate) fn ask(&self, texts: &[&str]) -> Option<Heard> {
        let (texts, (sender, reply)) = (texts.iter().map(|&it| it.to_owned()), mpsc::channel());
        self.requests.send(Request::Ask(texts.collect(), sender)).ok()?;
        reply.recv().ok()
    }
}

/// Runs `work` on another thread, while this one watches for signals and calls `teacher` for it.
/// So a teacher has its caller's thread, where Ctrl-C reaches it. After an exception, `work` is
/// told to stop.
pub(crate) fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    teacher: Option<&Bound<'_, PyAny>>,
    work: impl FnOnce(&Caller) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let (has_left, (sender, mut requests)) = (Arc::<AtomicBool>::default(), mpsc::channel());
    let caller = Caller { has_left: has_left.clone(), requests: sender };
    let worker = std::thread::Builder::new().spawn(move || {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&caller)));
        let _ = caller.requests.send(Request::Finish);
        outcome
    })?;
    let leave = |_: &PyErr| has_left.store(true, Ordering::Relaxed);
    loop {
        let requests = &mut requests;
        match py.detach(move || requests.recv_timeout(BETWEEN_SIGNALS)) {
            Ok(Request::Ask(texts, reply)) => {
                let teacher = teacher.expect("work asks only if there is a teacher");
                let heard = teacher.call1((texts,)).and_then(|heard| heard.extract());
                drop(reply.send(heard.inspect_err(leave)?));
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals().inspect_err(leave)?,
            Ok(Request::Finish) | Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    py.detach(|| worker.join().flatten())
        .unwrap_or_else(|_| Err(Error::new_err("emb-gam has panicked; standard error says where")))
}
