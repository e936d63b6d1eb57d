//! The texts and labels of a file, with what is needed to blame a row.

use std::collections::HashMap;

use emb_gam_core::labels::{as_integer, same};

use crate::columns::Columns;
use crate::error::{Place, Problem, quote_all};
use crate::flags::Flags;
use crate::spelling::{bare, number};
use crate::{Error, ReadOptions};

/// A file's rows, in order.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub texts: Vec<String>,
    /// One per text, as the file spells them, and empty where a row has none.
    pub labels: Option<Vec<String>>,
    /// What the user should be told about how the file was read.
    pub notes: Vec<String>,
    pub(crate) source: String,
    pub(crate) places: Vec<Place>,
    /// The row at which each file of a folder starts.
    pub(crate) files: Vec<(usize, String)>,
    pub(crate) column_names: Vec<String>,
    pub(crate) text_columns: Vec<String>,
    pub(crate) flags: Flags,
    /// The columns of the labels and of their names.
    pub(crate) label_columns: [String; 2],
    /// The rows that show each pair of a label and a name for the first time.
    pub(crate) label_names: HashMap<[String; 2], usize>,
    /// The names that a Parquet file gives to its label numbers.
    pub(crate) class_names: Vec<String>,
    pub(crate) label_map: Vec<(String, String)>,
    pub(crate) first_index: Option<i64>,
    /// Its labels are what an LLM wrote, and some may be none.
    pub(crate) has_replies: bool,
}

impl Table {
    /// Of texts and labels that are in memory. A row without a label has an empty one.
    pub fn of_rows(source: &str, rows: Vec<(String, String)>, options: &ReadOptions) -> Self {
        let mut table = Self { source: source.to_owned(), ..Self::default() };
        for (row, (text, label)) in (1..).zip(rows) {
            table.push(Place::Row(row), [&label, ""]);
            table.texts.push(text);
        }
        table.finish(options)
    }

    /// The file's name, for messages.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The texts, as models take them.
    pub fn text_refs(&self) -> Vec<&str> {
        self.texts.iter().map(String::as_str).collect()
    }

    /// Fails if there is nothing to learn from or to measure.
    pub fn check_texts(&self) -> Result<(), Error> {
        if self.texts.iter().any(|text| !text.trim().is_empty()) {
            return Ok(());
        }
        let message = match &self.text_columns[..] {
            _ if self.texts.is_empty() => "it has no texts".to_owned(),
            [] => "it has no texts: every row is empty".to_owned(),
            columns => format!(
                "it has no texts: {} is empty in every row. Choose with --text-column, among {}",
                quote_all(columns),
                quote_all(&self.column_names)
            ),
        };
        Err(Problem::new(message).in_file(&self.source))
    }

    pub(crate) fn with_columns(names: &[String], columns: &Columns) -> Self {
        let name = |column: Option<usize>| column.and_then(|at| names.get(at)).cloned();
        let label_columns =
            [columns.label, columns.label_name].map(|at| name(at).unwrap_or_default());
        let text_columns = columns.texts.iter().filter_map(|&at| name(Some(at))).collect();
        Self { column_names: names.to_vec(), text_columns, label_columns, ..Self::default() }
    }

    /// Adds all of a row but its text.
    pub(crate) fn push(&mut self, place: Place, [label, name]: [&str; 2]) {
        let label = label.trim();
        // NumPy and spreadsheets write 1 as 1.000e+00 or 1E+00.
        let plain = number(label).filter(|_| as_integer(label).is_none());
        let label = plain.map_or_else(|| label.to_owned(), |number| number.to_string());
        if !name.is_empty() && as_integer(&label).is_some() {
            let pair = [label.clone(), name.trim().to_owned()];
            self.label_names.entry(pair).or_insert(self.places.len());
        }
        self.places.push(place);
        self.labels.get_or_insert_default().push(label);
    }

    pub(crate) fn append(&mut self, mut part: Self) {
        let start = self.places.len();
        if self.files.last().is_none_or(|(_, last)| *last != part.source) {
            self.files.push((start, part.source));
        }
        for (pair, row) in part.label_names {
            self.label_names.entry(pair).or_insert(start + row);
        }
        self.flags.append(part.flags, start);
        self.has_replies |= part.has_replies;
        self.texts.append(&mut part.texts);
        self.places.append(&mut part.places);
        self.labels.get_or_insert_default().extend(part.labels.into_iter().flatten());
        if self.label_columns[0].is_empty() {
            (self.column_names, self.label_columns) = (part.column_names, part.label_columns);
            (self.class_names, self.text_columns) = (part.class_names, part.text_columns);
        }
    }

    /// The file and the place of a row that is at fault.
    pub(crate) fn blame(&self, row: usize, problem: Problem) -> Error {
        let file = self.files.iter().rfind(|(start, _)| *start <= row);
        problem.at(self.places[row]).in_file(file.map_or(&self.source, |(_, name)| name))
    }

    pub(crate) fn finish(mut self, options: &ReadOptions) -> Self {
        for label in self.labels.iter_mut().flatten() {
            if let Some(to) = renamed(label, &options.label_map) {
                label.clone_from(to);
            }
        }
        // Hugging Face hides a test split's labels as -1.
        let hidden = |label: &String| label.is_empty() || as_integer(label) == Some(-1);
        self.labels.take_if(|labels| labels.iter().all(hidden));
        // Whoever maps labels to numbers means the model's own.
        let mapped = options.label_map.iter().any(|(_, to)| as_integer(to).is_some());
        let first_index = options.first_index.or(mapped.then_some(0));
        Self { first_index, label_map: options.label_map.clone(), ..self }
    }
}

pub(crate) fn renamed<'a>(label: &str, map: &'a [(String, String)]) -> Option<&'a String> {
    let exact = map.iter().find(|(from, _)| from == label);
    let found = exact.or_else(|| map.iter().find(|(from, _)| same(bare(from), bare(label))));
    found.map(|(_, to)| to)
}
