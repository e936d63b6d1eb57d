//! A column of any type, spelled for a file that is text.

use std::borrow::Cow;

use anyhow::Context;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_json::writer::{EncoderOptions, make_encoder};
use emb_gam_data::{Column, json_as_text, texts_of};

pub type Cells<'a> = Vec<Cow<'a, str>>;

/// A null is empty, and a list or a record is JSON.
pub fn as_text(column: &Column) -> anyhow::Result<Cells<'_>> {
    if let Some(texts) = strings(column) {
        let plain =
            |text| if column.is_json() { json_as_text(text) } else { Some(Cow::from(text)) };
        return Ok(texts
            .into_iter()
            .map(|text| text.and_then(plain).unwrap_or_default())
            .collect());
    }
    if column.values.data_type().is_nested() {
        let or_empty = |json| if json == "null" { Cow::default() } else { json };
        return Ok(as_json(column)?.into_iter().map(or_empty).collect());
    }
    if let Some(numbers) = usual_numbers(column, "") {
        return Ok(numbers);
    }
    let spell = || {
        let cells = ArrayFormatter::try_new(
            &column.values,
            &FormatOptions::new().with_display_error(false),
        )?;
        (0..column.values.len()).map(|row| Ok(cells.value(row).try_to_string()?.into())).collect()
    };
    in_column(column, spell())
}

pub fn as_json(column: &Column) -> anyhow::Result<Cells<'_>> {
    if let Some(texts) = strings(column) {
        let json = |text| match text {
            // In JSON, a line can break only between values.
            Some(json) if column.is_json() => Ok(str::replace(json, ['\r', '\n'], "").into()),
            text => Ok(serde_json::to_string(&text)?.into()),
        };
        return texts.into_iter().map(json).collect();
    }
    if let Some(numbers) = usual_numbers(column, "null") {
        return Ok(numbers);
    }
    let spell = || {
        let options = EncoderOptions::default().with_explicit_nulls(true);
        let mut encoder = make_encoder(&column.field, &column.values, &options)?;
        let cell = |row| {
            let mut json = Vec::new();
            if encoder.is_null(row) {
                json.extend(b"null")
            } else {
                encoder.encode(row, &mut json)
            }
            Ok(String::from_utf8(json)?.into())
        };
        (0..column.values.len()).map(cell).collect()
    };
    in_column(column, spell())
}

/// For each row, the columns as the members of a JSON object, with commas between them.
pub fn json_members(columns: &[Column], rows: usize) -> anyhow::Result<Vec<String>> {
    let mut members = vec![String::new(); rows];
    for (at, column) in columns.iter().enumerate() {
        let key = serde_json::to_string(column.field.name())?;
        for (row, value) in members.iter_mut().zip(as_json(column)?) {
            row.extend([if at == 0 { "" } else { "," }, &key, ":", &value]);
        }
    }
    Ok(members)
}

/// Bytes are no strings, even where they could be read so.
fn strings(column: &Column) -> Option<Vec<Option<&str>>> {
    texts_of(&column.values).filter(|_| !column.values.data_type().is_binary())
}

/// Ids and confidences, which Arrow's own code, built without optimisation, would spell slowly.
fn usual_numbers(column: &Column, null: &'static str) -> Option<Cells<'static>> {
    let or_null = |number: Option<String>| number.map_or(null.into(), Cow::from);
    if let Some(integers) = column.values.as_primitive_opt::<Int64Type>() {
        return Some(integers.iter().map(|one| or_null(one.map(|one| one.to_string()))).collect());
    }
    let floats = column.values.as_primitive_opt::<Float32Type>();
    let floats = floats.filter(|floats| floats.values().iter().all(|one| one.is_finite()))?;
    Some(floats.iter().map(|one| or_null(one.map(|one| format!("{one:?}")))).collect())
}

fn in_column<'a>(column: &Column, cells: anyhow::Result<Cells<'a>>) -> anyhow::Result<Cells<'a>> {
    let name = column.field.name();
    cells.with_context(|| format!("the column {name:?} cannot be written as text; write Parquet"))
}
