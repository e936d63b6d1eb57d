//! JSON Lines, and a JSON array of the same rows.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use arrow_schema::FieldRef;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::columns::{Columns, given, note_other_prose};
use crate::decode::{Text, line_ends};
use crate::error::{Place, Problem, Result, quote, quote_all};
use crate::nested::{json_paths, json_value, string_paths};
use crate::rows::{Parser, RowsBuilder, joined, json_field};
use crate::{ReadOptions, Wanted};

/// What Python writes for the floats that JSON lacks.
const NOT_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
/// A fault this near the end of a block may only be a word that was cut.
const LONGEST_WORD: usize = 16;
const SURVEYED_ROWS: usize = 1000;
const AS_RECORDS: &str = "if this object is a whole table, laid out by columns or by index as \
    pandas does by default, save it with to_json(orient=\"records\", lines=True)";

pub(crate) fn looks_like(first_line: &str) -> bool {
    let line = first_line.trim();
    let object = line.strip_prefix('[').unwrap_or(line).trim_start().strip_prefix('{');
    let has_strings = line.starts_with("[\"") && (line.ends_with("\"]") || line.contains("\", \""));
    line == "[" || has_strings || object.is_some_and(|inside| inside.trim_start().starts_with('"'))
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Start,
    InLines,
    InArray,
    AfterArray,
}

pub(crate) struct Json {
    options: ReadOptions,
    wants_labels: bool,
    position: Position,
    rows: usize,
    /// Those of the last row that the columns were chosen from.
    keys: Vec<String>,
    /// Its own keys, without the nested ones.
    outer_keys: Vec<String>,
    /// Those that have stood beside a text. Under any other, a row may have misplaced its text.
    known_keys: HashSet<String>,
    /// Empty until a row has shown them.
    text_keys: Vec<String>,
    label_keys: [Option<String>; 2],
    /// As the user spelled them, until a row has shown the file's spelling.
    kept: Vec<(String, bool)>,
    /// Why a kept key is not in the first row. Rows may leave out a key, but not all of them.
    unseen: Vec<Option<Problem>>,
}

impl Json {
    pub(crate) fn new(options: &ReadOptions, wanted: &Wanted) -> Self {
        Self {
            options: options.clone(),
            wants_labels: wanted.labels,
            position: Position::Start,
            rows: 0,
            keys: Vec::new(),
            outer_keys: Vec::new(),
            known_keys: HashSet::new(),
            text_keys: Vec::new(),
            label_keys: [None, None],
            kept: wanted.keep.iter().map(|key| (key.clone(), false)).collect(),
            unseen: wanted.keep.iter().map(|_| None).collect(),
        }
    }

