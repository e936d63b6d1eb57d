//! A dictionary as a CSV that is safe to open in a spreadsheet, and survives being saved by one.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use emb_gam_core::{Dictionary, words};
use emb_gam_data::Record;

use crate::output::printable;

const NGRAM: &str = "ngram";
const COUNT: &str = "count";
/// Words that spreadsheets or pandas read as values, and our own column names.
const RESERVED: &[&str] =
    &["true", "false", "nan", "na", "null", "none", "inf", "infinity", NGRAM, COUNT];

/// What people and spreadsheets call a row below the data.
const TOTALS: &[&str] = &["total", "totals", "grand total", "subtotal", "sum", "average", "mean"];

pub(crate) struct Row {
    pub(crate) line: usize,
    /// As the dictionary spells it.
    pub(crate) ngram: String,
    /// `None` where all were cleared.
    pub(crate) weights: Option<Vec<f32>>,
}

pub(crate) fn export(dictionary: &Dictionary) -> anyhow::Result<Vec<u8>> {
    // Without the byte order mark, Excel reads a local code page.
    let mut csv = csv::Writer::from_writer(Vec::from("\u{feff}"));
    let labels = dictionary.labels().iter().map(|label| guarded(label).into_owned());
    csv.write_record([NGRAM.to_owned(), COUNT.to_owned()].into_iter().chain(labels))?;
    let entries = dictionary.entries();
    let mut entries =
        Vec::from_iter(entries.map(|one| (dictionary.head().strength(one.weights), one)));
    entries.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.ngram.cmp(&b.1.ngram)));
    for (_, entry) in entries {
        csv.write_field(guarded(&entry.ngram).as_bytes())?;
        csv.write_field(entry.count.to_string())?;
        csv.write_record(entry.weights.iter().map(|weight| format!("{weight:.4}")))?;
    }
    Ok(csv.into_inner()?)
}

/// Brackets keep a cell from becoming a formula, a number or a date. The usual leading apostrophe
/// would not do: some programs drop it on saving, and `'s` is a word.
fn guarded(cell: &str) -> Cow<'_, str> {
    let is_plain = cell.starts_with(char::is_alphabetic)
        && !(cell.contains(char::is_numeric) && cell.contains([' ', '-', '/']))
        && !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(cell));
    if is_plain { cell.into() } else { format!("[{cell}]").into() }
}

fn unguarded(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('[').and_then(|inside| inside.strip_suffix(']')).unwrap_or(cell)
}

/// Columns are found by name, and any others, such as an editor's notes, are ignored.
pub(crate) fn import(
    path: &Path,
    encoding: Option<&str>,
    labels: &[String],
) -> anyhow::Result<Vec<Row>> {
    let records = emb_gam_data::read_sheet(path, NGRAM, encoding)?;
    let on_line = |record: &Record| format!("{}, line {}", path.display(), record.line);
    let (header, records) = records.split_first().context("the CSV has no header")?;
    let columns = Columns::find(&header.cells, labels).with_context(|| on_line(header))?;
    let mut rows: Vec<Row> = Vec::new();
    let mut seen = HashMap::new();
    let records: Vec<_> = records.iter().filter(|record| record.cells != header.cells).collect();
    let totals = columns.totals_below(&records);
    for record in &records[totals..] {
        eprintln!(
            "note: {}: skipped a row of totals; if it is an n-gram, write it as [{}]",
            on_line(record),
            printable(&record.cells[columns.ngram])
        );
    }
    for record in &records[..totals] {
        let row = columns.read(record).with_context(|| on_line(record))?;
        let first = *seen.entry(row.ngram.clone()).or_insert(rows.len());
        match rows.get(first) {
            None => rows.push(row),
            Some(first) => ensure!(
                first.weights == row.weights,
                "{}: {:?} has other weights on line {}; keep one of the two rows",
                on_line(record),
                row.ngram,
                first.line
            ),
        }
    }
    Ok(rows)
}

struct Columns {
    ngram: usize,
    /// In the order of the labels.
    weights: Vec<usize>,
    width: usize,
}

