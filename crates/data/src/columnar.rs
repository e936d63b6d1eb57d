//! Parquet and Arrow, with the class names that Hugging Face data sets keep in their metadata.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, LargeStringArray, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, DataType, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use serde_json::Value;

use crate::columns::{Columns, is_guessed, kept, note_other_prose};
use crate::decode::BLOCK_BYTES;
use crate::error::{Place, Problem, Result, quote};
use crate::flags::as_flag;
use crate::nested::Leaf;
use crate::rows::{Column, Rows, joined, texts_of};
use crate::source::{Source, unreadable};
use crate::spelling::number;
use crate::{ReadOptions, Table, Wanted};

const MOST_ROWS: usize = 8192;
/// So many show which columns hold prose, and which could say whether a label applies.
const SAMPLED_ROWS: usize = 100;

type Batches = Box<dyn Iterator<Item = std::result::Result<RecordBatch, ArrowError>> + Send>;

pub(crate) struct Columnar {
    layout: Layout,
    batches: Batches,
    /// What is left of a batch that was too long, or an empty one that shows the columns.
    held: Option<RecordBatch>,
    rows_read: usize,
    note: Option<String>,
}

struct Layout {
    format: &'static str,
    leaves: Vec<Leaf>,
    names: Vec<String>,
    columns: Columns,
    kept: Vec<usize>,
    /// Those that may say whether a label applies.
    flags: Vec<usize>,
    /// The columns that a batch has, in order.
    read: Vec<usize>,
    class_names: Vec<String>,
    wants_labels: bool,
}

impl Columnar {
    pub(crate) fn parquet(source: Source, options: &ReadOptions, wanted: &Wanted) -> Result<Self> {
        let failed = |error| damaged("Parquet", error);
        let whole = source.into_file()?;
        let open = || {
            ParquetRecordBatchReaderBuilder::try_new(whole.try_clone().map_err(unreadable)?)
                .map_err(failed)
        };
        let file = open()?;
        let schema = file.schema().clone();
        let mut layout = Layout::new("Parquet", &schema, options, wanted)?;
        let mask = |read: &[usize]| ProjectionMask::roots(file.parquet_schema(), read.to_vec());
        let sampled = layout.columns_of(layout.to_sample(options).into_iter());
        // Reading the rows says what is wrong with a file that gives no sample.
        let sample = (!sampled.is_empty()).then(|| {
            let file = open().ok()?.with_projection(mask(&sampled)).with_batch_size(SAMPLED_ROWS);
            file.build().ok()?.next()?.ok()
        });
        let note = sample.flatten().and_then(|it| layout.survey(&it, &sampled, options));
        let mask = mask(&layout.read);
        let rows = rows_per_batch(file.metadata(), &mask)?;
        let batches = file.with_projection(mask).with_batch_size(rows).build().map_err(failed)?;
        Self::new(layout, &schema, Box::new(batches), note)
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
        let mut layout = Layout::new("Arrow", &schema, options, wanted)?;
        let (mut batches, all) = (batches.peekable(), Vec::from_iter(0..schema.fields().len()));
        let sample = batches.peek().and_then(|first| first.as_ref().ok());
        let sample = sample.map(|first| first.slice(0, first.num_rows().min(SAMPLED_ROWS)));
        let note = sample.and_then(|sample| layout.survey(&sample, &all, options));
        let read = layout.read.clone();
        Self::new(layout, &schema, Box::new(batches.map(move |batch| batch?.project(&read))), note)
    }

    fn new(
        layout: Layout,
        schema: &Schema,
        batches: Batches,
        note: Option<String>,
    ) -> Result<Self> {
        let read = schema.project(&layout.read).map_err(|error| damaged(layout.format, error))?;
        let held = Some(RecordBatch::new_empty(read.into()));
        Ok(Self { layout, batches, held, rows_read: 0, note })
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
        let (rows, table) = rows.map_err(|problem| problem.at(place))?;
        Ok(Some((Rows { notes: Vec::from_iter(self.note.take()), ..rows }, table)))
    }
}

impl Layout {
    fn new(
        format: &'static str,
        schema: &Schema,
        options: &ReadOptions,
        wanted: &Wanted,
    ) -> Result<Self> {
        let leaves = Leaf::all(schema.fields());
        let names: Vec<_> = leaves.iter().map(|leaf| leaf.field.name().clone()).collect();
        let mut columns = Columns::choose(&names, options)?;
        if !wanted.labels {
            columns = Columns::new(columns.texts, None)?;
        }
        let class_names = columns.label.and_then(|label| class_names(schema, &names[label]));
        let mut layout = Self {
            kept: kept(&names, wanted)?,
            class_names: class_names.unwrap_or_default(),
            wants_labels: wanted.labels,
            flags: Vec::new(),
            read: Vec::new(),
            format,
            leaves,
            names,
            columns,
        };
        layout.read = layout.columns_of(layout.columns.used().chain(layout.kept.iter().copied()));
        Ok(layout)
    }

