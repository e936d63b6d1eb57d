//! The report as a table for a terminal.

use std::io::{self, Write};

use super::Report;
use super::tally::{Latency, Run};
use crate::output::{percent, thousands};

const HEADINGS: [&str; 10] = [
    "threshold",
    "texts/s",
    "coverage",
    "accuracy",
    "dictionary p50/p99 ms",
    "student p50/p99 ms",
    "fallback p50/p99 ms",
    "degraded",
    "failed",
    "memory MB",
];

pub(super) fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let Report { texts, batch_size, callers, rate, runs } = report;
    let pace = rate.map_or("closed loop".to_owned(), |rate| format!("{rate} texts/s offered"));
    writeln!(
        out,
        "texts: {}; per request: {batch_size}; callers: {callers}; {pace}",
        thousands(*texts)
    )?;
    let rows: Vec<_> =
        [HEADINGS.map(str::to_owned)].into_iter().chain(runs.iter().map(cells)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    for row in &rows {
        let padded =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:>0$}", width(column)));
        writeln!(out, "{}", padded.collect::<Vec<_>>().join("  "))?;
    }
    Ok(())
}

fn cells(run: &Run) -> [String; 10] {
    let waits = |route: &Latency| format!("{:.2} / {:.2}", route.p50_ms, route.p99_ms);
    [
        Some(run.threshold.to_string()),
        Some(thousands(run.texts_per_second.round() as usize)),
        Some(percent(run.coverage)),
        run.accuracy.map(percent),
        run.dictionary.as_ref().map(waits),
        run.student.as_ref().map(waits),
        run.fallback.as_ref().map(waits),
        Some(thousands(run.degraded.as_ref().map_or(0, |route| route.texts as usize))),
        Some(thousands(run.failed)),
        run.memory_bytes.map(|bytes| (bytes / 1_000_000).to_string()),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}
