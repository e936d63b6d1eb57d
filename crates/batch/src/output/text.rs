//! CSV, TSV and JSON Lines.

use std::io::Write;

use emb_gam_core::AtomicFile;
use emb_gam_data::Column;

use super::{Encoder, cells};

pub(super) struct Separated {
    csv: csv::Writer<AtomicFile>,
    has_header: bool,
    guarded: usize,
}

impl Separated {
    pub(super) fn new(file: AtomicFile, separator: u8) -> Self {
        let csv = csv::WriterBuilder::new()
            .delimiter(separator)
            .buffer_capacity(1 << 16)
            .from_writer(file);
        Self { csv, has_header: false, guarded: 0 }
    }

    fn write_row<'a>(&mut self, cells: impl Iterator<Item = &'a str>) -> csv::Result<()> {
        for cell in cells {
            if could_be_formula(cell) {
                self.guarded += 1;
                self.csv.write_field(format!("'{cell}"))?;
            } else {
                self.csv.write_field(cell)?;
            }
        }
        self.csv.write_record(None::<&[u8]>)
    }
}

impl Encoder for Separated {
    fn write(&mut self, columns: &[Column]) -> anyhow::Result<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            self.write_row(columns.iter().map(|column| column.field.name().as_str()))?;
        }
        let columns = columns.iter().map(cells::as_text).collect::<anyhow::Result<Vec<_>>>()?;
        for row in 0..columns[0].len() {
            self.write_row(columns.iter().map(|cells| &*cells[row]))?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> anyhow::Result<(AtomicFile, Option<String>)> {
        let note = (self.guarded > 0).then(|| {
            format!(
                "{} cell(s) that a spreadsheet would run as a formula start with an added '; Parquet \
                 and JSON Lines keep them as they are",
                self.guarded
            )
        });
        Ok((self.csv.into_inner().map_err(|error| error.into_error())?, note))
    }
}

fn could_be_formula(cell: &str) -> bool {
    let is_marked =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    // A number may have a decimal comma.
    is_marked && cell.replacen(',', ".", 1).parse::<f64>().is_err()
}

pub(super) struct JsonLines(pub(super) AtomicFile);

impl Encoder for JsonLines {
    fn write(&mut self, columns: &[Column]) -> anyhow::Result<()> {
        let rows = cells::json_members(columns, columns[0].values.len())?;
        let lines: String = rows.iter().flat_map(|members| ["{", members, "}\n"]).collect();
        Ok(self.0.write_all(lines.as_bytes())?)
    }

    fn finish(self: Box<Self>) -> anyhow::Result<(AtomicFile, Option<String>)> {
        Ok((self.0, None))
    }
}
