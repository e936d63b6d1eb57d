//! JSON Lines, and a JSON array of the same objects.

use serde_json::Value;

use crate::columns::Columns;
use crate::error::{Place, Problem, Result, quote};
use crate::lines::filled_lines;
use crate::{ReadOptions, Table};

pub(crate) fn looks_like(first_line: &str) -> bool {
    let line = first_line.trim();
    let object = line.strip_prefix('[').unwrap_or(line).trim_start().strip_prefix('{');
    line == "[" || object.is_some_and(|inside| inside.trim_start().starts_with('"'))
}

pub(crate) fn read(content: &str, options: &ReadOptions) -> Result<Table> {
    let mut reader = Reader { options, table: Table::default(), text_key: None, label_key: None };
    if content.trim_start().starts_with('[') {
        let rows: Vec<Value> = serde_json::from_str(content).map_err(|e| invalid(e.line(), &e))?;
        for (number, row) in (1..).zip(rows) {
            reader.push(Place::Row(number), row)?;
        }
    } else {
        for (line, json) in filled_lines(content) {
            let row = serde_json::from_str(json).map_err(|error| invalid(line, &error))?;
            reader.push(Place::Line(line), row)?;
        }
    }
    Ok(reader.table)
}

fn invalid(line: usize, error: &serde_json::Error) -> Problem {
    let cause = error.to_string();
    let cause = cause.split(" at line ").next().unwrap_or_default();
    let message = format!(
        "this is not JSON ({cause}, at column {}); write one object a line, or choose another \
         --format",
        error.column()
    );
    Problem::on_line(line, message)
}

struct Reader<'a> {
    options: &'a ReadOptions,
    table: Table,
    text_key: Option<String>,
    label_key: Option<String>,
}

impl Reader<'_> {
    fn push(&mut self, place: Place, row: Value) -> Result<()> {
        let fail = |message: String| Problem::new(message).at(place);
        let Value::Object(mut row) = row else {
            return Err(fail(
                r#"expected an object such as {"text": "…"}; or choose another --format"#.into(),
            ));
        };
        // The first rows may have no label yet.
        if self.label_key.is_none() && !row.keys().eq(&self.table.column_names) {
            let keys: Vec<_> = row.keys().cloned().collect();
            let columns = Columns::choose(&keys, self.options).map_err(|p| p.at(place))?;
            self.text_key.get_or_insert_with(|| keys[columns.text].clone());
            self.label_key = columns.label.map(|label| keys[label].clone());
            self.table.column_names = keys;
        }
        let text_key = self.text_key.as_deref().unwrap_or("text");
        let text = match row.get_mut(text_key).map(Value::take) {
            Some(Value::Array(_) | Value::Object(_)) | None => {
                let key = quote(text_key);
                return Err(fail(format!("there is no text under {key}; check --text-column")));
            }
            Some(text) => as_text(text),
        };
        let label = self.label_key.as_ref().and_then(|key| row.get_mut(key)).map(Value::take);
        self.table.push(place, text, &label.map(as_text).unwrap_or_default());
        Ok(())
    }
}

fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
