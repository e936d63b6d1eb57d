//! A table of kept columns and answers, in the format that its name says.

pub mod cells;
mod encoder;
mod parquet;
mod text;
mod workbook;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::bail;
use emb_gam_core::AtomicFile;
use emb_gam_data::Column;

use self::encoder::Encoder;
use crate::{Brief, Head};

#[derive(Clone, Copy)]
pub enum OutputFormat {
    Parquet,
    Separated(u8),
    JsonLines,
    Workbook,
}

impl OutputFormat {
    pub fn of(path: &Path) -> anyhow::Result<Self> {
        Ok(match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "parquet" => Self::Parquet,
            "csv" => Self::Separated(b','),
            "tsv" | "tab" => Self::Separated(b'\t'),
            "jsonl" | "ndjson" => Self::JsonLines,
            "xlsx" => Self::Workbook,
            _ => bail!(
                "the output {} names no format; end it in .parquet, .csv, .tsv, .jsonl or .xlsx",
                path.display()
            ),
        })
    }
}

pub(crate) struct Writer {
    encoder: Box<dyn Encoder>,
    head: Head,
    /// The columns of a run without rows. JSON's keys and types are known only from a row.
    empty: Option<Vec<Column>>,
    has_rows: bool,
    notes: Vec<String>,
}

impl Writer {
    pub(crate) fn new(
        mut file: AtomicFile,
        format: OutputFormat,
        head: Head,
        is_for_excel: bool,
    ) -> anyhow::Result<Self> {
        // Without a byte order mark, Excel reads a local code page. Other programs stumble over one.
        if is_for_excel && matches!(format, OutputFormat::Separated(_)) {
            file.write_all("\u{feff}".as_bytes())?;
        }
        let encoder: Box<dyn Encoder> = match format {
            OutputFormat::Parquet => Box::new(parquet::Parquet::new(file)),
            OutputFormat::Separated(separator) => Box::new(text::Separated::new(file, separator)),
            OutputFormat::JsonLines => Box::new(text::JsonLines(file)),
            OutputFormat::Workbook => Box::new(workbook::Workbook::new(file)),
        };
        Ok(Self { encoder, head, empty: None, has_rows: false, notes: Vec::new() })
    }

    pub(crate) fn write(
        &mut self,
        mut columns: Vec<Column>,
        briefs: &[Option<Brief>],
    ) -> anyhow::Result<()> {
        self.notes = make_way(&mut columns, Brief::names(self.head));
        columns.extend(Brief::columns(briefs, self.head));
        if briefs.is_empty() {
            self.empty = Some(columns);
            return Ok(());
        }
        self.has_rows = true;
        self.encoder.write(&columns)
    }

    /// Gives what the user should be told.
    pub(crate) fn finish(mut self) -> anyhow::Result<Vec<String>> {
        if !self.has_rows {
            self.encoder.write(&self.empty.unwrap_or_else(|| Brief::columns(&[], self.head)))?;
        }
        let (file, note) = self.encoder.finish()?;
        file.commit()?;
        Ok(self.notes.into_iter().chain(note).collect())
    }
}

/// Renames the kept columns whose names the answers take, and gives a note for each.
pub fn make_way(kept: &mut [Column], taken: &[&str]) -> Vec<String> {
    let mut notes = Vec::new();
    for at in 0..kept.len() {
        let own = kept[at].field.name().clone();
        let is_among =
            |name: &str, columns: &[Column]| columns.iter().any(|c| c.field.name() == name);
        if taken.contains(&own.as_str()) || is_among(&own, &kept[..at]) {
            let mut names = (1..).map(|times| "input_".repeat(times) + &own);
            let name = names.find(|name| !is_among(name, kept)).expect("they never end");
            notes.push(format!(
                "the kept column {own:?} is called {name:?}, since its name is taken"
            ));
            kept[at].field = Arc::new((*kept[at].field).clone().with_name(name));
        }
    }
    notes
}
