//! Reads texts and labels from the files that users have.
//!
//! No row is dropped, split or shifted in silence. A file that could be read in two ways is
//! refused, with the line at fault and the `emb-gam` flag that settles it.

mod chat_log;
mod columnar;
mod columns;
mod decode;
mod error;
mod flags;
mod grid;
mod header;
mod json;
mod label_columns;
mod label_sets;
mod labels;
mod leak;
mod lines;
mod nested;
mod options;
mod own_labels;
mod reader;
mod records;
mod rows;
mod separated;
mod source;
mod spelling;
mod table;
mod workbook;

use std::path::Path;

pub use error::Error;
pub use json::as_text as json_as_text;
pub use options::{Format, ReadOptions, Wanted};
pub use reader::Reader;
pub use records::Record;
pub use rows::{Column, Rows, texts_of};
pub use table::Table;

/// Reads a whole file or folder, or standard input if `path` is `-`.
///
/// The table may be empty. Its labels are checked only by [`Table::classes`], so a caller that
/// needs none is not stopped by them.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Table, Error> {
    Reader::open(path, options, Wanted { labels: true, ..Wanted::default() })?.table(usize::MAX)
}

/// Reads a spreadsheet's rows, from the header that has a cell `column` on, whatever the separator.
pub fn read_sheet(path: &Path, column: &str, encoding: Option<&str>) -> Result<Vec<Record>, Error> {
    source::Source::open(path)
        .and_then(|source| match workbook::is_zip(&source) {
            true => workbook::sheet(source, column),
            false => separated::sheet(&decode::Text::whole(source, encoding)?, column),
        })
        .map_err(|problem| problem.in_file(&source::name(path)))
}

#[cfg(test)]
mod tests;