    /// Spark leaves out the keys of nulls, so the first row need not show the texts' key. Gives
    /// what the user should be told.
    fn survey(&mut self, block: &str) -> Option<String> {
        let block = with_nulls(block);
        let mut rest = block.as_str();
        let rows = std::iter::from_fn(|| {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "[,".contains(c));
            let (row, bytes) = rest.starts_with('{').then(|| Row::parse(rest))?.ok()?;
            rest = &rest[bytes..];
            Some(row)
        });
        let rows = Vec::from_iter(rows.take(SURVEYED_ROWS));
        // If no row will do, reading the first one says why.
        rows.iter().find(|row| self.choose_columns(row).is_ok())?;
        let has_text = |row: &&Row<'_>| self.text_keys.iter().any(|key| row.get(key).is_some());
        self.known_keys.extend(rows.iter().filter(has_text).flat_map(Row::keys).cloned());
        let cells = |at: usize| {
            let values = rows.iter().filter_map(|row| row.get(&self.keys[at]));
            values.filter(|value| !is_nested(value)).filter_map(as_text).collect()
        };
        let columns = Columns::choose(&self.keys, &self.options).ok()?;
        note_other_prose(&self.keys, &columns, &self.options, cells)
    }

    /// Reads rows up to a fault in the syntax, which it returns with its offset.
    fn read(
        &mut self,
        text: &mut Text,
        rows: &mut RowsBuilder,
    ) -> Result<Option<(usize, Problem)>> {
        let (mut rest, mut line) = (text.buffer.as_str(), text.line);
        let fault = loop {
            let is_between =
                |c: char| c.is_whitespace() || (c == ',' && self.position == Position::InArray);
            let start = rest.trim_start_matches(is_between);
            line += line_ends(&rest[..rest.len() - start.len()]);
            rest = start;
            let (position, skipped) = match (self.position, rest.bytes().next()) {
                (_, None) => break None,
                (Position::Start, Some(b'[')) => (Position::InArray, 1),
                (Position::Start, _) => (Position::InLines, 0),
                (Position::InArray, Some(b']')) => (Position::AfterArray, 1),
                (Position::AfterArray, _) => return Err(not_a_row(Place::Line(line))),
                (position, _) => match Row::parse(rest) {
                    Ok((row, bytes)) => {
                        self.rows += 1;
                        let in_array = position == Position::InArray;
                        self.push(
                            if in_array { Place::Row(self.rows) } else { Place::Line(line) },
                            row,
                            rows,
                        )?;
                        (position, bytes)
                    }
                    Err(error) => break Some(self.invalid(rest, line, &error)),
                },
            };
            line += line_ends(&rest[..skipped]);
            (self.position, rest) = (position, &rest[skipped..]);
        };
        text.consume(text.buffer.len() - rest.len());
        Ok(fault)
    }

    fn invalid(&self, rest: &str, line: usize, error: &serde_json::Error) -> (usize, Problem) {
        let lines_before = error.line().saturating_sub(1);
        let line_start: usize = rest.split_inclusive('\n').take(lines_before).map(str::len).sum();
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        let is_on_its_line = self.position == Position::InArray || lines_before == 0;
        let (line, column) = match is_on_its_line {
            true => (line + lines_before, format!(", at column {}", error.column())),
            false => (line, String::new()),
        };
        let message = format!(
            "this is not JSON ({cause}{column}); write one object a line, or choose another --format"
        );
        (line_start + error.column(), Problem::on_line(line, message))
    }

    fn push(&mut self, place: Place, row: Row<'_>, rows: &mut RowsBuilder) -> Result<()> {
        if row.is_bare && row.fields.first().is_some_and(|(_, value)| !is_text(value)) {
            return Err(not_a_row(place));
        }
        // The first rows may have no label yet.
        let is_open =
            self.text_keys.is_empty() || (self.wants_labels && self.label_keys[0].is_none());
        let has_nested_text =
            self.text_keys.first().is_some_and(|key| !self.outer_keys.contains(key));
        if is_open && (self.keys.is_empty() || has_nested_text || !row.keys().eq(&self.outer_keys))
        {
            self.choose_columns(&row).map_err(|problem| problem.at(place))?;
        }
        self.find_kept_keys(&row);
        let text = self.text(&row).map_err(|problem| problem.at(place))?;
        let [label, name] = self
            .label_keys
            .each_ref()
            .map(|key| key.as_ref().and_then(|key| as_text(row.get(key)?)).unwrap_or_default());
        let kept = |column: usize| row.get(&self.kept[column].0).filter(|value| *value != "null");
        rows.push(place, text.as_deref(), [&label, &name], kept);
        rows.push_flags(row.fields.iter().map(|(key, value)| (&**key, value.trim_matches('"'))));
        Ok(())
    }

    fn text<'a>(&self, row: &Row<'a>) -> Result<Option<Cow<'a, str>>> {
        let values = Vec::from_iter(self.text_keys.iter().map(|key| row.get(key)));
        if let Some(at) = values.iter().position(|value| value.is_some_and(is_nested)) {
            let key = quote(&self.text_keys[at]);
            return Err(Problem::new(format!("there is no text under {key}; {}", row.advice())));
        }
        // Spark leaves out the keys of nulls.
        let is_new_text = |(key, value): &(String, &str)| {
            value.starts_with('"') && !self.known_keys.contains(key)
        };
        if values.iter().all(Option::is_none) && row.fields.iter().any(is_new_text) {
            let keys = quote_all(&self.text_keys);
            return Err(Problem::new(format!(
                "there is no text under {keys}; check --text-column"
            )));
        }
        Ok(joined(values.into_iter().map(|value| as_text(value?))))
    }

    fn choose_columns(&mut self, row: &Row<'_>) -> Result<()> {
        let keys = row.paths(self.options.text_columns.iter().chain(&self.options.label_column));
        let is_guessed = self.options.text_columns.is_empty();
        let columns = match Columns::choose(&keys, &self.options) {
            Ok(columns) => columns,
            Err(_) if !self.text_keys.is_empty() => return Ok(()),
            Err(_)
                if is_guessed
                    && !keys.is_empty()
                    && row.fields.iter().all(|(_, value)| is_nested(value)) =>
            {
                return Err(Problem::new(format!(
                    "none of its values is a text; {}",
                    row.advice()
                )));
            }
            Err(problem) => return Err(problem),
        };
        if self.text_keys.is_empty() {
            self.text_keys = columns.texts.iter().map(|&at| keys[at].clone()).collect();
            self.known_keys.extend(keys.iter().cloned());
        }
        self.label_keys = [columns.label, columns.label_name].map(|at| Some(keys[at?].clone()));
        (self.keys, self.outer_keys) = (keys, row.keys().cloned().collect());
        Ok(())
    }

    fn find_kept_keys(&mut self, row: &Row<'_>) {
        for ((key, is_found), unseen) in self.kept.iter_mut().zip(&mut self.unseen) {
            if *is_found {
                continue;
            }
            let keys = row.paths([&*key].into_iter());
            match given(&keys, key, "--keep") {
                Ok(at) => (*key, *is_found, *unseen) = (keys[at].clone(), true, None),
                Err(problem) => _ = unseen.get_or_insert(problem),
            }
        }
    }
}

