//! Parquet, where every column needs one type.

use std::str::FromStr;
use std::sync::Arc;

use anyhow::Context;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use emb_gam_core::AtomicFile;
use emb_gam_data::{Column, json_as_text};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::Encoder;

/// A row group stays in memory until it is full.
const GROUP_ROWS: usize = 1 << 17;
const GROUP_BYTES: usize = 16 << 20;

pub(super) struct Parquet {
    /// Until the first rows have shown the schema.
    file: Option<AtomicFile>,
    writer: Option<(SchemaRef, ArrowWriter<AtomicFile>)>,
}

impl Parquet {
    pub(super) fn new(file: AtomicFile) -> Self {
        Self { file: Some(file), writer: None }
    }
}

impl Encoder for Parquet {
    fn write(&mut self, columns: &[Column]) -> anyhow::Result<()> {
        if let Some(file) = self.file.take() {
            let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(typed_field))));
            let writer = ArrowWriter::try_new(file, schema.clone(), Some(properties()))?;
            self.writer = Some((schema, writer));
        }
        let (schema, writer) = self.writer.as_mut().context("it could not be started")?;
        let values = columns.iter().zip(schema.fields()).map(|(column, field)| {
            typed(column, field.data_type()).with_context(|| {
                format!(
                    "the key {:?} started as {} and now holds other values; write JSON Lines or CSV",
                    field.name(),
                    field.data_type()
                )
            })
        });
        let batch = RecordBatch::try_new(schema.clone(), values.collect::<anyhow::Result<_>>()?)?;
        Ok(writer.write(&batch)?)
    }

    fn finish(self: Box<Self>) -> anyhow::Result<(AtomicFile, Option<String>)> {
        Ok((self.writer.context("it has no columns")?.1.into_inner()?, None))
    }
}

fn properties() -> WriterProperties {
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(GROUP_ROWS))
        .set_max_row_group_bytes(Some(GROUP_BYTES))
        .set_column_dictionary_enabled("confidence".into(), false)
        // An index of pages would grow in memory until the end.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .build()
}

/// JSON has no types for its columns, so the first rows choose one.
fn typed_field(column: &Column) -> FieldRef {
    if !column.is_json() {
        return column.field.clone();
    }
    let has_values = column.values.null_count() < column.values.len();
    let mut kinds = [DataType::Int64, DataType::Float64, DataType::Boolean].into_iter();
    let kind = kinds.find(|kind| has_values && typed(column, kind).is_some());
    Field::new(column.field.name(), kind.unwrap_or(DataType::Utf8), true).into()
}

/// `None` if a value would change.
fn typed(column: &Column, kind: &DataType) -> Option<ArrayRef> {
    fn parsed<T: FromStr, A: FromIterator<Option<T>>>(cells: &StringArray) -> Option<A> {
        cells.iter().map(|cell| cell.map(str::parse).transpose().ok()).collect()
    }
    if !column.is_json() {
        return Some(column.values.clone());
    }
    let cells: &StringArray = column.values.as_string();
    let is_long_integer =
        |cell: &str| cell.len() > f64::DIGITS as usize && !cell.contains(['.', 'e', 'E']);
    Some(match kind {
        DataType::Int64 => Arc::new(parsed::<i64, Int64Array>(cells)?),
        DataType::Float64 if cells.iter().flatten().any(is_long_integer) => return None,
        DataType::Float64 => Arc::new(parsed::<f64, Float64Array>(cells)?),
        DataType::Boolean => Arc::new(parsed::<bool, BooleanArray>(cells)?),
        _ => Arc::new(StringArray::from_iter(cells.iter().map(|cell| json_as_text(cell?)))),
    })
}
