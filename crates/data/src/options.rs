//! What a caller says about a file, and wants from it.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum), value(rename_all = "lower"))]
pub enum Format {
    Tsv,
    Csv,
    Jsonl,
    Parquet,
    Xlsx,
    FastText,
    Lines,
}

impl Format {
    pub(crate) fn of_extension(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "tsv" | "tab" => Some(Self::Tsv),
            "csv" => Some(Self::Csv),
            "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            "parquet" => Some(Self::Parquet),
            "xlsx" | "xlsm" => Some(Self::Xlsx),
            _ => None,
        }
    }
}

/// What the user said about a file. Whatever is `None` is found from its name and content.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub format: Option<Format>,
    /// A workbook's sheet: a name, or a position counted from 1.
    pub sheet: Option<String>,
    /// Names, or positions counted from 1. The cells of several are joined.
    pub text_columns: Vec<String>,
    /// A name, or a position counted from 1.
    pub label_column: Option<String>,
    /// Not empty. Cells cannot be quoted beside one of several bytes, such as `|||`.
    pub separator: Option<String>,
    /// Whether a table's first row names its columns.
    pub header: Option<bool>,
    /// Whether `"` encloses a table's cells, as in CSV, or is text.
    pub quoted: Option<bool>,
    /// A name from the WHATWG Encoding Standard. A byte order mark overrides it.
    pub encoding: Option<String>,
    /// Labels of the file, each with the label that it stands for.
    pub label_map: Vec<(String, String)>,
    /// The number that stands for the model's first class.
    pub first_index: Option<i64>,
    /// Which task to take from a log of calls to an LLM.
    pub prompt: Option<String>,
}

impl ReadOptions {
    pub(crate) fn describes_a_table(&self) -> bool {
        self.separator.is_some()
            || !self.text_columns.is_empty()
            || self.label_column.is_some()
            || self.header == Some(true)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Columns to hand on: names, or positions counted from 1.
    pub keep: Vec<String>,
    /// For [`crate::Reader::table`].
    pub labels: bool,
    /// Give a pipe's rows as they come. Otherwise the runs are the same however it pauses.
    pub eagerly: bool,
}
