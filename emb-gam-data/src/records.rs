//! Cutting separated text into rows of cells.

use crate::error::{Problem, Result};

/// A row that is not blank.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// Where it starts, counted from 1.
    pub line: usize,
    pub cells: Vec<String>,
}

impl Record {
    /// The number of cells, without the empty ones at the end.
    pub(crate) fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }
}

/// A part of a file that starts at `first_line`.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub(crate) content: &'a str,
    pub(crate) first_line: usize,
    pub(crate) separator: u8,
}

/// Signs of whether a program put the quotes there.
#[derive(Default)]
struct Quotes {
    in_first_row: bool,
    doubled: bool,
    /// In a cell that is not enclosed, where a program would not have left it.
    bare: bool,
    /// Excel encloses every cell with a comma, even between tabs.
    enclosed_commas: usize,
    bare_commas: usize,
}

impl Body<'_> {
    /// Every `"` is text.
    pub(crate) fn literal(self) -> Vec<Record> {
        let record = |(index, line): (usize, &str)| Record {
            line: self.first_line + index,
            cells: line.split(char::from(self.separator)).map(str::to_owned).collect(),
        };
        self.content.lines().enumerate().map(record).filter(|row| row.filled_width() > 0).collect()
    }

    /// `"` encloses cells, as in CSV.
    pub(crate) fn quoted(self) -> Result<Vec<Record>> {
        self.parse_quoted().map(|(records, _)| records)
    }

    /// `"` is text, unless the whole file is quoted the way pandas and spreadsheets do it.
    pub(crate) fn literal_unless_quoted(self, notes: &mut Vec<String>) -> Vec<Record> {
        let literal = self.literal();
        if !self.content.contains('"') {
            return literal;
        }
        let Ok((quoted, quotes)) = self.parse_quoted() else { return literal };
        let is_even = |rows: &[Record]| rows.iter().all(|r| r.cells.len() == rows[0].cells.len());
        if !quotes.bare && (quotes.in_first_row || quotes.doubled) {
            return quoted;
        }
        if is_even(&quoted) && !is_even(&literal) {
            return quoted;
        }
        let joined = literal.iter().zip(&quoted).position(|(one, other)| one.line != other.line);
        if literal.len() > quoted.len() {
            let line = quoted[joined.unwrap_or(quoted.len()).saturating_sub(1)].line;
            notes.push(format!(
                "the \" on line {line} was read as text; pass --quoting csv if it opens a cell of \
                 several lines"
            ));
            return literal;
        }
        let like_excel = quotes.enclosed_commas > 1 && quotes.bare_commas == 0;
        if !quotes.bare && like_excel { quoted } else { literal }
    }

    /// The csv crate lets a stray quote swallow rows, so each record is checked against its source.
    fn parse_quoted(self) -> Result<(Vec<Record>, Quotes)> {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(self.separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(self.content.as_bytes());
        let (mut records, mut quotes) = (Vec::new(), Quotes::default());
        let (mut record, mut start, mut line) = (csv::StringRecord::new(), 0, self.first_line);
        while reader.read_record(&mut record).map_err(|e| Problem::on_line(line, e.to_string()))? {
            let end = reader.position().byte() as usize;
            let source = &self.content[start..end];
            let trimmed = source.trim_start_matches(['\r', '\n']);
            line += source[..source.len() - trimmed.len()].matches('\n').count();
            quotes.observe(trimmed, &record, records.is_empty()).ok_or_else(|| {
                Problem::on_line(
                    line,
                    "a cell opens with \" and does not end with one; close it and double any \" \
                     inside, or pass --quoting none if quotes are text in this file",
                )
            })?;
            let row = Record { line, cells: record.iter().map(str::to_owned).collect() };
            // This is how a table of one column tells an empty text from a blank line.
            if row.filled_width() > 0 || trimmed.trim_end() == "\"\"" {
                records.push(row);
            }
            line += trimmed.matches('\n').count();
            start = end;
        }
        Ok((records, quotes))
    }
}

impl Quotes {
    /// `None` unless `source` is a well-formed spelling of `cells`.
    fn observe(&mut self, mut source: &str, cells: &csv::StringRecord, first: bool) -> Option<()> {
        for cell in cells {
            if let Some(inside) = source.strip_prefix('"') {
                // Spaces after the closing quote come back as part of the cell.
                let closes = |cell: &str| {
                    inside.strip_prefix(cell.replace('"', "\"\"").as_str())?.strip_prefix('"')
                };
                source = closes(cell).or_else(|| {
                    Some(closes(cell.trim_end_matches(' '))?.trim_start_matches(' '))
                })?;
                self.in_first_row |= first && cell.split_whitespace().count() == 1;
                self.doubled |= cell.contains('"') || cell.is_empty();
                self.enclosed_commas += usize::from(cell.contains(','));
            } else {
                source = source.strip_prefix(cell)?;
                self.bare |= cell.contains('"');
                self.bare_commas += usize::from(cell.contains(','));
            }
            source = source.get(1..).unwrap_or_default();
        }
        Some(())
    }
}
