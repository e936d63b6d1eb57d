//! A cascade or a router, called without the GIL and in a way that Ctrl-C can stop.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use emb_gam_batch::{Asked, Local, Remote, Source};
use emb_gam_client::ClientOptions;
use emb_gam_site::Assembly;
use emb_gam_teachers::ModelOptions;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::answers::Answers;
use crate::raise;
use crate::texts::{Texts, texts_in};
use crate::threads::{interruptibly, refuse_after_fork};

#[pyclass(frozen, module = "embgam._native")]
pub(crate) struct Engine {
    shared: Arc<Shared>,
    #[pyo3(get)]
    warning: Option<String>,
    /// The process that has its threads.
    #[pyo3(get)]
    pid: u32,
}

struct Shared {
    source: Box<dyn Source + Send + Sync>,
    /// For a cascade. Rayon's global pool would have no threads after a fork.
    pool: Option<ThreadPool>,
}

#[pymethods]
impl Engine {
    #[staticmethod]
    fn load(
        py: Python<'_>,
        config: PathBuf,
        classifier: Option<String>,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        interruptibly(py, move |_| {
            emb_gam_serving::log_warnings();
            let options = ModelOptions { threads, ..ModelOptions::default() };
            let pool =
                ThreadPoolBuilder::new().num_threads(options.workers()).build().map_err(raise)?;
            let load = || {
                let mut assembly = Assembly::open(&config, classifier.as_deref())?;
                if assembly.teacher.is_some() {
                    refuse_after_fork()?;
                }
                Local::serving(&mut assembly, &options)
            };
            let mut local = pool.install(load).map_err(raise)?;
            Ok(Self::new(local.warning.take(), local, Some(pool)))
        })
    }

    #[staticmethod]
    fn connect(
        py: Python<'_>,
        address: String,
        classifier: Option<String>,
        token_file: Option<PathBuf>,
        ca_file: Option<PathBuf>,
    ) -> PyResult<Self> {
        let options =
            ClientOptions { classifier: classifier.unwrap_or_default(), token_file, ca_file };
        interruptibly(py, move |_| {
            Ok(Self::new(None, Remote::connect(&address, &options).map_err(raise)?, None))
        })
    }

    #[getter]
    fn labels(&self) -> &[String] {
        self.shared.source.labels()
    }

    #[getter]
    fn identity(&self) -> String {
        self.shared.source.identity()
    }

    fn classify(
        &self,
        py: Python<'_>,
        texts: &Texts,
        explain: bool,
        at_least: f64,
    ) -> PyResult<Answers> {
        let (shared, chunks) = (self.shared.clone(), texts.0.clone());
        interruptibly(py, move |is_abandoned| {
            let (source, mut answers) = (&*shared.source, Answers::new(shared.source.head()));
            let step = source.step();
            let parts = chunks.iter().flat_map(|chunk| {
                let starts = (0..chunk.len()).step_by(step);
                starts.map(move |start| chunk.slice(start, step.min(chunk.len() - start)))
            });
            for part in parts.take_while(|_| !is_abandoned.load(Ordering::Relaxed)) {
                let texts = texts_in(&part)?;
                let answer = || source.answer_rows(&texts, Asked { explain, at_least });
                let rows = shared.pool.as_ref().map_or_else(answer, |pool| pool.install(answer));
                let classes = source.labels().len();
                rows.and_then(|rows| answers.add(rows, classes, explain.then_some(&texts)))
                    .map_err(raise)?;
            }
            Ok(answers)
        })
    }
}

impl Engine {
    fn new(
        warning: Option<String>,
        source: impl Source + Send + Sync + 'static,
        pool: Option<ThreadPool>,
    ) -> Self {
        let shared = Arc::new(Shared { source: Box::new(source), pool });
        Self { shared, warning, pid: std::process::id() }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // After a fork, it would wait for threads that only the parent has.
        if self.pid != std::process::id() {
            std::mem::forget(self.shared.clone());
        }
    }
}