impl Columns {
    fn find(header: &[String], labels: &[String]) -> anyhow::Result<Self> {
        let is = |cell: &str, name| cell.trim().eq_ignore_ascii_case(name);
        let only = |name: &str, fits: &dyn Fn(&str) -> bool| match (0..header.len())
            .filter(|&at| fits(&header[at]))
            .collect::<Vec<_>>()[..]
        {
            [column] => Ok(column),
            _ => bail!(
                "the header {header:?} needs exactly one column {name:?}; start from \
                     `emb-gam inspect --csv`"
            ),
        };
        let class_of = |cell: &str| {
            emb_gam_core::labels::find(labels, unguarded(cell))
                .filter(|_| !is(cell, NGRAM) && !is(cell, COUNT))
        };
        let weights = (labels.iter().enumerate())
            .map(|(class, label)| only(label, &|cell| class_of(cell) == Some(class)));
        Ok(Self {
            ngram: only(NGRAM, &|cell| is(cell, NGRAM))?,
            weights: weights.collect::<Result<_, _>>()?,
            width: header.len(),
        })
    }

    /// Where the rows start that only sum up those above them.
    fn totals_below(&self, mut records: &[&Record]) -> usize {
        let weight =
            |record: &Record, column: usize| parse_weight(record.cells.get(column)?.trim()).ok();
        let is_total = |last: &Record, above: &[&Record]| {
            let Some(name) = last.cells.get(self.ngram).map(|name| name.trim()) else {
                return false;
            };
            // An export has no capitals, so its own entry "total" does not count.
            let folded = name.trim_end_matches(':').to_lowercase();
            let is_named = TOTALS.contains(&&*folded) && name != folded;
            let adds_up = |&column: &usize| {
                let sum: f64 =
                    above.iter().filter_map(|row| weight(row, column)).map(f64::from).sum();
                weight(last, column)
                    .is_some_and(|own| (f64::from(own) - sum).abs() < 1e-5 * sum.abs().max(1.0))
            };
            let is_sum =
                above.len() > 2 && !name.starts_with('[') && self.weights.iter().all(adds_up);
            is_named
                || (is_sum && self.weights.iter().any(|&column| weight(last, column) != Some(0.0)))
        };
        while let Some((_, above)) =
            records.split_last().filter(|(last, above)| is_total(last, above))
        {
            records = above;
        }
        records.len()
    }

    fn read(&self, record: &Record) -> anyhow::Result<Row> {
        let cells = &record.cells;
        let needed = 1 + self.weights.iter().fold(self.ngram, |last, &column| last.max(column));
        ensure!(
            cells.len() >= needed && cells.iter().skip(self.width).all(|c| c.trim().is_empty()),
            "this row has {} cells and the header has {}; enclose a cell that holds the separator \
             in quotes",
            cells.len(),
            self.width
        );
        let weights = self.weights.iter().map(|&column| cells[column].trim());
        let is_cleared = weights.clone().all(str::is_empty);
        Ok(Row {
            line: record.line,
            ngram: words::spell(unguarded(&cells[self.ngram])),
            weights: (!is_cleared).then(|| weights.map(parse_weight).collect()).transpose()?,
        })
    }
}

/// No weight reaches the thousands, so a comma can only be a decimal one.
fn parse_weight(cell: &str) -> anyhow::Result<f32> {
    cell.replace(',', ".").replace('−', "-").parse().ok().with_context(|| {
        format!(
            "{cell:?} is not a weight; write a plain number such as -0.25, or clear all of the \
             row's weights to remove it"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_a_spreadsheet_would_change_is_guarded() {
        for cell in
            ["= 1 + 1", "- good", "+ 1", "@ a", "007", "1e5", "may 5", "true", "'s", "[ a ]"]
        {
            assert_eq!(guarded(cell), format!("[{cell}]"));
            assert_eq!(unguarded(&guarded(cell)), cell);
        }
        for cell in ["not good", "LABEL_0", "好"] {
            assert_eq!(guarded(cell), cell);
        }
    }
}