    fn columns_of(&self, leaves: impl Iterator<Item = usize>) -> Vec<usize> {
        Vec::from_iter(BTreeSet::from_iter(leaves.map(|at| self.leaves[at].column)))
    }

    fn to_sample(&self, options: &ReadOptions) -> Vec<usize> {
        let is_needed = self.wants_labels || is_guessed(&self.names, &self.columns, options);
        let is_plain = |kind: &DataType| !kind.is_nested() && !kind.is_binary();
        let fits = |&at: &usize| is_needed && is_plain(self.leaves[at].field.data_type());
        (0..self.leaves.len()).filter(|at| !self.columns.texts.contains(at)).filter(fits).collect()
    }

    /// Finds the flags in a sample of the columns `read`. Gives what the user should be told.
    fn survey(
        &mut self,
        sample: &RecordBatch,
        read: &[usize],
        options: &ReadOptions,
    ) -> Option<String> {
        let sampled = self.to_sample(options);
        let cells = |at: usize| {
            let values = sampled.contains(&at).then(|| self.leaves[at].values(sample, read));
            values.and_then(|values| self.cells(&values, &[]).ok()).unwrap_or_default()
        };
        let filled = |at| Vec::from_iter(cells(at).into_iter().filter(|cell| !cell.is_empty()));
        let note = note_other_prose(&self.names, &self.columns, options, filled);
        let are_flags = |&at: &usize| cells(at).iter().all(|cell| as_flag(cell).is_some());
        self.flags =
            sampled.iter().copied().filter(|at| self.wants_labels && are_flags(at)).collect();
        self.read =
            self.columns_of(self.columns.used().chain([&self.kept[..], &self.flags].concat()));
        note
    }

    fn rows(&self, batch: &RecordBatch, rows_before: usize) -> Result<(Rows, Table)> {
        let values = |at: usize| self.leaves[at].values(batch, &self.read);
        let texts = self.texts(self.columns.texts.iter().map(|&at| values(at)).collect())?;
        let mut table = Table::with_columns(&self.names, &self.columns);
        if self.wants_labels {
            table.class_names.clone_from(&self.class_names);
            let cells = |column: Option<usize>| match column {
                Some(column) => self.cells(&values(column), &self.class_names),
                None => Ok(vec![String::new(); batch.num_rows()]),
            };
            let (labels, names) = (cells(self.columns.label)?, cells(self.columns.label_name)?);
            let flags =
                self.flags.iter().map(|&at| Ok((&*self.names[at], self.cells(&values(at), &[])?)));
            let flags = flags.collect::<Result<Vec<_>>>()?;
            for (row, (label, name)) in labels.iter().zip(&names).enumerate() {
                table.push(Place::Row(rows_before + 1 + row), [label, name]);
                table.flags.add_row(row, flags.iter().map(|(name, cells)| (*name, &*cells[row])));
            }
        }
        let kept = self.kept.iter().map(|&at| Column {
            field: Arc::new((*self.leaves[at].field).clone().with_nullable(true)),
            values: values(at),
        });
        Ok((Rows { texts, kept: kept.collect(), notes: Vec::new(), are_from_excel: false }, table))
    }

    fn texts(&self, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
        let cells = columns.iter().zip(&self.columns.texts).map(|(column, &at)| {
            texts_of(column).ok_or_else(|| {
                let (name, kind) = (quote(&self.names[at]), column.data_type());
                Problem::new(format!("{name} holds no UTF-8 text, but {kind}; check --text-column"))
            })
        });
        let cells = cells.collect::<Result<Vec<_>>>()?;
        if let [only] = &columns[..] {
            return Ok(only.clone());
        }
        let text = |row: usize| joined(cells.iter().map(|column| column[row]));
        Ok(Arc::new(LargeStringArray::from_iter((0..cells[0].len()).map(text))))
    }

    fn cells(&self, column: &dyn Array, class_names: &[String]) -> Result<Vec<String>> {
        if let Some(texts) = texts_of(column) {
            return Ok(texts.into_iter().map(|text| text.unwrap_or_default().to_owned()).collect());
        }
        let cells = ArrayFormatter::try_new(column, &FormatOptions::default());
        let cells = cells.map_err(|error| damaged(self.format, error))?;
        let named = |label: &str| {
            let index = number(label).and_then(|index| usize::try_from(index).ok());
            index.and_then(|index| class_names.get(index)).map_or(label, |name| name).to_owned()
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
    let features = &description["info"]["features"];
    let nested = || column.split('.').fold(features, |outer, name| &outer[name]);
    let feature = features.get(column).unwrap_or_else(nested);
    // A list's names are one level down, in either of two layouts.
    let features = [feature, &feature["feature"], &feature[0]];
    features.iter().find_map(|feature| serde_json::from_value(feature["names"].clone()).ok())
}