impl Parser for Json {
    fn parse(&mut self, text: &mut Text, rows: &mut RowsBuilder) -> Result<()> {
        if self.position == Position::Start {
            rows.table.notes.extend(self.survey(&text.buffer));
        }
        let mut fault = self.read(text, rows)?;
        if fault.is_some() && NOT_NUMBERS.iter().any(|word| text.buffer.contains(word)) {
            text.buffer = with_nulls(&text.buffer);
            fault = self.read(text, rows)?;
        }
        let is_certain = |offset| text.has_ended || offset + LONGEST_WORD < text.buffer.len();
        if let Some((_, problem)) = fault.filter(|(offset, _)| is_certain(*offset)) {
            return Err(problem);
        }
        if text.has_ended && self.position == Position::InArray {
            return Err(Problem::on_line(
                text.line,
                "the array is not closed; fetch the whole file again",
            ));
        }
        if let Some(problem) = self.unseen.iter_mut().find_map(Option::take) {
            return Err(problem);
        }
        rows.table.column_names.clone_from(&self.keys);
        rows.table.text_columns.clone_from(&self.text_keys);
        rows.table.label_columns = self.label_keys.clone().map(Option::unwrap_or_default);
        rows.rename_kept(self.kept_fields());
        Ok(())
    }

    fn kept_fields(&self) -> Vec<FieldRef> {
        self.kept.iter().map(|(key, _)| json_field(key)).collect()
    }
}

