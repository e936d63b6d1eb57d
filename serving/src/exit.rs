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
