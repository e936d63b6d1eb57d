//! Excel workbooks: which sheet is the table, where it starts, and what its columns hold.

mod cells;

use std::iter::Peekable;
use std::sync::Arc;

use arrow_schema::{DataType, TimeUnit};

use self::cells::{Book, Kind, Row};
use crate::columns::{normalised, position};
use crate::error::{Place, Problem, Result, quote, quote_all};
use crate::grid::Grid;
use crate::header::{Bar, SEARCHED_LINES};
use crate::records::Record;
use crate::rows::{Rows, RowsBuilder};
use crate::source::Source;
use crate::{ReadOptions, Table, Wanted};

const ROWS_PER_RUN: usize = 8192;
/// The layout is judged by so many.
const JUDGED_ROWS: usize = 1000;

pub(crate) struct Workbook {
    grid: Grid,
    /// Of the kept columns.
    types: Vec<DataType>,
    rows: Peekable<std::vec::IntoIter<Row>>,
    /// `None` after the last run.
    next_line: Option<usize>,
}

pub(crate) fn is_zip(source: &Source) -> bool {
    source.starts_with(b"PK\x03\x04")
}

impl Workbook {
    pub(crate) fn open(source: Source, options: &ReadOptions, wanted: &Wanted) -> Result<Self> {
        let mut book = Book::open(source)?;
        let (sheet, mut notes) = match &options.sheet {
            Some(given) => (given_sheet(&book, given)?, Vec::new()),
            None => only_table(&mut book, options)?,
        };
        let mut rows = book.rows(&sheet, usize::MAX)?;
        let header = match options.header {
            Some(false) => None,
            _ => named_header(&rows, options).or_else(|| below_title(&rows)),
        };
        if let Some(at @ 1..) = header {
            notes.push(format!(
                "skipped what stands above the header on row {}",
                rows[at].record.line
            ));
            rows.drain(..at);
        }
        let start = rows.iter().map(|row| &row.record).filter(|record| !record.is_blank());
        let start = Vec::from_iter(start.take(JUDGED_ROWS).cloned());
        let Some(first) = start.first() else {
            return Err(Problem::new(format!("the sheet {} is empty", quote(&sheet))));
        };
        let has_header = header.is_some() || options.header == Some(true);
        let mut grid = Grid::new(&start, has_header, None, options, wanted)?;
        grid.notes.splice(..0, notes);
        let next_line = first.line + usize::from(has_header);
        rows.retain(|row| row.record.line >= next_line);
        rows.iter().try_for_each(|row| refuse_uncomputed(row, &grid))?;
        let data = || rows.iter().filter(|row| !grid.repeats_header(&row.record));
        let types =
            grid.kept.iter().map(|&(at, _)| type_of(data().filter_map(|it| it.kinds.get(at))));
        let types = types.collect();
        Ok(Self { grid, types, rows: rows.into_iter().peekable(), next_line: Some(next_line) })
    }

    pub(crate) fn next(&mut self, wants_labels: bool) -> Result<Option<(Rows, Table)>> {
        let Some(start) = self.next_line else { return Ok(None) };
        // The file leaves out empty rows, which keep their places among the answers.
        let records = (start..start + ROWS_PER_RUN).map_while(|line| {
            self.rows.peek()?;
            let row = self.rows.next_if(|row| row.record.line == line);
            Some(row.map_or_else(|| Record::new(line, Vec::new()), |row| row.record))
        });
        let mut rows = RowsBuilder::new(self.grid.kept_fields(), wants_labels);
        self.grid.read(records, &mut rows)?;
        self.next_line = self.rows.peek().map(|_| start + ROWS_PER_RUN);
        let (mut rows, table) = rows.finish();
        for (column, kind) in rows.kept.iter_mut().zip(&self.types) {
            let values = arrow_cast::cast(&column.values, kind);
            column.values = values.map_err(|error| Problem::new(error.to_string()))?;
            column.field = Arc::new((*column.field).clone().with_data_type(kind.clone()));
        }
        Ok(Some((Rows { are_from_excel: true, ..rows }, table)))
    }
}

/// The rows of the first sheet that has a header with a cell `column`, from that header on.
pub(crate) fn sheet(source: Source, column: &str) -> Result<Vec<Record>> {
    let mut book = Book::open(source)?;
    let has_column = |row: &Row| row.record.cells.iter().any(|cell| normalised(cell) == column);
    for (name, _) in book.sheets() {
        let Some(header) = book.rows(&name, SEARCHED_LINES)?.iter().position(has_column) else {
            continue;
        };
        let mut rows = book.rows(&name, usize::MAX)?.split_off(header);
        let width = rows[0].kinds.len();
        for row in &mut rows {
            if row.kinds.contains(&Kind::Uncomputed) {
                return Err(uncomputed(row));
            }
            row.record.cells.resize(width.max(row.kinds.len()), String::new());
        }
        return Ok(rows.into_iter().map(|row| row.record).filter(|it| !it.is_blank()).collect());
    }
    Err(Problem::new(format!("no sheet has a header with the column {}", quote(column))))
}

