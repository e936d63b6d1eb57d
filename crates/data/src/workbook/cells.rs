//! The cells of an .xlsx file, spelled as they are in a CSV file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use crate::error::{Problem, Result, quote};
use crate::records::Record;
use crate::source::{Source, unreadable};

/// A workbook may unpack to so many bytes, or to so many times its size. Real ones grow tenfold.
const UNPACKED_BYTES: u64 = 256 << 20;
const UNPACKED_TIMES: u64 = 100;
const MOST_ROWS: u32 = 1 << 20;
const MOST_COLUMNS: u32 = 1 << 14;
/// The first day that Excel's calendar has right, and the day after its last.
const DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Empty,
    Text,
    Integer,
    Float,
    Flag,
    Date,
    Moment,
    /// A formula that the program which wrote it did not work out.
    Uncomputed,
}

/// One that has a cell which is not empty.
pub(super) struct Row {
    pub(super) record: Record,
    pub(super) kinds: Vec<Kind>,
}

pub(super) struct Book {
    file: Xlsx<BufReader<File>>,
    most_bytes: u64,
}

impl Book {
    pub(super) fn open(source: Source) -> Result<Self> {
        let file = source.into_file()?;
        let most_bytes =
            UNPACKED_BYTES.max(UNPACKED_TIMES * file.metadata().map_err(unreadable)?.len());
        refuse_bomb(&file, most_bytes)?;
        let book = Self { file: Xlsx::new(BufReader::new(file)).map_err(damaged)?, most_bytes };
        if book.sheets().is_empty() { Err(damaged("it has no sheets")) } else { Ok(book) }
    }

    /// Each one's name, and whether it is shown.
    pub(super) fn sheets(&self) -> Vec<(String, bool)> {
        let sheets = self.file.sheets_metadata().iter().filter(|it| it.typ == SheetType::WorkSheet);
        sheets.map(|it| (it.name.clone(), it.visible == SheetVisible::Visible)).collect()
    }

    /// The first `most` rows. A sheet's own account of its size is not trusted.
    pub(super) fn rows(&mut self, sheet: &str, most: usize) -> Result<Vec<Row>> {
        let mut cells = self.file.worksheet_cells_reader(sheet).map_err(damaged)?;
        let (mut rows, mut bytes) = (Vec::<Row>::new(), 0);
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
            let (text, kind) = match cell.value {
                DataRef::Empty if cell.formula.is_some() => (String::new(), Kind::Uncomputed),
                value => spelled(value),
            };
            if kind == Kind::Empty {
                continue;
            }
            let (line, column) = (cell.pos.0 as usize + 1, cell.pos.1 as usize);
            let last = rows.last().map_or(0, |row| row.record.line);
            if line < last || cell.pos.0 >= MOST_ROWS || cell.pos.1 >= MOST_COLUMNS {
                return Err(damaged(format!("a cell of the sheet {} is misplaced", quote(sheet))));
            }
            if line > last {
                if rows.len() == most {
                    break;
                }
                rows.push(Row { record: Record::new(line, Vec::new()), kinds: Vec::new() });
            }
            let Row { record, kinds } = rows.last_mut().expect("one was added");
            let width = kinds.len().max(column + 1);
            // Cells can share one long string, or stand far apart, at no cost in the file.
            bytes += (text.len() + (width - kinds.len()) * size_of::<String>()) as u64;
            if bytes > self.most_bytes {
                return Err(too_large(self.most_bytes));
            }
            record.cells.resize(width, String::new());
            kinds.resize(width, Kind::Empty);
            (record.cells[column], kinds[column]) = (text, kind);
        }
        Ok(rows)
    }
}

/// An archive may lie about its sizes, so they are measured.
fn refuse_bomb(file: &File, most_bytes: u64) -> Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut room = most_bytes;
    for at in 0..archive.len() {
        let mut part = archive.by_index(at).map_err(damaged)?.take(room + 1);
        let bytes = io::copy(&mut part, &mut io::sink()).map_err(damaged)?;
        room = room.checked_sub(bytes).ok_or_else(|| too_large(most_bytes))?;
    }
    Ok(())
}

fn spelled(value: DataRef<'_>) -> (String, Kind) {
    let text = |text: String| match text.is_empty() {
        true => (text, Kind::Empty),
        false => (text, Kind::Text),
    };
    match value {
        DataRef::String(own) | DataRef::DateTimeIso(own) | DataRef::DurationIso(own) => text(own),
        DataRef::SharedString(shared) => text(shared.to_owned()),
        DataRef::Int(whole) => (whole.to_string(), Kind::Integer),
        DataRef::Float(number) => spelled_number(number),
        DataRef::Bool(flag) => (flag.to_string().to_uppercase(), Kind::Flag),
        DataRef::DateTime(time) => spelled_time(&time),
        // `#N/A` is neither a text nor a label.
        DataRef::Error(_) | DataRef::Empty => (String::new(), Kind::Empty),
    }
}

fn spelled_number(number: f64) -> (String, Kind) {
    let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    (number.to_string(), if is_whole { Kind::Integer } else { Kind::Float })
}

fn spelled_time(time: &ExcelDateTime) -> (String, Kind) {
    let days = time.as_f64();
    if days >= 0.0 && (days < 1.0 || time.is_duration()) {
        let seconds = (days * 86_400.0).round() as u64;
        let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
        return (format!("{hours:02}:{minutes:02}:{:02}", seconds % 60), Kind::Text);
    }
    if !DAYS.contains(&days) {
        return spelled_number(days);
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let date = format!("{year}-{month:02}-{day:02}");
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => (date, Kind::Date),
        _ => (format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}"), Kind::Moment),
    }
}

fn too_large(most_bytes: u64) -> Problem {
    Problem::new(format!(
        "this workbook unpacks to over {} MiB, far more than its size suggests; if you trust it, \
         save it as CSV",
        most_bytes >> 20
    ))
}

fn damaged(error: impl Display) -> Problem {
    Problem::new(format!(
        "cannot read it as an .xlsx workbook ({error}); save it as .xlsx or as CSV, or unpack it if \
         it is an archive"
    ))
}
