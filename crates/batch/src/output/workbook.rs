//! An Excel workbook, in which a text is never a formula.

use anyhow::{Context, bail};
use arrow_schema::DataType;
use emb_gam_core::AtomicFile;
use emb_gam_data::{Column, texts_of};
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Worksheet, XlsxError};

use super::{Encoder, cells};

/// Excel's limit, less the header.
const ROWS_PER_SHEET: usize = (1 << 20) - 1;
/// Excel rounds a number with more.
const MOST_DIGITS: usize = 15;
/// In letters. A date in a narrower column shows as `####`.
const COLUMN_WIDTH: u8 = 20;

pub(super) struct Workbook {
    file: AtomicFile,
    book: rust_xlsxwriter::Workbook,
    rows: usize,
}

/// How a column's cells are stored, where they can be.
enum Style {
    Text,
    /// Numbers, and true or false.
    Values,
    /// With Excel's pattern for them.
    Dates(&'static str),
}

impl Workbook {
    pub(super) fn new(file: AtomicFile) -> Self {
        Self { file, book: rust_xlsxwriter::Workbook::new(), rows: 0 }
    }

    /// Its rows wait in a temporary file.
    fn add_sheet(&mut self, columns: &[Column]) -> Result<(), XlsxError> {
        let name = match self.book.worksheets().len() {
            0 => "answers".to_owned(),
            before => format!("answers {}", before + 1),
        };
        let sheet = self.book.add_worksheet_with_constant_memory()?;
        sheet.set_name(name)?.set_freeze_panes(1, 0)?;
        let bold = Format::new().set_bold();
        for (at, column) in (0..).zip(columns) {
            sheet.set_column_width(at, COLUMN_WIDTH)?;
            sheet.write_string_with_format(0, at, column.field.name(), &bold)?;
        }
        Ok(())
    }
}

impl Encoder for Workbook {
    fn write(&mut self, columns: &[Column]) -> anyhow::Result<()> {
        if self.book.worksheets().is_empty() {
            self.add_sheet(columns)?;
        }
        let texts = columns.iter().map(cells::as_text).collect::<anyhow::Result<Vec<_>>>()?;
        let styles = Vec::from_iter(columns.iter().map(styles));
        for row in 0..columns[0].values.len() {
            if self.rows == ROWS_PER_SHEET * self.book.worksheets().len() {
                self.add_sheet(columns)?;
            }
            let sheet = self.book.worksheets_mut().last_mut().context("it has no sheet")?;
            let line = (self.rows % ROWS_PER_SHEET + 1) as u32;
            self.rows += 1;
            for (at, (column, cells)) in columns.iter().zip(&texts).enumerate() {
                match write_cell(sheet, (line, at as u16), &cells[row], styles[at](row)) {
                    Err(XlsxError::MaxStringLengthExceeded) => bail!(
                        "in row {} the column {:?} has over 32,767 characters, which is all that \
                         Excel holds in a cell; do not keep that column, or write .csv or .parquet",
                        self.rows,
                        column.field.name()
                    ),
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> anyhow::Result<(AtomicFile, Option<String>)> {
        let Self { mut file, mut book, .. } = *self;
        // A fixed date, so that a resumed job writes the same bytes.
        let date = ExcelDateTime::from_ymd(2000, 1, 1)?;
        book.set_properties(&DocProperties::new().set_creation_datetime(&date));
        book.save_to_writer(&mut file)?;
        let sheets = book.worksheets().len();
        let note = format!("the rows are on {sheets} sheets, since one cannot hold them all");
        Ok((file, (sheets > 1).then_some(note)))
    }
}

/// Gives the style of each row's cell.
fn styles(column: &Column) -> Box<dyn Fn(usize) -> Style + '_> {
    if column.is_json() {
        let values = texts_of(&column.values).unwrap_or_default();
        let is_string = move |row: usize| values[row].is_some_and(|json| json.starts_with('"'));
        return Box::new(move |row| if is_string(row) { Style::Text } else { Style::Values });
    }
    Box::new(|_| match column.field.data_type() {
        DataType::Date32 | DataType::Date64 => Style::Dates("yyyy-mm-dd"),
        // Excel has no time zones, so a time that has one stays a text.
        DataType::Timestamp(_, None) => Style::Dates("yyyy-mm-dd hh:mm:ss"),
        kind if kind.is_numeric() || *kind == DataType::Boolean => Style::Values,
        _ => Style::Text,
    })
}

/// What Excel cannot hold in another way is a text.
fn write_cell(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    cell: &str,
    style: Style,
) -> Result<(), XlsxError> {
    let is_long_integer =
        cell.trim_start_matches('-').len() > MOST_DIGITS && !cell.contains(['.', 'e', 'E']);
    let number = || cell.parse().ok().filter(|it: &f64| it.is_finite() && !is_long_integer);
    match style {
        Style::Values if let Some(number) = number() => sheet.write_number(row, column, number),
        Style::Values if let Ok(flag) = cell.parse() => sheet.write_boolean(row, column, flag),
        Style::Dates(pattern) if let Ok(date) = ExcelDateTime::parse_from_str(cell) => sheet
            .write_datetime_with_format(row, column, date, &Format::new().set_num_format(pattern)),
        _ => sheet.write_string(row, column, cell),
    }
    .map(drop)
}
