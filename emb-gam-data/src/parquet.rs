//! Parquet, with the class names that Hugging Face data sets keep in its metadata.

use std::sync::Arc;

use parquet::errors::ParquetError;
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;

use crate::columns::Columns;
use crate::error::{Place, Problem, Result, quote};
use crate::{ReadOptions, Table};

pub(crate) fn read(bytes: Vec<u8>, options: &ReadOptions) -> Result<Table> {
    let reader = SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(unreadable)?;
    let metadata = reader.metadata().file_metadata();
    let fields = metadata.schema().get_fields();
    let column_names: Vec<_> = fields.iter().map(|field| field.name().to_owned()).collect();
    let columns = Columns::choose(&column_names, options)?;
    let class_names = columns.label.and_then(|label| class_names(metadata, &column_names[label]));
    let mut table =
        Table { column_names, class_names: class_names.unwrap_or_default(), ..Table::default() };

    let wanted = [Some(columns.text), columns.label].into_iter().flatten();
    let projection = Type::group_type_builder(metadata.schema().name())
        .with_fields(wanted.map(|column| Arc::clone(&fields[column])).collect())
        .build()
        .map_err(unreadable)?;
    for (number, row) in (1..).zip(reader.get_row_iter(Some(projection)).map_err(unreadable)?) {
        let place = Place::Row(number);
        let row = row.map_err(|error| unreadable(error).at(place))?;
        let mut cells = row.into_columns().into_iter().map(|(_, field)| field);
        let text = cells.next().and_then(as_text).ok_or_else(|| {
            let name = quote(&table.column_names[columns.text]);
            Problem::new(format!("{name} holds no UTF-8 text; check --text-column")).at(place)
        })?;
        let label = cells.next().map(|label| as_label(label, &table.class_names));
        table.push(place, text, &label.unwrap_or_default());
    }
    Ok(table)
}

fn unreadable(error: ParquetError) -> Problem {
    Problem::new(format!(
        "cannot read it as Parquet ({error}); fetch the whole file again, or choose another --format"
    ))
}

fn class_names(metadata: &FileMetaData, column: &str) -> Option<Vec<String>> {
    let entry = metadata.key_value_metadata()?.iter().find(|entry| entry.key == "huggingface")?;
    let description: Value = serde_json::from_str(entry.value.as_ref()?).ok()?;
    serde_json::from_value(description["info"]["features"][column]["names"].clone()).ok()
}

fn as_text(field: Field) -> Option<String> {
    match field {
        Field::Str(text) => Some(text),
        Field::Bytes(bytes) => bytes.as_utf8().ok().map(str::to_owned),
        Field::Null => Some(String::new()),
        _ => None,
    }
}

fn as_label(field: Field, class_names: &[String]) -> String {
    if let Field::Str(_) | Field::Bytes(_) | Field::Null = field {
        return as_text(field).unwrap_or_default();
    }
    let label = field.to_string();
    label.parse().ok().and_then(|index: usize| class_names.get(index)).cloned().unwrap_or(label)
}