fn given_sheet(book: &Book, given: &str) -> Result<String> {
    let (names, shown): (Vec<_>, Vec<_>) = book.sheets().into_iter().unzip();
    let tabs = || names.iter().zip(&shown).filter(|(_, is_shown)| **is_shown);
    let found = (names.iter().find(|name| *name == given))
        .or_else(|| names.iter().find(|name| normalised(name) == normalised(given)))
        .or_else(|| Some(tabs().nth(position(given)?)?.0));
    found.cloned().ok_or_else(|| {
        Problem::new(format!("--sheet {} is not one of {}", quote(given), quote_all(&names)))
    })
}

/// The one sheet in sight that has a column of texts, or else the one that has anything. Also gives
/// what the user should be told.
fn only_table(book: &mut Book, options: &ReadOptions) -> Result<(String, Vec<String>)> {
    let (mut filled, mut tables) = (Vec::new(), Vec::new());
    for (name, _) in book.sheets().into_iter().filter(|(_, is_shown)| *is_shown) {
        let start = book.rows(&name, SEARCHED_LINES)?;
        tables.extend(named_header(&start, options).map(|_| name.clone()));
        filled.extend(start.first().map(|_| name));
    }
    match if tables.is_empty() { &filled[..] } else { &tables[..] } {
        [] => Err(Problem::new("this workbook is empty")),
        [only] => {
            let others = Vec::from_iter(filled.iter().filter(|name| *name != only));
            let note = (!others.is_empty()).then(|| {
                let (only, others) = (quote(only), quote_all(&others));
                format!("read the sheet {only}, and not {others}; choose with --sheet")
            });
            Ok((only.clone(), Vec::from_iter(note)))
        }
        several => Err(Problem::new(format!(
            "cannot tell which of the sheets {} holds the texts; choose with --sheet",
            quote_all(several)
        ))),
    }
}

fn filled_cells(row: &Row) -> Vec<&str> {
    row.record.cells.iter().map(String::as_str).filter(|cell| !cell.trim().is_empty()).collect()
}

/// How many of the first rows are a title and notes, by being less than half as wide as the table.
fn title_rows(rows: &[Row]) -> usize {
    let widths = Vec::from_iter(rows.iter().take(SEARCHED_LINES).map(|it| filled_cells(it).len()));
    let widest = widths.iter().copied().max().unwrap_or(0);
    let is_title =
        |(row, width): &(&Row, usize)| 2 * width < widest && filled_cells(row) != ["text"];
    rows.iter().zip(widths).take_while(is_title).count()
}

fn named_header(rows: &[Row], options: &ReadOptions) -> Option<usize> {
    let title_rows = title_rows(rows);
    [Bar::Sure, Bar::Likely].into_iter().find_map(|bar| {
        let mut above = None;
        rows.iter().take(SEARCHED_LINES).map(filled_cells).enumerate().position(|(at, cells)| {
            let found = at >= title_rows && bar.admits(&cells, above, true, options);
            above = above.max(Some(cells.len()).filter(|&count| count > 0));
            found
        })
    })
}

/// A header whose names say nothing still shows by standing below a title.
fn below_title(rows: &[Row]) -> Option<usize> {
    let header = Some(title_rows(rows)).filter(|&at| at > 0)?;
    rows[header].kinds.iter().all(|kind| matches!(kind, Kind::Text | Kind::Empty)).then_some(header)
}

fn refuse_uncomputed(row: &Row, grid: &Grid) -> Result<()> {
    let is_missed = |(at, kind): (usize, &Kind)| *kind == Kind::Uncomputed && grid.uses(at);
    if row.kinds.iter().enumerate().any(is_missed) { Err(uncomputed(row)) } else { Ok(()) }
}

fn uncomputed(row: &Row) -> Problem {
    let message = "a formula here has no saved value; open the workbook in a spreadsheet and save \
                   it again, or store the cell as text if it is one that starts with =";
    Problem::new(message).at(Place::Row(row.record.line))
}

/// A column of several kinds is text.
fn type_of<'a>(kinds: impl Iterator<Item = &'a Kind>) -> DataType {
    let common = kinds.copied().filter(|&kind| kind != Kind::Empty).reduce(|one, other| {
        match (one, other) {
            _ if one == other => one,
            (Kind::Integer | Kind::Float, Kind::Integer | Kind::Float) => Kind::Float,
            (Kind::Date | Kind::Moment, Kind::Date | Kind::Moment) => Kind::Moment,
            _ => Kind::Text,
        }
    });
    match common {
        Some(Kind::Integer) => DataType::Int64,
        Some(Kind::Float) => DataType::Float64,
        Some(Kind::Flag) => DataType::Boolean,
        Some(Kind::Date) => DataType::Date32,
        Some(Kind::Moment) => DataType::Timestamp(TimeUnit::Millisecond, None),
        _ => DataType::Utf8,
    }
}
