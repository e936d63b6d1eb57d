//! TSV, CSV, and lines with some other separator between text and label.

use std::collections::HashSet;

use arrow_schema::FieldRef;

use crate::columns::{Columns, kept, normalised, note_other_prose, position};
use crate::decode::Text;
use crate::error::{Place, Problem, Result, quote, quote_all};
use crate::header::{self, NO_SEPARATOR, SEPARATORS};
use crate::records::{Body, Quoting, Record};
use crate::rows::{Parser, RowsBuilder, text_field};
use crate::table::number;
use crate::{Format, ReadOptions, Table, Wanted};

pub(crate) struct Separated {
    layout: Layout,
    quoting: Quoting,
    /// Empty if there is no header.
    names: Vec<String>,
    kept: Vec<(usize, FieldRef)>,
    /// Until the first block is read: the bytes above the table.
    above: Option<usize>,
    notes: Vec<String>,
    has_noted_unnamed: bool,
}

impl Separated {
    /// `None` if more must be read first.
    pub(crate) fn open(
        text: &Text,
        format: Option<Format>,
        options: &ReadOptions,
        wanted: &Wanted,
    ) -> Result<Option<Box<dyn Parser>>> {
        let content = text.lines();
        let header =
            header::find(content, format, options).filter(|_| options.header != Some(false));
        let (above, first_line) =
            header.as_ref().map_or((0, 1), |found| (found.offset, found.line));
        let title = header.as_ref().filter(|header| header.has_title);
        let note =
            title.map(|_| format!("skipped what stands above the header on line {first_line}"));
        let has_header = header.is_some() || options.header == Some(true);
        let separator = header.map_or_else(|| separator(content, format, options), |h| h.separator);
        let quoting = match (options.quoted, separator.as_str()) {
            (Some(true), long) if long.len() > 1 => {
                return Err(Problem::new(
                    "--quoting csv needs a --separator of one ASCII character",
                ));
            }
            (Some(true), _) | (None, "," | ";" | NO_SEPARATOR) => Quoting::Csv,
            (None, "\t" | "|") => Quoting::Unknown,
            _ => Quoting::Literal,
        };
        let (content, is_last) = (&content[above..], text.has_ended);
        let body = Body { content, first_line, separator: &separator, is_first: true, is_last };
        let (mut records, _) = body.cut(&mut quoting.clone(), &mut Vec::new())?;
        records.retain(|record| !record.is_blank());
        let Some(first) = records.first() else {
            return Ok(is_last.then(|| Box::new(Empty(wanted.keep.clone())) as _));
        };
        let on_first_line = |problem: Problem| problem.at(Place::Line(first.line));

        let names = if has_header { first.cells.clone() } else { Vec::new() };
        let layout = match has_header {
            true => Columns::choose(&names, options).map(|columns| Layout {
                room: names.len(),
                ..Layout::new(columns, first.filled_width(), &separator)
            }),
            false => Layout::without_header(&records, &separator, options),
        };
        let layout = layout.map_err(on_first_line)?;
        if !has_header && options.header.is_none() && !layout.starts_with_data(&records)? {
            return Err(on_first_line(Problem::new(format!(
                "cannot tell whether {} is a header. If it is, pass --text-column NAME; if not, pass \
                 --no-header, or --format lines for one whole text a line",
                quote_all(&first.cells)
            ))));
        }
        let numbered = Vec::from_iter((1..=layout.width).map(|at| format!("column_{at}")));
        let known_as = if has_header { &names } else { &numbered };
        let kept = kept(known_as, wanted).map_err(on_first_line)?;
        let cells = |at| records[1..].iter().filter_map(|record| record.value(at)).collect();
        let other_prose = note_other_prose(&names, layout.columns, options, cells);
        Ok(Some(Box::new(Self {
            kept: kept.into_iter().map(|at| (at, text_field(known_as[at].trim()))).collect(),
            above: Some(above),
            notes: note.into_iter().chain(other_prose).collect(),
            has_noted_unnamed: false,
            layout,
            quoting,
            names,
        })))
    }

