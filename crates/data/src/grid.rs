//! From rows of cells, of a separated file or a workbook, to texts, labels and kept columns.

use std::collections::HashSet;

use arrow_schema::FieldRef;

use crate::columns::{Columns, kept, note_other_prose, position};
use crate::error::{Place, Problem, Result, quote, quote_all};
use crate::header::{NO_SEPARATOR, SEPARATORS};
use crate::records::Record;
use crate::rows::{RowsBuilder, joined, text_field};
use crate::spelling::number;
use crate::{ReadOptions, Table, Wanted};

pub(crate) struct Grid {
    layout: Layout,
    /// Empty if there is no header.
    names: Vec<String>,
    pub(crate) kept: Vec<(usize, FieldRef)>,
    pub(crate) notes: Vec<String>,
    has_noted_unnamed: bool,
}

impl Grid {
    /// `records` are the first filled rows, at least one. A workbook has no `separator`.
    pub(crate) fn new(
        records: &[Record],
        has_header: bool,
        separator: Option<&str>,
        options: &ReadOptions,
        wanted: &Wanted,
    ) -> Result<Self> {
        let first = &records[0];
        let on_first_line = |problem: Problem| problem.at(place(first, separator));
        let names = if has_header { first.cells.clone() } else { Vec::new() };
        let layout = match has_header {
            true => Columns::choose(&names, options).map(|columns| Layout {
                room: names.len(),
                ..Layout::new(columns, first.filled_width(), separator)
            }),
            false => Layout::without_header(records, separator, options),
        };
        let layout = layout.map_err(on_first_line)?;
        if !has_header && options.header.is_none() && !layout.starts_with_data(records)? {
            return Err(on_first_line(Problem::new(format!(
                "cannot tell whether {} is a header. If it is, pass --text-column NAME; if not, pass \
                 --no-header{}",
                quote_all(&first.cells),
                or_lines(separator)
            ))));
        }
        let numbered = Vec::from_iter((1..=layout.width).map(|at| format!("column_{at}")));
        let known_as = if has_header { &names } else { &numbered };
        let kept = kept(known_as, wanted).map_err(on_first_line)?;
        let cells = |at| records[1..].iter().filter_map(|record| record.value(at)).collect();
        Ok(Self {
            kept: kept.into_iter().map(|at| (at, text_field(known_as[at].trim()))).collect(),
            notes: Vec::from_iter(note_other_prose(&names, &layout.columns, options, cells)),
            has_noted_unnamed: false,
            layout,
            names,
        })
    }

    pub(crate) fn has_header(&self) -> bool {
        !self.names.is_empty()
    }

    pub(crate) fn repeats_header(&self, record: &Record) -> bool {
        record.cells == self.names && record.cells.len() > 1
    }

    pub(crate) fn uses(&self, column: usize) -> bool {
        self.layout.columns.used().chain(self.kept.iter().map(|kept| kept.0)).any(|at| at == column)
    }

    pub(crate) fn kept_fields(&self) -> Vec<FieldRef> {
        self.kept.iter().map(|(_, field)| field.clone()).collect()
    }

    /// Adds a run of the rows below the header.
    pub(crate) fn read(
        &mut self,
        mut records: impl Iterator<Item = Record>,
        rows: &mut RowsBuilder,
    ) -> Result<()> {
        rows.table = Table::with_columns(&self.names, &self.layout.columns);
        records.try_for_each(|record| self.push(record, rows))?;
        rows.table.notes = std::mem::take(&mut self.notes);
        Ok(())
    }

    fn push(&mut self, mut record: Record, rows: &mut RowsBuilder) -> Result<()> {
        let Layout { columns, width, separator, .. } = &self.layout;
        let place = place(&record, separator.as_deref());
        if record.is_blank() {
            // Only in a table of one column is a blank line a row.
            let has_cells = |separator: &String| record.cells.len() > 1 && separator != " ";
            if *width == 1 || separator.as_ref().is_none_or(has_cells) {
                rows.push_empty(place);
            }
            return Ok(());
        }
        if self.repeats_header(&record) {
            self.notes.push(format!("skipped the repeated header on {place}"));
            return Ok(());
        }
        self.layout.fit(&mut record)?;
        if record.filled_width() > *width && !std::mem::replace(&mut self.has_noted_unnamed, true) {
            self.notes
                .push(format!("ignored the cells in columns that have no name, first on {place}"));
        }
        let cell =
            |column: Option<usize>| column.and_then(|at| record.value(at)).unwrap_or_default();
        let labels = [columns.label, columns.label_name].map(cell);
        let text = joined(columns.texts.iter().map(|&at| record.value(at)));
        rows.push(place, text.as_deref(), labels, |at| record.value(self.kept[at].0));
        rows.push_flags(self.names.iter().enumerate().map(|(at, name)| (&**name, cell(Some(at)))));
        Ok(())
    }
}

