//! The flags of every command that reads texts from a file.

use std::path::Path;

use clap::ValueEnum;
use emb_gam_data::{Format, ReadOptions, Table};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading files")]
pub(crate) struct InputArgs {
    /// The file's format [default: from its name and first lines]
    #[arg(long)]
    format: Option<Format>,

    /// A workbook's sheet: a name, or a position counted from 1 [default: the only one with texts]
    #[arg(long)]
    sheet: Option<String>,

    /// The texts' column: a name, a nested key such as data.text, or a position counted from 1;
    /// repeat it to join several, such as a subject and a body
    #[arg(long, value_name = "COLUMN")]
    text_column: Vec<String>,

    /// The labels' column or JSON key: a name, or a position counted from 1
    #[arg(long, value_name = "COLUMN")]
    label_column: Option<String>,

    /// What stands between columns: a character such as `;`, several such as `|||`, `tab` or `space`
    #[arg(long, value_name = "CHAR", value_parser = parse_separator, allow_hyphen_values = true)]
    separator: Option<String>,

    /// The first row names the columns
    #[arg(long, conflicts_with = "no_header")]
    header: bool,

    /// The first row is data
    #[arg(long)]
    no_header: bool,

    /// Whether `"` encloses cells [default: in CSV; in TSV only if the whole file is quoted so]
    #[arg(long)]
    quoting: Option<Quoting>,

    /// The file's encoding, such as latin1 or utf-16le [default: UTF-8, or its byte order mark]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,

    /// Read the file's label FROM as the teacher's label TO
    #[arg(long, value_name = "FROM=TO,...", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(value_parser = parse_mapping)]
    label_map: Vec<(String, String)>,

    /// The number that stands for the teacher's first class in the file [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    first_index: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Quoting {
    Csv,
    None,
}

impl InputArgs {
    /// Reads a file that has at least one row. `-` is standard input.
    pub(crate) fn read(&self, path: &Path) -> anyhow::Result<Table> {
        let table = noted(emb_gam_data::read(path, &self.options())?);
        table.check_texts()?;
        Ok(table)
    }

    pub(crate) fn encoding(&self) -> Option<&str> {
        self.encoding.as_deref()
    }

    pub(crate) fn options(&self) -> ReadOptions {
        ReadOptions {
            format: self.format,
            sheet: self.sheet.clone(),
            text_columns: self.text_column.clone(),
            label_column: self.label_column.clone(),
            separator: self.separator.clone(),
            header: (self.header || self.no_header).then_some(self.header),
            quoted: self.quoting.map(|quoting| quoting == Quoting::Csv),
            encoding: self.encoding.clone(),
            label_map: self.label_map.clone(),
            first_index: self.first_index,
            prompt: None,
        }
    }
}

/// Tells the user how it was read.
pub(crate) fn noted(table: Table) -> Table {
    for note in &table.notes {
        eprintln!("note: {}: {note}", table.source());
    }
    table
}

fn parse_separator(value: &str) -> Result<String, &'static str> {
    let is_word = value.len() > 1 && value.contains(char::is_alphanumeric);
    match value {
        "tab" | "\\t" => Ok("\t".to_owned()),
        "space" => Ok(" ".to_owned()),
        _ if !(is_word || value.is_empty() || value.contains(['"', '\r', '\n'])) => {
            Ok(value.to_owned())
        }
        _ => Err("give the characters themselves, other than a quote, or `tab` or `space`"),
    }
}

fn parse_mapping(value: &str) -> Result<(String, String), &'static str> {
    let (from, to) = value.split_once('=').ok_or("write FROM=TO, such as pos=positive")?;
    Ok((from.trim().to_owned(), to.trim().to_owned()))
}
