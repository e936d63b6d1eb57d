//! TSV, CSV, and lines with some other separator between text and label.

use std::collections::HashSet;

use emb_gam_core::labels::as_integer;

use crate::columns::{Columns, normalised, position};
use crate::error::{Place, Problem, Result, quote, quote_all};
use crate::header::{self, Header, NO_SEPARATOR, SEPARATORS};
use crate::records::{Body, Record};
use crate::{Format, ReadOptions, Table};

pub(crate) fn read(content: &str, format: Option<Format>, options: &ReadOptions) -> Result<Table> {
    let mut table = Table::default();
    let header = header::find(content, format, options).filter(|_| options.header != Some(false));
    if let Some(Header { line, has_title: true, .. }) = header {
        table.notes.push(format!("skipped what stands above the header on line {line}"));
    }
    let body = header.map_or_else(
        || Body { content, first_line: 1, separator: separator(content, format, options) },
        |header| from_header(content, header),
    );
    let mut records = match (options.quoted, body.separator) {
        (Some(true), _) | (None, b',' | b';' | NO_SEPARATOR) => body.quoted()?,
        (None, b'\t' | b'|') => body.literal_unless_quoted(&mut table.notes),
        _ => body.literal(),
    };
    let Some(first) = records.first().cloned() else { return Ok(table) };
    let on_first_line = |problem: Problem| problem.at(Place::Line(first.line));

    let layout = if header.is_some() || options.header == Some(true) {
        table.column_names = records.remove(0).cells;
        let columns = Columns::choose(&table.column_names, options).map_err(on_first_line)?;
        Layout::new(columns, first.filled_width(), body.separator)
    } else {
        Layout::without_header(&records, body.separator, options).map_err(on_first_line)?
    };
    for record in records {
        if record.cells == table.column_names && record.cells.len() > 1 {
            table.notes.push(format!("skipped the repeated header on line {}", record.line));
            continue;
        }
        let place = Place::Line(record.line);
        let (text, label) = layout.pick(record).map_err(|problem| problem.at(place))?;
        table.push(place, text, &label);
    }
    if table.column_names.is_empty() && options.header.is_none() && !starts_with_data(&table) {
        return Err(on_first_line(Problem::new(format!(
            "cannot tell whether {} is a header. If it is, pass --text-column NAME; if not, pass \
             --no-header, or --format lines for one whole text a line",
            quote_all(&first.cells)
        ))));
    }
    Ok(table)
}

pub(crate) fn sheet(content: &str, column: &str) -> Result<Vec<Record>> {
    let has_column = |cells: &[&str], _| cells.iter().any(|cell| normalised(cell) == column);
    let header = header::search(content, &SEPARATORS, has_column).ok_or_else(|| {
        Problem::on_line(1, format!("there is no header with the column {}", quote(column)))
    })?;
    from_header(content, header).quoted()
}

fn from_header(content: &str, header: Header) -> Body<'_> {
    Body {
        content: &content[header.offset..],
        first_line: header.line,
        separator: header.separator,
    }
}

/// Without a header to show it: the one that most lines have, and of those the rarest in prose.
fn separator(content: &str, format: Option<Format>, options: &ReadOptions) -> u8 {
    let lines: Vec<_> = content.lines().filter(|line| !line.trim().is_empty()).take(100).collect();
    let on_every_line = |&separator: &u8| lines.iter().all(|l| l.contains(char::from(separator)));
    let on_first_line = |&separator: &u8| lines[0].contains(char::from(separator));
    let candidates = if format == Some(Format::Tsv) { &b"\t"[..] } else { &b"\t;|,"[..] };
    options
        .separator
        .or_else(|| candidates.iter().copied().find(on_every_line))
        .or_else(|| candidates.iter().copied().find(on_first_line))
        .unwrap_or(if format == Some(Format::Csv) { NO_SEPARATOR } else { b'\t' })
}