    fn push(&mut self, mut record: Record, rows: &mut RowsBuilder) -> Result<()> {
        let (place, Layout { columns, width, separator, .. }) =
            (Place::Line(record.line), &self.layout);
        if record.is_blank() {
            // Only in a table of one column is a blank line a row.
            if *width == 1 || (record.cells.len() > 1 && separator != " ") {
                rows.push_empty(place);
            }
            return Ok(());
        }
        if record.cells == self.names && record.cells.len() > 1 {
            self.notes.push(format!("skipped the repeated header on line {}", record.line));
            return Ok(());
        }
        self.layout.fit(&mut record)?;
        if record.filled_width() > *width && !std::mem::replace(&mut self.has_noted_unnamed, true) {
            self.notes.push(format!(
                "ignored the cells in columns that have no name, first on line {}",
                record.line
            ));
        }
        let cell =
            |column: Option<usize>| column.and_then(|at| record.value(at)).unwrap_or_default();
        let labels = [columns.label, columns.label_name].map(cell);
        rows.push(place, record.value(columns.text), labels, |at| record.value(self.kept[at].0));
        Ok(())
    }
}

impl Parser for Separated {
    fn parse(&mut self, text: &mut Text, rows: &mut RowsBuilder) -> Result<()> {
        let is_first = self.above.take().inspect(|&above| text.consume(above)).is_some();
        let (content, separator) = (text.lines(), &self.layout.separator);
        let body =
            Body { content, first_line: text.line, separator, is_first, is_last: text.has_ended };
        let (records, bytes) = body.cut(&mut self.quoting, &mut self.notes)?;
        text.consume(bytes);
        rows.table = Table::with_columns(&self.names, self.layout.columns);
        let has_header = is_first && !self.names.is_empty();
        let header =
            has_header.then(|| records.iter().position(|record| !record.is_blank())).flatten();
        for record in records.into_iter().skip(header.map_or(0, |at| at + 1)) {
            self.push(record, rows)?;
        }
        rows.table.notes = std::mem::take(&mut self.notes);
        Ok(())
    }

    fn kept_fields(&self) -> Vec<FieldRef> {
        self.kept.iter().map(|(_, field)| field.clone()).collect()
    }
}

/// A file without rows has every column that is asked for.
struct Empty(Vec<String>);

impl Parser for Empty {
    fn parse(&mut self, _: &mut Text, _: &mut RowsBuilder) -> Result<()> {
        Ok(())
    }

    fn kept_fields(&self) -> Vec<FieldRef> {
        self.0.iter().map(|name| text_field(name)).collect()
    }
}

pub(crate) fn sheet(content: &str, column: &str) -> Result<Vec<Record>> {
    let has_column = |cells: &[&str], _| cells.iter().any(|cell| normalised(cell) == column);
    let header = header::search(content, &SEPARATORS, has_column).ok_or_else(|| {
        Problem::on_line(1, format!("there is no header with the column {}", quote(column)))
    })?;
    let (content, separator) = (&content[header.offset..], &header.separator);
    let body = Body { content, first_line: header.line, separator, is_first: true, is_last: true };
    let (mut records, _) = body.cut(&mut Quoting::Csv, &mut Vec::new())?;
    records.retain(|record| !record.is_blank());
    Ok(records)
}

/// Without a header to show it: the one that most lines have, and of those the rarest in prose.
fn separator(content: &str, format: Option<Format>, options: &ReadOptions) -> String {
    let lines: Vec<_> = content.lines().filter(|line| !line.trim().is_empty()).take(100).collect();
    let on_every_line = |separator: &&&str| lines.iter().all(|line| line.contains(**separator));
    let on_first_line = |separator: &&&str| lines[0].contains(**separator);
    let candidates = if format == Some(Format::Tsv) { &["\t"][..] } else { &["\t", ";", "|", ","] };
    let found =
        candidates.iter().find(on_every_line).or_else(|| candidates.iter().find(on_first_line));
    let otherwise = if format == Some(Format::Csv) { NO_SEPARATOR } else { "\t" };
    options.separator.clone().unwrap_or_else(|| found.copied().unwrap_or(otherwise).to_owned())
}

