//! The native half of the Python package `embgam`. `embgam/_native.pyi` has its types.

mod answers;
mod engine;
mod function;
mod table;
mod texts;
mod threads;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::function::Described;
use crate::threads::{interruptibly, refuse_after_fork};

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

/// Gives what `emb-gam learn` prints. `rows` are texts and their labels, in place of a file.
#[pyfunction]
fn learn(
    py: Python<'_>,
    flags: Vec<OsString>,
    rows: Option<Vec<(String, String)>>,
    teacher: Option<&Bound<'_, PyAny>>,
) -> PyResult<String> {
    let described: Option<Described> = teacher.map(|it| it.extract()).transpose()?;
    interruptibly(py, teacher, move |caller| {
        let function = described.map(|it| it.called_by(caller));
        refuse_after_fork().map_err(raise)?;
        let pool = rayon::ThreadPoolBuilder::new().build().map_err(raise)?;
        pool.install(|| emb_gam_cli::learn(flags, rows, function, &caller.has_left)).map_err(raise)
    })
}

/// The texts that `learn` would ask a teacher about, unless it would refuse to start.
#[pyfunction]
fn texts_to_learn(
    py: Python<'_>,
    flags: Vec<OsString>,
    rows: Option<Vec<(String, String)>>,
) -> PyResult<Vec<String>> {
    interruptibly(py, None, move |_| emb_gam_cli::texts_to_learn(flags, rows).map_err(raise))
}

/// The default of `--cache-dir`.
#[pyfunction]
fn cache_folder() -> PathBuf {
    emb_gam_core::cache_folder("fit")
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<answers::Answers>()?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<texts::Texts>()?;
    module.add_function(wrap_pyfunction!(table::classify, module)?)?;
    module.add_function(wrap_pyfunction!(learn, module)?)?;
    module.add_function(wrap_pyfunction!(texts_to_learn, module)?)?;
    module.add_function(wrap_pyfunction!(cache_folder, module)?)?;
    module.add_function(wrap_pyfunction!(run, module)?)
}
