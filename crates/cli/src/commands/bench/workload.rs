//! The requests that a run sends, and when it has sent enough.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use emb_gam_cascade::Head;
use emb_gam_data::Table;

use super::Args;

const USUAL_BATCH: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Length {
    Time(Duration),
    Passes(usize),
}

impl Length {
    /// Whether to send step number `step`, of `per_pass` in a pass, at the time `elapsed`.
    pub(super) fn includes(self, step: usize, per_pass: usize, elapsed: Duration) -> bool {
        match self {
            Self::Time(limit) => step == 0 || elapsed < limit,
            Self::Passes(passes) => step / per_pass < passes,
        }
    }
}

pub(super) struct Batch {
    pub(super) texts: Vec<String>,
    /// Empty for a file without labels.
    pub(super) labels: Vec<String>,
}

/// One pass over the file.
pub(super) struct Workload(pub(super) Vec<Batch>);

impl Workload {
    /// Shuffled, so that a run which ends early is a fair sample even of a sorted file.
    pub(super) fn new(
        table: &Table,
        (labels, head): (&[String], Head),
        batch_size: usize,
        ignore_labels: bool,
    ) -> anyhow::Result<Self> {
        let truth = true_classes(table, (labels, head), ignore_labels)?;
        let mut rows: Vec<usize> = (0..table.texts.len()).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut rows);
        let batch = |rows: &[usize]| Batch {
            texts: rows.iter().map(|&row| table.texts[row].clone()).collect(),
            labels: rows
                .iter()
                .filter_map(|&row| Some(head.spell(*truth.get(row)?, labels)))
                .collect(),
        };
        Ok(Self(rows.chunks(batch_size).map(batch).collect()))
    }

    pub(super) fn batch(&self, step: usize) -> &Batch {
        &self.0[step % self.0.len()]
    }
}

/// Empty where there is no accuracy to measure.
pub(super) fn true_classes(
    table: &Table,
    (labels, head): (&[String], Head),
    ignore_labels: bool,
) -> anyhow::Result<Vec<usize>> {
    if ignore_labels || !table.has_labels(labels) {
        return Ok(Vec::new());
    }
    let classes = table.answers(labels, head);
    classes.map_err(|error| anyhow!("{error}. To measure only speed, pass --ignore-labels"))
}

/// Never repeats a row to fill a batch: the fallback would run it once, and seem faster.
pub(super) fn batch_size(args: &Args, table: &Table) -> anyhow::Result<usize> {
    let rows = table.texts.len();
    let size =
        args.batch_size.unwrap_or(if args.rate.is_some() { 1 } else { USUAL_BATCH.min(rows) });
    ensure!(
        size <= rows,
        "--batch-size {size} needs as many texts, and {} has {rows}; lower it or give more",
        table.source()
    );
    Ok(size)
}
