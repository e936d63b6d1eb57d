//! Parquet and Arrow, with the class names that Hugging Face data sets keep in their metadata.

use std::fmt::Display;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use serde_json::Value;

use crate::columns::{Columns, kept};
use crate::decode::BLOCK_BYTES;
use crate::error::{Place, Problem, Result, quote};
use crate::rows::{Column, Rows, texts_of};
use crate::source::Source;
use crate::table::number;
use crate::{ReadOptions, Table, Wanted};

const MOST_ROWS: usize = 8192;

type Batches = Box<dyn Iterator<Item = std::result::Result<RecordBatch, ArrowError>> + Send>;

pub(crate) struct Columnar {
    layout: Layout,
    batches: Batches,
    /// What is left of a batch that was too long, or an empty one that shows the columns.
    held: Option<RecordBatch>,
    rows_read: usize,
}

struct Layout {
    format: &'static str,
    names: Vec<String>,
    columns: Columns,
    kept: Vec<usize>,
    /// The columns that a batch has, in order.
    read: Vec<usize>,
    class_names: Vec<String>,
    wants_labels: bool,
}

impl Columnar {
    pub(crate) fn parquet(source: Source, options: &ReadOptions, wanted: &Wanted) -> Result<Self> {
        let failed = |error| damaged("Parquet", error);
        let file = ParquetRecordBatchReaderBuilder::try_new(source.into_file()?).map_err(failed)?;
        let schema = file.schema().clone();
        let layout = Layout::new("Parquet", &schema, options, wanted)?;
        let mask = ProjectionMask::roots(file.parquet_schema(), layout.read.iter().copied());
        let rows = rows_per_batch(file.metadata(), &mask)?;
        let batches = file.with_projection(mask).with_batch_size(rows).build().map_err(failed)?;
        Self::new(layout, &schema, Box::new(batches))
    }

    pub(crate) fn is_arrow(source: &Source) -> bool {
        source.starts_with(b"ARROW1\0\0") || source.starts_with(b"\xff\xff\xff\xff")
    }

    pub(crate) fn arrow(source: Source, options: &ReadOptions, wanted: &Wanted) -> Result<Self> {
        let failed = |error| damaged("Arrow", error);
        let (schema, batches): (_, Batches) = if source.starts_with(b"ARROW1") {
            let file = FileReader::try_new_buffered(source.into_file()?, None).map_err(failed)?;
            (file.schema(), Box::new(file))
        } else {
            let stream =
                StreamReader::try_new_buffered(source.into_reader(), None).map_err(failed)?;
            (stream.schema(), Box::new(stream))
        };
        let layout = Layout::new("Arrow", &schema, options, wanted)?;
        let read = layout.read.clone();
        Self::new(layout, &schema, Box::new(batches.map(move |batch| batch?.project(&read))))
    }

    fn new(layout: Layout, schema: &Schema, batches: Batches) -> Result<Self> {
        let read = schema.project(&layout.read).map_err(|error| damaged(layout.format, error))?;
        Ok(Self { layout, batches, held: Some(RecordBatch::new_empty(read.into())), rows_read: 0 })
    }

    pub(crate) fn next(&mut self) -> Result<Option<(Rows, Table)>> {
        let place = Place::Row(self.rows_read + 1);
        let batch = self.held.take().map(Ok).or_else(|| self.batches.next()).transpose();
        let batch = batch.map_err(|error| damaged(self.layout.format, error).at(place))?;
        let Some(batch) = batch else { return Ok(None) };
        let (all, now) = (batch.num_rows(), batch.num_rows().min(MOST_ROWS));
        self.held = (now < all).then(|| batch.slice(now, all - now));
        let rows = self.layout.rows(&batch.slice(0, now), self.rows_read);
        self.rows_read += now;
        rows.map(Some).map_err(|problem| problem.at(place))
    }
}

impl Layout {
    fn new(
        format: &'static str,
        schema: &Schema,
        options: &ReadOptions,
        wanted: &Wanted,
    ) -> Result<Self> {
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        let mut columns = Columns::choose(&names, options)?;
        if !wanted.labels {
            columns = Columns::new(columns.text, None);
        }
        let kept = kept(&names, wanted)?;
        let used = [Some(columns.text), columns.label, columns.label_name].into_iter().flatten();
        let mut read: Vec<_> = used.chain(kept.iter().copied()).collect();
        read.sort_unstable();
        read.dedup();
        let class_names = columns.label.and_then(|label| class_names(schema, &names[label]));
        let class_names = class_names.unwrap_or_default();
        Ok(Self { format, names, columns, kept, read, class_names, wants_labels: wanted.labels })
    }

