//! A column that is answered by what is learned from it.

use std::ffi::OsString;
use std::sync::atomic::Ordering;

use emb_gam_batch::{Asked, Source};
use pyo3::prelude::*;

use crate::answers::Answers;
use crate::function::{Described, complete};
use crate::raise;
use crate::texts::{Texts, texts_in};
use crate::threads::{interruptibly, refuse_after_fork};

/// Gives the answers of `emb-gam classify --max-disagreement`, and the teacher's labels.
#[pyfunction]
pub(crate) fn classify(
    py: Python<'_>,
    flags: Vec<OsString>,
    texts: &Texts,
    teacher: Option<&Bound<'_, PyAny>>,
) -> PyResult<(Answers, Vec<String>)> {
    let chunks = texts.0.clone();
    let described: Option<Described> = teacher.map(|it| it.extract()).transpose()?;
    interruptibly(py, teacher, move |caller| {
        let (function, is_cancelled) = (described.map(|it| it.called_by(caller)), &caller.has_left);
        let has_function = function.is_some();
        refuse_after_fork().map_err(raise)?;
        let rows = chunks.iter().map(|chunk| texts_in(chunk)).collect::<PyResult<Vec<_>>>()?;
        let scan = |take: &mut dyn FnMut(&str)| {
            rows.iter().flatten().flatten().for_each(|text| take(text));
            Ok(())
        };
        let answer = |source: &dyn Source| {
            let mut answers = Answers::new(source.head());
            for part in rows.iter().flat_map(|chunk| chunk.chunks(source.step())) {
                anyhow::ensure!(!is_cancelled.load(Ordering::Relaxed), "it was cancelled");
                let mut rows = source.answer_rows(part, Asked::default())?;
                if has_function {
                    complete(&mut rows, part, caller)?;
                }
                answers.add(rows, None)?;
            }
            Ok((answers, source.labels().to_vec()))
        };
        let pool = rayon::ThreadPoolBuilder::new().build().map_err(raise)?;
        pool.install(|| emb_gam_cli::classify_column(flags, function, &scan, is_cancelled, answer))
            .map_err(raise)
    })
}
