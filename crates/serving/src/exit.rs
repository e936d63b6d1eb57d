//! How both binaries end.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

/// How long a server that has stopped waits for its threads.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Runs a server to its end. A thread that cannot be interrupted, such as one that loads a model,
/// does not keep the process alive after it.
pub fn run_server(server: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.block_on(server)?;
    std::thread::spawn(|| {
        std::thread::sleep(LAST_WAIT);
        // SAFETY: it only ends the process. `exit` would tear ONNX Runtime down while it runs.
        unsafe { libc::_exit(0) }
    });
    Ok(())
}

/// The first process of a container gets only the signals that it has a handler for.
pub fn end_on_signals_as_pid_1() {
    extern "C" fn end(signal: libc::c_int) {
        // SAFETY: `_exit` may be called from a signal handler.
        unsafe { libc::_exit(128 + signal) }
    }
    for signal in [libc::SIGTERM, libc::SIGINT].into_iter().filter(|_| std::process::id() == 1) {
        // SAFETY: `end` has a handler's signature, and lives as long as the process.
        unsafe { libc::signal(signal, end as *const () as libc::sighandler_t) };
    }
}

/// Prints the error and its causes once. A reader that closed our stdout is no failure.
pub fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    crate::logs::flush();
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let cause = error.downcast_ref::<io::Error>();
    if cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    // Unlike `eprintln!`, this outlives a closed stderr.
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