    fn rows(&self, batch: &RecordBatch, rows_before: usize) -> Result<(Rows, Table)> {
        let at = |column: usize| self.read.binary_search(&column).expect("it was read");
        let texts = batch.column(at(self.columns.text)).clone();
        if texts_of(&texts).is_none() {
            let (name, kind) = (quote(&self.names[self.columns.text]), texts.data_type());
            let message = format!("{name} holds no UTF-8 text, but {kind}; check --text-column");
            return Err(Problem::new(message));
        }
        let mut table = Table::with_columns(&self.names, self.columns);
        if self.wants_labels {
            table.class_names.clone_from(&self.class_names);
            let cells = |column: Option<usize>| match column {
                Some(column) => self.labels(batch.column(at(column))),
                None => Ok(vec![String::new(); batch.num_rows()]),
            };
            let (labels, names) = (cells(self.columns.label)?, cells(self.columns.label_name)?);
            for (number, (label, name)) in (rows_before + 1..).zip(labels.iter().zip(&names)) {
                table.push(Place::Row(number), [label, name]);
            }
        }
        let kept = self.kept.iter().map(|&column| Column {
            field: Arc::new(batch.schema_ref().field(at(column)).clone().with_nullable(true)),
            values: batch.column(at(column)).clone(),
        });
        Ok((Rows { texts, kept: kept.collect(), notes: Vec::new() }, table))
    }

    fn labels(&self, column: &dyn Array) -> Result<Vec<String>> {
        if let Some(texts) = texts_of(column) {
            return Ok(texts.into_iter().map(|text| text.unwrap_or_default().to_owned()).collect());
        }
        let cells = ArrayFormatter::try_new(column, &FormatOptions::default());
        let cells = cells.map_err(|error| damaged(self.format, error))?;
        let named = |label: &str| {
            let index = number(label).and_then(|index| usize::try_from(index).ok());
            index
                .and_then(|index| self.class_names.get(index))
                .map_or(label, |name| name)
                .to_owned()
        };
        let label = |row| {
            let cell = cells.value(row).to_string();
            match cell.strip_prefix('[').and_then(|list| list.strip_suffix(']')) {
                Some(list) => {
                    format!("[{}]", Vec::from_iter(list.split(", ").map(named)).join(", "))
                }
                None if cell == "NaN" => String::new(),
                None => named(&cell),
            }
        };
        Ok((0..column.len()).map(label).collect())
    }
}

/// So many that a batch of the longest rows has about a block's bytes.
fn rows_per_batch(file: &ParquetMetaData, mask: &ProjectionMask) -> Result<usize> {
    let mut rows = MOST_ROWS;
    for group in file.row_groups() {
        let chunks =
            group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
        let bytes = chunks.map(|(_, chunk)| unpacked_bytes(chunk)).sum::<Result<f64>>()?;
        let fitting = BLOCK_BYTES as f64 * group.num_rows() as f64 / bytes;
        if group.num_rows() > 0 {
            rows = rows.min((fitting as usize).clamp(32, MOST_ROWS).next_power_of_two());
        }
    }
    Ok(rows)
}

fn unpacked_bytes(chunk: &ColumnChunkMetaData) -> Result<f64> {
    let codec = match chunk.compression() {
        Compression::BROTLI(_) => "Brotli",
        Compression::LZO => "LZO",
        _ => {
            return Ok(
                chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size()) as f64,
            );
        }
    };
    Err(Problem::new(format!(
        "this Parquet file is compressed with {codec}, which is not read; write it with zstd, \
         snappy, gzip or lz4"
    )))
}

fn damaged(format: &str, error: impl Display) -> Problem {
    Problem::new(format!(
        "cannot read it as {format} ({error}); fetch the whole file again, or choose another --format"
    ))
}

fn class_names(schema: &Schema, column: &str) -> Option<Vec<String>> {
    let description: Value = serde_json::from_str(schema.metadata().get("huggingface")?).ok()?;
    let feature = &description["info"]["features"][column];
    // A list's names are one level down, in either of two layouts.
    let features = [feature, &feature["feature"], &feature[0]];
    features.iter().find_map(|feature| serde_json::from_value(feature["names"].clone()).ok())
}
