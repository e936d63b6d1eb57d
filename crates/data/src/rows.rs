//! A run of a file's rows, as Arrow columns.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayAccessor, ArrayRef};
use arrow_schema::{DataType, Field, FieldRef};

use crate::Table;
use crate::decode::Text;
use crate::error::{Place, Result};

const EXTENSION_KEY: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";

#[derive(Clone)]
pub struct Rows {
    /// For [`texts_of`]. A row that has no text has a null.
    pub texts: ArrayRef,
    /// One for each of [`crate::Wanted::keep`].
    pub kept: Vec<Column>,
    /// What the user should be told about how they were read.
    pub notes: Vec<String>,
    /// They are from a workbook, or from a file with the byte order mark that Excel writes.
    pub are_from_excel: bool,
}

#[derive(Clone)]
pub struct Column {
    pub field: FieldRef,
    pub values: ArrayRef,
}

impl Rows {
    pub fn of_texts(texts: &[String]) -> Self {
        let texts = Arc::new(arrow_array::StringArray::from_iter_values(texts));
        Self { texts, kept: Vec::new(), notes: Vec::new(), are_from_excel: false }
    }

    /// Without the notes.
    pub fn slice(&self, start: usize, length: usize) -> Self {
        let part = |column: &Column| Column {
            field: column.field.clone(),
            values: column.values.slice(start, length),
        };
        let kept = self.kept.iter().map(part).collect();
        Self { texts: self.texts.slice(start, length), kept, notes: Vec::new(), ..*self }
    }
}

impl Column {
    /// Whether its strings are JSON values, as their file spelled them.
    pub fn is_json(&self) -> bool {
        self.field.metadata().get(EXTENSION_KEY).is_some_and(|name| name == JSON_EXTENSION)
    }
}

pub(crate) fn text_field(name: &str) -> FieldRef {
    Arc::new(Field::new(name, DataType::Utf8, true))
}

pub(crate) fn json_field(name: &str) -> FieldRef {
    let extension = HashMap::from([(EXTENSION_KEY.to_owned(), JSON_EXTENSION.to_owned())]);
    Arc::new(Field::new(name, DataType::Utf8, true).with_metadata(extension))
}

/// A row's text, from its cell in each of the texts' columns. `None` if none has a value.
pub(crate) fn joined<'a>(
    cells: impl Iterator<Item = Option<impl Into<Cow<'a, str>>>>,
) -> Option<Cow<'a, str>> {
    cells.flatten().map(Into::into).reduce(|text, next| match next.trim() {
        "" => text,
        _ if text.trim().is_empty() => next,
        _ => (text.into_owned() + "\n" + &next).into(),
    })
}

/// The texts of a column of any kind of strings. `None` if it holds something else.
pub fn texts_of(column: &dyn Array) -> Option<Vec<Option<&str>>> {
    // Writers give any type to a column that has no values.
    if column.logical_null_count() == column.len() {
        return Some(vec![None; column.len()]);
    }
    let (cell, nulls) = (cells_of(column)?, column.logical_nulls());
    let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    (0..column.len())
        .map(|row| if is_null(row) { Some(None) } else { cell(row).map(Some) })
        .collect()
}

/// Gives a row's text, unless its bytes are no UTF-8.
type Cell<'a> = Box<dyn Fn(usize) -> Option<&'a str> + 'a>;

fn cells_of(column: &dyn Array) -> Option<Cell<'_>> {
    fn strings<'a>(column: impl ArrayAccessor<Item = &'a str> + 'a) -> Cell<'a> {
        Box::new(move |row| Some(column.value(row)))
    }
    fn bytes<'a>(column: impl ArrayAccessor<Item = &'a [u8]> + 'a) -> Cell<'a> {
        Box::new(move |row| str::from_utf8(column.value(row)).ok())
    }
    Some(match column.data_type() {
        DataType::Utf8 => strings(column.as_string::<i32>()),
        DataType::LargeUtf8 => strings(column.as_string::<i64>()),
        DataType::Utf8View => strings(column.as_string_view()),
        DataType::Binary => bytes(column.as_binary::<i32>()),
        DataType::LargeBinary => bytes(column.as_binary::<i64>()),
        DataType::BinaryView => bytes(column.as_binary_view()),
        DataType::Dictionary(..) => {
            let column = column.as_any_dictionary();
            let (value, keys) = (cells_of(column.values())?, column.normalized_keys());
            Box::new(move |row| value(keys[row]))
        }
        _ => return None,
    })
}

/// A reader of one of the formats that are text.
pub(crate) trait Parser: Send {
    /// Consumes the rows that are complete.
    fn parse(&mut self, text: &mut Text, rows: &mut RowsBuilder) -> Result<()>;

    fn kept_fields(&self) -> Vec<FieldRef>;
}

pub(crate) struct RowsBuilder {
    texts: StringBuilder,
    kept: Vec<(FieldRef, StringBuilder)>,
    wants_labels: bool,
    /// All but the texts.
    pub(crate) table: Table,
}

impl RowsBuilder {
    pub(crate) fn new(kept: Vec<FieldRef>, wants_labels: bool) -> Self {
        let kept = kept.into_iter().map(|field| (field, StringBuilder::new())).collect();
        Self { texts: StringBuilder::new(), kept, wants_labels, table: Table::default() }
    }

    /// `labels` are the label and its name. `kept` gives the cell of each kept column.
    pub(crate) fn push<'a>(
        &mut self,
        place: Place,
        text: Option<&str>,
        labels: [&str; 2],
        kept: impl Fn(usize) -> Option<&'a str>,
    ) {
        self.texts.append_option(text);
        for (column, (_, cells)) in self.kept.iter_mut().enumerate() {
            cells.append_option(kept(column));
        }
        if self.wants_labels {
            self.table.push(place, labels);
        }
    }

    /// A row of empty cells has its place among answers, and nothing to learn from or to measure.
    pub(crate) fn push_empty(&mut self, place: Place) {
        if !self.wants_labels {
            self.push(place, None, ["", ""], |_| None);
        }
    }

    /// The other cells of the last row, each with its column's name.
    pub(crate) fn push_flags<'a>(&mut self, cells: impl Iterator<Item = (&'a str, &'a str)>) {
        if self.wants_labels {
            self.table.flags.add_row(self.table.places.len() - 1, cells);
        }
    }

    pub(crate) fn rename_kept(&mut self, fields: Vec<FieldRef>) {
        self.kept.iter_mut().zip(fields).for_each(|(column, field)| column.0 = field);
    }

    pub(crate) fn finish(mut self) -> (Rows, Table) {
        let column = |(field, mut cells): (_, StringBuilder)| Column {
            field,
            values: Arc::new(cells.finish()),
        };
        let (texts, notes) = (Arc::new(self.texts.finish()), std::mem::take(&mut self.table.notes));
        let kept = self.kept.into_iter().map(column).collect();
        (Rows { texts, kept, notes, are_from_excel: false }, self.table)
    }
}