fn place(record: &Record, separator: Option<&str>) -> Place {
    if separator.is_some() { Place::Line(record.line) } else { Place::Row(record.line) }
}

fn or_lines(separator: Option<&str>) -> &'static str {
    separator.map_or("", |_| ", or --format lines for one whole text a line")
}

struct Layout {
    columns: Columns,
    width: usize,
    /// The width, with the columns at the end of the header that have no name.
    room: usize,
    separator: Option<String>,
}

impl Layout {
    fn new(columns: Columns, width: usize, separator: Option<&str>) -> Self {
        let width = width.max(1 + columns.used().max().unwrap_or(0));
        Self { columns, width, room: width, separator: separator.map(str::to_owned) }
    }

    /// A header's name for the labels would be no number, and would not come again as a label.
    fn starts_with_data(&self, records: &[Record]) -> Result<bool> {
        let Some(column) = self.columns.label else { return Ok(false) };
        let fitted = |record: &Record| {
            let mut record = record.clone();
            self.fit(&mut record).map(|()| record)
        };
        let first = fitted(&records[0])?;
        let label = first.value(column).unwrap_or_default().trim();
        let mut is_label = number(label).is_some();
        for record in &records[1..] {
            let is_same = fitted(record)?.value(column).is_some_and(|own| own.trim() == label);
            is_label |= !label.is_empty() && is_same;
        }
        Ok(is_label && first.value(self.columns.texts[0]).and_then(number).is_none())
    }

    fn without_header(
        records: &[Record],
        separator: Option<&str>,
        options: &ReadOptions,
    ) -> Result<Self> {
        let first = &records[0];
        let numbered = |column: &String, flag: &str| {
            position(column).ok_or_else(|| {
                Problem::new(format!(
                    "{flag} {} is not among the columns {}; give a name from the header, or a \
                     position counted from 1",
                    quote(column),
                    quote_all(&first.cells)
                ))
            })
        };
        let texts = options.text_columns.iter().map(|column| numbered(column, "--text-column"));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let label = options.label_column.as_ref().map(|column| numbered(column, "--label-column"));
        let width = match separator {
            None => records.iter().map(Record::filled_width).max().unwrap_or(1),
            Some(long) if long.len() > 1 => {
                records.iter().map(|record| record.cells.len()).min().unwrap_or(1)
            }
            Some(separator) if is_common_in_texts(separator) => 2,
            Some(_) => first.filled_width(),
        };
        let (texts, label) = match (&texts[..], label.transpose()?, width) {
            (&[text @ 0..2], None, 2) => (texts, Some(1 - text)),
            ([_, ..], label, _) => (texts, label),
            ([], Some(label @ 0..2), 2) => (vec![1 - label], Some(label)),
            ([], None, 1) => (vec![0], None),
            ([], None, 2) if separator == Some(" ") || labels_come_first(records) => {
                (vec![1], Some(0))
            }
            ([], None, 2) => (vec![0], Some(1)),
            _ => {
                return Err(Problem::new(format!(
                    "cannot tell which of {} holds the texts; choose with --text-column and \
                     --label-column (names, or positions counted from 1){}",
                    quote_all(&first.cells),
                    or_lines(separator)
                )));
            }
        };
        let layout = Self::new(Columns::new(texts, label)?, width, separator);
        if separator.is_none() && layout.width > width {
            return Err(Problem::new(format!("the sheet has only {width} column(s)")));
        }
        Ok(layout)
    }

    /// Leaves each cell in its column, or says why it cannot. A workbook's cannot be elsewhere.
    fn fit(&self, record: &mut Record) -> Result<()> {
        let Some(separator) = &self.separator else { return Ok(()) };
        let text = self.columns.texts.iter().copied().max().unwrap_or(0);
        if is_common_in_texts(separator) && record.cells.len() > self.width {
            let last = text + record.cells.len() - self.width;
            let whole = record.cells[text..=last].join(separator);
            record.cells.splice(text..=last, [whole]);
        }
        if separator.len() > 1 {
            record.cells.iter_mut().for_each(|cell| *cell = cell.trim().to_owned());
        }
        // Only columns after the text and its label may be missing.
        let needed = self.columns.label.map_or(self.width, |label| 1 + label.max(text));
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