struct Layout {
    columns: Columns,
    width: usize,
    /// The width, with the columns at the end of the header that have no name.
    room: usize,
    separator: String,
}

impl Layout {
    fn new(columns: Columns, width: usize, separator: &str) -> Self {
        let width = width.max(1 + columns.text.max(columns.label.unwrap_or(0)));
        Self { columns, width, room: width, separator: separator.to_owned() }
    }

    /// A header's name for the labels would be no number, and would not come again as a label.
    fn starts_with_data(&self, records: &[Record]) -> Result<bool> {
        let Some(column) = self.columns.label else { return Ok(false) };
        let fitted = |record: &Record| {
            let mut record = record.clone();
            self.fit(&mut record).map(|()| record.cells)
        };
        let first = fitted(&records[0])?;
        let label = first[column].trim();
        let mut is_label = number(label).is_some();
        for record in &records[1..] {
            is_label |= !label.is_empty() && fitted(record)?[column].trim() == label;
        }
        Ok(is_label && number(&first[self.columns.text]).is_none())
    }

    fn without_header(records: &[Record], separator: &str, options: &ReadOptions) -> Result<Self> {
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
        let width = match separator.len() {
            2.. => records.iter().map(|record| record.cells.len()).min().unwrap_or(1),
            _ if is_common_in_texts(separator) => 2,
            _ => first.filled_width(),
        };
        let (text, label) = match (text, label, width) {
            (Some(text), Some(label), _) if text == label => {
                return Err(Problem::new("--text-column and --label-column name the same column"));
            }
            (Some(text @ 0..2), None, 2) => (text, Some(1 - text)),
            (Some(text), label, _) => (text, label),
            (None, Some(label @ 0..2), 2) => (1 - label, Some(label)),
            (None, None, 1) => (0, None),
            (None, None, 2) if separator == " " || labels_come_first(records) => (1, Some(0)),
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
        Ok(Self::new(Columns::new(text, label), width, separator))
    }

    /// Leaves each cell in its column, or says why it cannot.
    fn fit(&self, record: &mut Record) -> Result<()> {
        let Columns { text, label, .. } = self.columns;
        if is_common_in_texts(&self.separator) && record.cells.len() > self.width {
            let last = text + record.cells.len() - self.width;
            let whole = record.cells[text..=last].join(&self.separator);
            record.cells.splice(text..=last, [whole]);
        }
        if self.separator.len() > 1 {
            record.cells.iter_mut().for_each(|cell| *cell = cell.trim().to_owned());
        }
        // Only columns after the text and its label may be missing.
        let needed = label.map_or(self.width, |label| 1 + label.max(text));
        if record.cells.len() < needed || record.filled_width() > self.room.max(self.width) {
            return Err(Problem::on_line(
                record.line,
                format!(
                    "this row has {} cell(s) where the table has {}. Enclose a text that holds the \
                 separator or a line break in quotes (--quoting csv), choose another --separator, \
                 or pass --format lines for one whole text a line",
                    record.cells.len(),
                    self.width
                ),
            ));
        }
        Ok(())
    }
}

/// Files with a space or `@` after the label have no quoting, so further ones belong to the text.
pub(crate) fn is_common_in_texts(separator: &str) -> bool {
    separator != NO_SEPARATOR && !SEPARATORS.contains(&separator)
}

/// Labels repeat, and are shorter than texts.
fn labels_come_first(records: &[Record]) -> bool {
    let size = |cell: fn(&Record) -> &String| -> usize {
        records.iter().map(cell).collect::<HashSet<_>>().into_iter().map(String::len).sum()
    };
    size(|row| &row.cells[0]) < size(|row| &row.cells[row.filled_width().saturating_sub(1)])
}