/// A header's name for the labels would be no number, and would not come again as a label.
fn starts_with_data(table: &Table) -> bool {
    let Some((label, others)) = table.labels.as_ref().and_then(|all| all.split_first()) else {
        return false;
    };
    let is_label = as_integer(label).is_some() || (!label.is_empty() && others.contains(label));
    is_label && as_integer(&table.texts[0]).is_none()
}

struct Layout {
    columns: Columns,
    width: usize,
    separator: u8,
}

impl Layout {
    fn new(columns: Columns, width: usize, separator: u8) -> Self {
        let needed = 1 + columns.text.max(columns.label.unwrap_or(0));
        Self { columns, width: width.max(needed), separator }
    }

    fn without_header(records: &[Record], separator: u8, options: &ReadOptions) -> Result<Self> {
        let first = &records[0];
        let numbered = |column: &Option<String>, flag: &str| {
            let by_name = |name: &str| {
                Problem::new(format!(
                    "{flag} {} is not among the columns {}; give a name from the header, or a \
                     position counted from 1",
                    quote(name),
                    quote_all(&first.cells)
                ))
            };
            column.as_deref().map(|c| position(c).ok_or_else(|| by_name(c))).transpose()
        };
        let text = numbered(&options.text_column, "--text-column")?;
        let label = numbered(&options.label_column, "--label-column")?;
        let width = if is_common_in_texts(separator) { 2 } else { first.filled_width() };
        let (text, label) = match (text, label, width) {
            (Some(text), Some(label), _) if text == label => {
                return Err(Problem::new("--text-column and --label-column name the same column"));
            }
            (Some(text @ 0..2), None, 2) => (text, Some(1 - text)),
            (Some(text), label, _) => (text, label),
            (None, Some(label @ 0..2), 2) => (1 - label, Some(label)),
            (None, None, 1) => (0, None),
            (None, None, 2) if separator == b' ' || labels_come_first(records) => (1, Some(0)),
            (None, None, 2) => (0, Some(1)),
            _ => {
                return Err(Problem::new(format!(
                    "cannot tell which of {} holds the texts; choose with --text-column and \
                     --label-column (names, or positions counted from 1), or pass --format lines \
                     for one whole text a line",
                    quote_all(&first.cells)
                )));
            }
        };
        Ok(Self::new(Columns { text, label }, width, separator))
    }

    fn pick(&self, mut record: Record) -> Result<(String, String)> {
        let Columns { text, label } = self.columns;
        if is_common_in_texts(self.separator) && record.cells.len() > self.width {
            let last = text + record.cells.len() - self.width;
            let whole = record.cells[text..=last].join(&char::from(self.separator).to_string());
            record.cells.splice(text..=last, [whole]);
        }
        // Only columns after the text and its label may be missing.
        let needed = label.map_or(self.width, |label| 1 + label.max(text));
        if record.cells.len() < needed || record.filled_width() > self.width {
            return Err(Problem::new(format!(
                "this row has {} cell(s) where the table has {}. Enclose a text that holds the \
                 separator or a line break in quotes (--quoting csv), choose another --separator, \
                 or pass --format lines for one whole text a line",
                record.cells.len(),
                self.width
            )));
        }
        let mut take = |column: usize| std::mem::take(&mut record.cells[column]);
        Ok((take(text), label.map(take).unwrap_or_default()))
    }
}

/// Files with a space or `@` after the label have no quoting, so further ones belong to the text.
fn is_common_in_texts(separator: u8) -> bool {
    separator != NO_SEPARATOR && !SEPARATORS.contains(&separator)
}

/// Labels repeat, and are shorter than texts.
fn labels_come_first(records: &[Record]) -> bool {
    let size = |cell: fn(&Record) -> &String| -> usize {
        records.iter().map(cell).collect::<HashSet<_>>().into_iter().map(String::len).sum()
    };
    size(|row| &row.cells[0]) < size(|row| &row.cells[row.filled_width().saturating_sub(1)])
}
