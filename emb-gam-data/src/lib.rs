//! Reads texts and labels from the files that users have.
//!
//! No row is dropped, split or shifted in silence. A file that could be read in two ways is
//! refused, with the line at fault and the `emb-gam` flag that settles it.

mod columns;
mod decode;
mod error;
mod header;
mod json;
mod labels;
mod lines;
mod options;
mod parquet;
mod records;
mod separated;
mod table;

use std::path::Path;

pub use error::Error;
pub use options::{Format, ReadOptions};
pub use records::Record;
pub use table::Table;

use error::Result;

/// Reads a whole file, or standard input if `path` is `-`.
///
/// The table may be empty. Its labels are checked only by [`Table::classes`], so a caller that
/// needs none is not stopped by them.
pub fn read(path: &Path, options: &ReadOptions) -> std::result::Result<Table, Error> {
    let source = decode::source_name(path);
    let table = read_table(path, options).map_err(|problem| problem.in_file(&source))?;
    Ok(table.finish(source, options))
}

/// Reads a spreadsheet's rows, from the header that has a cell `column` on, whatever the separator.
pub fn read_sheet(
    path: &Path,
    column: &str,
    encoding: Option<&str>,
) -> std::result::Result<Vec<Record>, Error> {
    decode::bytes(path)
        .and_then(|bytes| decode::text(bytes, encoding))
        .and_then(|content| separated::sheet(&content, column))
        .map_err(|problem| problem.in_file(&decode::source_name(path)))
}

fn read_table(path: &Path, options: &ReadOptions) -> Result<Table> {
    let bytes = decode::bytes(path)?;
    let format = options.format.or_else(|| Format::of_extension(path));
    if format == Some(Format::Parquet) || (format.is_none() && bytes.starts_with(b"PAR1\x15")) {
        return parquet::read(bytes, options);
    }
    let content = decode::text(bytes, options.encoding.as_deref())?;
    let first = content.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    match format {
        Some(Format::Lines) => Ok(lines::plain(&content)),
        Some(Format::JsonLines) => json::read(&content, options),
        Some(Format::FastText) => lines::fasttext(&content),
        None if options.separator.is_none() && json::looks_like(first) => {
            json::read(&content, options)
        }
        None if options.separator.is_none() && lines::looks_like_fasttext(first) => {
            lines::fasttext(&content)
        }
        _ if format.is_some() || options.describes_a_table() => {
            separated::read(&content, format, options)
        }
        _ if header::find(&content, None, options).is_some() => {
            separated::read(&content, None, options)
        }
        _ => lines::refuse_if_labelled(&content).map(|()| lines::plain(&content)),
    }
}

#[cfg(test)]
mod tests;
