//! A cascade or a router, called without the GIL and in a way that Ctrl-C can stop.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, ensure};
use emb_gam_batch::{Asked, Local, Remote, Source};
use emb_gam_client::ClientOptions;
use emb_gam_site::{Assembly, Config};
use emb_gam_teachers::ModelOptions;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::answers::Answers;
use crate::function::complete;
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
        function: Option<String>,
    ) -> PyResult<Self> {
        interruptibly(py, None, move |_| {
            emb_gam_serving::log_warnings();
            let options = ModelOptions { threads, ..ModelOptions::default() };
            let pool =
                ThreadPoolBuilder::new().num_threads(options.workers()).build().map_err(raise)?;
            let load = || {
                if let Some(name) = &function {
                    return before_function(&config, classifier.as_deref(), name);
                }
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
        interruptibly(py, None, move |_| {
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
        teacher: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Answers> {
        let (shared, chunks) = (self.shared.clone(), texts.0.clone());
        let has_function = teacher.is_some();
        interruptibly(py, teacher, move |caller| {
            let (source, mut answers) = (&*shared.source, Answers::new(shared.source.head()));
            let step = source.step();
            let parts = chunks.iter().flat_map(|chunk| {
                let starts = (0..chunk.len()).step_by(step);
                starts.map(move |start| chunk.slice(start, step.min(chunk.len() - start)))
            });
            for part in parts.take_while(|_| !caller.has_left.load(Ordering::Relaxed)) {
                let texts = texts_in(&part)?;
                let answer = || source.answer_rows(&texts, Asked { explain, at_least });
                let rows = shared.pool.as_ref().map_or_else(answer, |pool| pool.install(answer));
                let mut rows = rows.map_err(raise)?;
                if has_function {
                    complete(&mut rows, &texts, caller).map_err(raise)?;
                }
                answers.add(rows, explain.then_some(&texts)).map_err(raise)?;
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

/// The tiers alone, which abstain where the function with this name is to answer.
fn before_function(path: &Path, classifier: Option<&str>, function: &str) -> anyhow::Result<Local> {
    let mut config = Config::load(path)?;
    let mut load = || {
        let name = config.choose(classifier)?.to_owned();
        let own = config.classifiers.get_mut(&name).expect("it was chosen");
        (own.fallback, own.abstains) = (None, true);
        ensure!(!own.settings.tiers.is_empty(), "it has no tiers yet; `embgam.learn` makes them");
        let mut assembly = Assembly::load(&config, &name, None)?;
        let mut local = Local::serving(&mut assembly, &ModelOptions::default())?;
        ensure!(
            local.head().is_single(),
            "it is multi-label, and a function gives one label a text"
        );
        // A function has no fingerprint before it has answered, so its name is all there is to check.
        let certified = assembly.cover.newest().ok().map(|it| &it.teacher.name);
        if let Some(other) = certified.filter(|name| *name != function) {
            local.warning = Some(format!(
                "the cascade is certified for {other}, so its promise holds only if {function} \
                 gives the same labels"
            ));
        }
        Ok(local)
    };
    load().with_context(|| path.display().to_string())
}

impl Drop for Engine {
    fn drop(&mut self) {
        // After a fork, it would wait for threads that only the parent has.
        if self.pid != std::process::id() {
            std::mem::forget(self.shared.clone());
        }
    }
}
