//! Answers as Arrow columns. A row becomes Python objects only when it is asked for.

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::Float32Type;
use arrow_array::{Array, RecordBatch, RecordBatchIterator};
use arrow_schema::Schema;
use emb_gam_batch::{Brief, Counts, Head, RowAnswer};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// The label and confidence, if any, the route, probabilities and whether the text was cut; then,
/// if it was explained, the text and the JSON of `classify --explain`.
type Row<'a> = (Option<(&'a str, f32)>, &'a str, &'a [f32], bool, Option<&'a (String, String)>);

#[pyclass(frozen, module = "embgam._native")]
pub(crate) struct Answers {
    head: Head,
    parts: Vec<Part>,
    counts: Counts,
}

struct Part {
    start: usize,
    columns: RecordBatch,
    /// As many for each row as there were classes by then.
    probabilities: Vec<f32>,
    truncated: Vec<bool>,
    /// Empty unless they were asked for.
    explanations: Vec<Option<(String, String)>>,
}

impl Answers {
    pub(crate) fn new(head: Head) -> Self {
        Self { head, parts: Vec::new(), counts: Counts::default() }
    }

    fn part_of(&self, row: usize) -> &Part {
        &self.parts[self.parts.partition_point(|part| part.start <= row) - 1]
    }

    /// `explained` has the texts if their explanations are to be kept.
    pub(crate) fn add(
        &mut self,
        answers: Vec<Option<RowAnswer>>,
        explained: Option<&[Option<&str>]>,
    ) -> anyhow::Result<()> {
        let explanation = |(text, answer): (&Option<&str>, &Option<RowAnswer>)| {
            let json = answer.as_ref().map(serde_json::to_string).transpose()?;
            anyhow::Ok(text.map(str::to_owned).zip(json))
        };
        let explanations = explained.unwrap_or_default().iter().zip(&answers).map(explanation);
        let explanations = explanations.collect::<anyhow::Result<_>>()?;
        let given = answers.iter().flatten().filter_map(|one| one.probabilities.as_ref());
        let classes = given.map(|all| all.values.len()).max().unwrap_or_default();
        let (start, mut probabilities) =
            (self.counts.rows, Vec::with_capacity(answers.len() * classes));
        for (row, answer) in answers.iter().enumerate() {
            probabilities.extend(
                answer.iter().flat_map(|one| &one.probabilities).flat_map(|all| &all.values),
            );
            probabilities.resize((row + 1) * classes, 0.0);
            self.counts.add(answer.as_ref().map(|one| (one.route, one.truncated)));
        }
        let truncated =
            answers.iter().map(|row| row.as_ref().is_some_and(|one| one.truncated)).collect();
        let briefs: Vec<_> = answers.into_iter().map(|row| row.map(Brief::from)).collect();
        self.parts.push(Part {
            start,
            columns: columns(&briefs, self.head),
            probabilities,
            truncated,
            explanations,
        });
        Ok(())
    }
}

#[pymethods]
impl Answers {
    fn __len__(&self) -> usize {
        self.counts.rows
    }

    fn summary(&self) -> String {
        self.counts.to_string()
    }

    fn warning(&self) -> Option<String> {
        self.counts.degraded_warning()
    }

    /// `None` for a row that had no text. The row must exist.
    fn row(&self, row: usize) -> Option<Row<'_>> {
        let part = self.part_of(row);
        let (row, classes) = (row - part.start, part.probabilities.len() / part.truncated.len());
        let string = |column| part.columns.column(column).as_string::<i32>().value(row);
        let confidences = part.columns.column(1).as_primitive::<Float32Type>();
        part.columns.column(2).is_valid(row).then(|| {
            let probabilities = &part.probabilities[row * classes..][..classes];
            let explanation = part.explanations.get(row).and_then(Option::as_ref);
            (
                confidences.is_valid(row).then(|| (string(0), confidences.value(row))),
                string(2),
                probabilities,
                part.truncated[row],
                explanation,
            )
        })
    }

    /// `None` unless the row has a multi-label answer. The row must exist.
    fn labels(&self, row: usize) -> Option<Vec<String>> {
        let part = self.part_of(row);
        let (lists, row) =
            (part.columns.column_by_name("labels")?.as_list::<i32>(), row - part.start);
        let list = lists.is_valid(row).then(|| lists.value(row))?;
        Some(list.as_string::<i32>().iter().flatten().map(str::to_owned).collect())
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let batches: Vec<_> = self.parts.iter().map(|part| Ok(part.columns.clone())).collect();
        let reader = RecordBatchIterator::new(batches, columns(&[], self.head).schema());
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }
}

fn columns(briefs: &[Option<Brief>], head: Head) -> RecordBatch {
    let (fields, values): (Vec<_>, _) = Brief::columns(briefs, head)
        .into_iter()
        .map(|column| (column.field, column.values))
        .unzip();
    RecordBatch::try_new(Schema::new(fields).into(), values).expect("they have one length")
}
