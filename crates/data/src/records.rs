//! Cutting separated text into rows of cells.

use std::io::Read;

use crate::decode::{BLOCK_BYTES, line_ends};
use crate::error::{Problem, Result};
use crate::header::NO_SEPARATOR;

/// A cell of a TSV that stays open for longer was not opened by a program.
const LONGEST_DOUBTFUL_CELL: usize = 4 * BLOCK_BYTES;

/// A row that is not blank.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// Where it starts, counted from 1.
    pub line: usize,
    pub cells: Vec<String>,
    /// The cells that are written `""`, which is how programs tell an empty text from none.
    pub(crate) empty_texts: Vec<usize>,
}

impl Record {
    pub(crate) fn new(line: usize, cells: Vec<String>) -> Self {
        Self { line, cells, empty_texts: Vec::new() }
    }

    /// The number of cells, without the empty ones at the end.
    pub(crate) fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.filled_width() == 0 && !(self.cells.len() == 1 && self.empty_texts == [0])
    }

    /// `None` for a cell that has no value.
    pub(crate) fn value(&self, column: usize) -> Option<&str> {
        let cell = self.cells.get(column)?;
        (!cell.is_empty() || self.empty_texts.contains(&column)).then_some(cell)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quoting {
    /// `"` encloses cells, as in CSV.
    Csv,
    /// Every `"` is text.
    Literal,
    /// `"` is text, until it shows that the file is quoted the way pandas and spreadsheets do it.
    Unknown,
}

/// Whole lines of a file, from `first_line` on.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub(crate) content: &'a str,
    pub(crate) first_line: usize,
    pub(crate) separator: &'a str,
    pub(crate) is_first: bool,
    pub(crate) is_last: bool,
}

/// The complete records of a body, blank ones too, and the bytes that they take.
pub(crate) type Cut = (Vec<Record>, usize);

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
    pub(crate) fn cut(self, quoting: &mut Quoting, notes: &mut Vec<String>) -> Result<Cut> {
        match quoting {
            Quoting::Csv => self.quoted().map(|(cut, _)| cut),
            Quoting::Unknown if self.content.contains('"') => {
                Ok(self.guess_quoting(quoting, notes))
            }
            Quoting::Literal | Quoting::Unknown => Ok((self.literal(), self.content.len())),
        }
    }

    fn literal(self) -> Vec<Record> {
        let cells = |line: &str| match self.separator {
            NO_SEPARATOR => vec![line.to_owned()],
            separator => line.split(separator).map(str::to_owned).collect(),
        };
        let lines = (self.first_line..).zip(self.content.lines());
        lines.map(|(number, line)| Record::new(number, cells(line))).collect()
    }

    fn guess_quoting(self, quoting: &mut Quoting, notes: &mut Vec<String>) -> Cut {
        let is_in_reach =
            |((_, bytes), _): &(Cut, _)| self.content.len() - bytes < LONGEST_DOUBTFUL_CELL;
        let Some(((quoted, bytes), quotes)) = self.quoted().ok().filter(is_in_reach) else {
            *quoting = Quoting::Literal;
            return (self.literal(), self.content.len());
        };
        let literal = Self { content: &self.content[..bytes], ..self }.literal();
        let is_even = |rows: &[Record]| {
            let mut widths = rows.iter().filter(|row| !row.is_blank()).map(|row| row.cells.len());
            widths.next().is_none_or(|first| widths.all(|width| width == first))
        };
        let by_a_program = !quotes.bare && (quotes.in_first_row || quotes.doubled);
        if by_a_program || (is_even(&quoted) && !is_even(&literal)) {
            *quoting = Quoting::Csv;
            return (quoted, bytes);
        }
        if quotes.bare {
            *quoting = Quoting::Literal;
        }
        let joined = literal.iter().zip(&quoted).position(|(one, other)| one.line != other.line);
        if literal.len() > quoted.len() {
            let line = quoted[joined.unwrap_or(quoted.len()).saturating_sub(1)].line;
            notes.push(format!(
                "the \" on line {line} was read as text; pass --quoting csv if it opens a cell of \
                 several lines"
            ));
        } else if !quotes.bare && quotes.enclosed_commas > 1 && quotes.bare_commas == 0 {
            *quoting = Quoting::Csv;
            return (quoted, bytes);
        }
        (literal, bytes)
    }

    /// The csv crate lets a stray quote swallow rows, so each record is checked against its source.
    fn quoted(self) -> Result<(Cut, Quotes)> {
        let mut reader = csv::ReaderBuilder::new()
            // No UTF-8 has this byte.
            .delimiter(self.separator.bytes().next().unwrap_or(0xff))
            .has_headers(false)
            .flexible(true)
            // It would drop a byte order mark at the start of any block.
            .from_reader(b"\n".chain(self.content.as_bytes()));
        let (mut records, mut quotes) = (Vec::new(), Quotes::default());
        let (mut cells, mut start, mut line) = (csv::StringRecord::new(), 0, self.first_line);
        let mut next_line = line;
        loop {
            let is_read = reader
                .read_record(&mut cells)
                .map_err(|e| Problem::on_line(line, e.to_string()))?;
            let end =
                if is_read { reader.position().byte() as usize - 1 } else { self.content.len() };
            let source = self.content[start..end].trim_start_matches(['\r', '\n']);
            let record_start = end - source.len();
            line += line_ends(&self.content[start..record_start]);
            // It skips blank lines too.
            records.extend((next_line..line).map(|line| Record::new(line, vec![String::new()])));
            let is_first = self.is_first && line == self.first_line;
            match is_read.then(|| quotes.observe(source, &cells, is_first)).flatten() {
                Some(empty_texts) => records.push(Record {
                    line,
                    cells: cells.iter().map(str::to_owned).collect(),
                    empty_texts,
                }),
                None if !is_read => return Ok(((records, end), quotes)),
                None if !self.is_last && self.content[end..].trim().is_empty() => {
                    return Ok(((records, record_start), quotes));
                }
                None => {
                    return Err(Problem::on_line(
                        line,
                        "a cell opens with \" and does not end with one; close it and double any \" \
                         inside, or pass --quoting none if quotes are text in this file",
                    ));
                }
            }
            next_line = line + line_ends(source.trim_end_matches(['\r', '\n'])) + 1;
            (line, start) = (line + line_ends(source), end);
        }
    }
}

impl Quotes {
    /// The cells that are `""`. `None` unless `source` is a well-formed spelling of `cells`.
    fn observe(
        &mut self,
        mut source: &str,
        cells: &csv::StringRecord,
        first: bool,
    ) -> Option<Vec<usize>> {
        let mut empty_texts = Vec::new();
        for (column, cell) in cells.iter().enumerate() {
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
                empty_texts.extend(cell.is_empty().then_some(column));
                self.enclosed_commas += usize::from(cell.contains(','));
            } else {
                source = source.strip_prefix(cell)?;
                self.bare |= cell.contains('"');
                self.bare_commas += usize::from(cell.contains(','));
            }
            source = source.get(1..).unwrap_or_default();
        }
        Some(empty_texts)
    }
}
