//! A run of a file's rows, as Arrow columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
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
}

#[derive(Clone)]
pub struct Column {
    pub field: FieldRef,
    pub values: ArrayRef,
}

impl Rows {
    /// Without the notes.
    pub fn slice(&self, start: usize, length: usize) -> Self {
        let part = |column: &Column| Column {
            field: column.field.clone(),
            values: column.values.slice(start, length),
        };
        let kept = self.kept.iter().map(part).collect();
        Self { texts: self.texts.slice(start, length), kept, notes: Vec::new() }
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

/// The texts of a column of any kind of strings. `None` if it holds something else.
pub fn texts_of(column: &dyn Array) -> Option<Vec<Option<&str>>> {
    fn utf8<'a>(cells: impl Iterator<Item = Option<&'a [u8]>>) -> Option<Vec<Option<&'a str>>> {
        cells.map(|cell| cell.map(str::from_utf8).transpose().ok()).collect()
    }
    match column.data_type() {
        DataType::Utf8 => Some(column.as_string::<i32>().iter().collect()),
        DataType::LargeUtf8 => Some(column.as_string::<i64>().iter().collect()),
        DataType::Utf8View => Some(column.as_string_view().iter().collect()),
        DataType::Binary => utf8(column.as_binary::<i32>().iter()),
        DataType::LargeBinary => utf8(column.as_binary::<i64>().iter()),
        DataType::BinaryView => utf8(column.as_binary_view().iter()),
        // Writers give any type to a column that has no values.
        _ if column.logical_null_count() == column.len() => Some(vec![None; column.len()]),
        DataType::Dictionary(..) => {
            let column = column.as_any_dictionary();
            let values = texts_of(column.values())?;
            let keys = column.normalized_keys().into_iter().enumerate();
            Some(keys.map(|(row, key)| values[key].filter(|_| column.is_valid(row))).collect())
        }
        _ => None,
    }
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

    pub(crate) fn rename_kept(&mut self, fields: Vec<FieldRef>) {
        self.kept.iter_mut().zip(fields).for_each(|(column, field)| column.0 = field);
    }

    pub(crate) fn finish(mut self) -> (Rows, Table) {
        let column = |(field, mut cells): (_, StringBuilder)| Column {
            field,
            values: Arc::new(cells.finish()),
        };
        let (texts, notes) = (Arc::new(self.texts.finish()), std::mem::take(&mut self.table.notes));
        (Rows { texts, kept: self.kept.into_iter().map(column).collect(), notes }, self.table)
    }
}
