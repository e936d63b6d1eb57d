//! TSV, CSV, and lines with some other separator between text and label.

use arrow_schema::FieldRef;

use crate::columns::normalised;
use crate::decode::Text;
use crate::error::{Problem, Result, quote};
use crate::grid::Grid;
use crate::header::{self, NO_SEPARATOR, SEPARATORS};
use crate::records::{Body, Quoting, Record};
use crate::rows::{Parser, RowsBuilder, text_field};
use crate::{Format, ReadOptions, Wanted};

pub(crate) struct Separated {
    grid: Grid,
    separator: String,
    quoting: Quoting,
    /// Until the first block is read: the bytes above the table.
    above: Option<usize>,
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
        if records.is_empty() {
            return Ok(is_last.then(|| Box::new(Empty(wanted.keep.clone())) as _));
        }
        let mut grid = Grid::new(&records, has_header, Some(&separator), options, wanted)?;
        grid.notes.splice(..0, note);
        Ok(Some(Box::new(Self { grid, separator, quoting, above: Some(above) })))
    }
}

impl Parser for Separated {
    fn parse(&mut self, text: &mut Text, rows: &mut RowsBuilder) -> Result<()> {
        let is_first = self.above.take().inspect(|&above| text.consume(above)).is_some();
        let (content, separator) = (text.lines(), &self.separator);
        let body =
            Body { content, first_line: text.line, separator, is_first, is_last: text.has_ended };
        let (records, bytes) = body.cut(&mut self.quoting, &mut self.grid.notes)?;
        text.consume(bytes);
        let has_header = is_first && self.grid.has_header();
        let header =
            has_header.then(|| records.iter().position(|record| !record.is_blank())).flatten();
        self.grid.read(records.into_iter().skip(header.map_or(0, |at| at + 1)), rows)
    }

    fn kept_fields(&self) -> Vec<FieldRef> {
        self.grid.kept_fields()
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