fn not_a_row(place: Place) -> Problem {
    Problem::new(r#"expected an object such as {"text": "…"}; or choose another --format"#)
        .at(place)
}

/// `json` starts outside a string.
fn with_nulls(mut json: &str) -> String {
    let (mut standard, mut in_string, mut is_escaped) = (String::new(), false, false);
    while let Some(c) = json.chars().next() {
        let word = NOT_NUMBERS.iter().find(|word| !in_string && json.starts_with(**word));
        let (piece, rest) = json.split_at(word.map_or(c.len_utf8(), |word| word.len()));
        standard.push_str(word.map_or(piece, |_| "null"));
        in_string = c != '\n' && in_string != (c == '"' && !is_escaped);
        (is_escaped, json) = (c == '\\' && !is_escaped, rest);
    }
    standard
}

/// Values stay as they are spelled, so those that nobody wants cannot be out of range.
struct Row<'a> {
    fields: Vec<(String, &'a str)>,
    /// It is no object, and stands under the key `text`.
    is_bare: bool,
}

impl<'a> Row<'a> {
    /// Also gives the bytes that it took.
    fn parse(json: &'a str) -> serde_json::Result<(Self, usize)> {
        fn first<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<(T, usize)> {
            let mut values = serde_json::Deserializer::from_str(json).into_iter();
            Ok((values.next().expect("it is not blank")?, values.byte_offset()))
        }
        if json.starts_with('{') {
            return first(json);
        }
        let (value, bytes): (&RawValue, _) = first(json)?;
        Ok((Self { fields: vec![("text".into(), value.get())], is_bare: true }, bytes))
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().map(|(key, _)| key)
    }

    /// Its keys, the nested ones, and those of the `given` paths that lead into lists.
    fn paths<'b>(&self, given: impl Iterator<Item = &'b String>) -> Vec<String> {
        let mut paths = json_paths(&self.fields);
        for path in given {
            if !paths.contains(path) && self.get(path).is_some() {
                paths.push(path.clone());
            }
        }
        paths
    }

    fn get(&self, path: &str) -> Option<&'a str> {
        json_value(&self.fields, path)
    }

    /// For a row whose text is not where it was sought.
    fn advice(&self) -> String {
        let mut paths = Vec::new();
        self.fields.iter().for_each(|(key, value)| string_paths(key, value, &mut paths));
        let advice = match paths.is_empty() {
            true => "check --text-column".to_owned(),
            false => format!("give --text-column a path such as {}", quote_all(&paths)),
        };
        let has_list_of_objects = |(_, value): &(String, &str)| {
            value.strip_prefix('[').is_some_and(|items| items.trim_start().starts_with('{'))
        };
        match self.fields.iter().any(has_list_of_objects) {
            true => advice,
            false => format!("{advice}; or {AS_RECORDS}"),
        }
    }
}

impl<'a> Deserialize<'a> for Row<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> std::result::Result<Self, D::Error> {
        struct Fields;
        impl<'a> Visitor<'a> for Fields {
            type Value = Row<'a>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("an object")
            }

            fn visit_map<M: MapAccess<'a>>(
                self,
                mut map: M,
            ) -> std::result::Result<Row<'a>, M::Error> {
                let mut fields = Vec::new();
                while let Some((key, value)) = map.next_entry::<_, &RawValue>()? {
                    fields.push((key, value.get()));
                }
                Ok(Row { fields, is_bare: false })
            }
        }
        json.deserialize_map(Fields)
    }
}

fn is_nested(value: &str) -> bool {
    value.starts_with(['[', '{'])
}

fn is_text(value: &str) -> bool {
    value.starts_with('"') || value == "null"
}

/// A JSON value as a cell's text: a string without its quotes, and any other as it is spelled.
pub fn as_text(value: &str) -> Option<Cow<'_, str>> {
    struct Lossy;
    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a string")
        }

        // Read as bytes, a string may hold half an emoji, as Python writes a text that was cut.
        fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }
    match value.strip_prefix('"').and_then(|inside| inside.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => Some(plain.into()),
        Some(_) => {
            serde_json::Deserializer::from_str(value).deserialize_bytes(Lossy).ok().map(Cow::Owned)
        }
        None => (value != "null").then_some(value.into()),
    }
}
