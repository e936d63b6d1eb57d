//! The native half of the Python package `embgam`. `embgam/_native.pyi` has its types.

mod answers;
mod engine;
mod texts;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(embgam, Error, PyException, "A failure, with the command line's message.");

fn raise(error: impl Into<anyhow::Error>) -> PyErr {
    Error::new_err(format!("{:#}", error.into()))
}

/// Runs one of the two programs, and gives its exit status.
#[pyfunction]
fn run(py: Python<'_>, program: &str, arguments: Vec<OsString>) -> u8 {
    let main =
        if program == "bert-fallback" { emb_gam_cli::bert_fallback } else { emb_gam_cli::emb_gam };
    let arguments = [vec![program.into()], arguments].concat();
    let has_failed = py.detach(|| main(arguments) != ExitCode::SUCCESS);
    // Python's exit knows nothing of Rust's buffer.
    let _ = std::io::stdout().flush();
    has_failed.into()
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<answers::Answers>()?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<texts::Texts>()?;
    module.add_function(wrap_pyfunction!(run, module)?)
}
