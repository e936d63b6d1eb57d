//! Logs of calls to an LLM, in JSON or CSV. All of a folder's files are one log, so that a Batch's
//! input and output can be joined.

use std::path::PathBuf;

use emb_gam_llm::logs::{Log, LoggedTask};
use serde_json::{Deserializer, Value};

use crate::decode::{Text, line_ends};
use crate::error::{Place, Problem, Result};
use crate::rows::{Rows, RowsBuilder};
use crate::source::{self, Source};
use crate::{Error, ReadOptions, Table, separated};

/// The columns of a request and its reply, in Langfuse's CSV and in LiteLLM's.
const COLUMNS: [[&str; 2]; 2] = [["input", "output"], ["messages", "response"]];

/// From the first block of a file.
pub(crate) fn looks_like(start: &str) -> bool {
    let has_marks = start.contains("role") || start.contains("\"custom_id\"");
    let is_a_row = || {
        let rows = start.trim_start();
        // Langfuse's API has its rows under `data`.
        let wrapped =
            rows.strip_prefix('{').and_then(|it| it.trim_start().strip_prefix("\"data\""));
        let rows = wrapped.unwrap_or(rows).trim_start_matches([':', '[', ' ', '\t', '\r', '\n']);
        let first = Deserializer::from_str(rows).into_iter().next();
        first.is_some_and(|row| row.is_ok_and(|row| Log::may_start_with(&row)))
    };
    has_marks && (is_a_row() || (request_column(start).is_some() && start.contains("\"\"role")))
}

fn request_column(start: &str) -> Option<&'static str> {
    let header = start.lines().next().filter(|line| !line.trim_start().starts_with(['{', '[']))?;
    let has = |name: &str| header.split([',', ';', '\t']).any(|it| it.trim_matches('"') == name);
    let found = COLUMNS.into_iter().find(|names| names.iter().all(|name| has(name)));
    found.filter(|_| !has("text")).map(|[request, _]| request)
}

/// `first` has been begun, and is in the file `name`.
pub(crate) fn read(
    (name, first): (&str, &mut Text),
    others: impl Iterator<Item = PathBuf>,
    options: &ReadOptions,
) -> std::result::Result<(Rows, Table), Error> {
    let mut log = Log::default();
    add_rows(first, &mut log).map_err(|problem| problem.in_file(name))?;
    first.buffer.clear();
    for path in others {
        let text =
            Source::open(&path).and_then(|it| Text::new(it, options.encoding.as_deref(), false));
        let added =
            text.and_then(|mut text| text.read_more().and_then(|()| add_rows(&mut text, &mut log)));
        added.map_err(|problem| problem.in_file(&source::name(&path)))?;
    }
    let task = log.task(options.prompt.as_deref()).ok_or_else(|| {
        let why = "this log holds no request with messages. If it is a Batch's output, give the \
                   folder that has its input too; otherwise name the texts with --text-column";
        Problem::new(why).in_file(name)
    })?;
    let mut rows = RowsBuilder::new(Vec::new(), true);
    (rows.table.notes, rows.table.has_replies) = (notes(&task), true);
    for (row, (text, reply)) in (1..).zip(&task.rows) {
        rows.push(Place::Row(row), Some(text), [reply, ""], |_| None);
    }
    Ok(rows.finish())
}

fn notes(task: &LoggedTask) -> Vec<String> {
    let LoggedTask { rows, template, other_rows, unanswered, lacks_output } = task;
    let mut notes = vec![format!("read as a log of {} calls to an LLM for one task", rows.len())];
    if *other_rows > 0 {
        notes.push(format!("left out {other_rows} rows of another model, prompt, schema or kind"));
    }
    if *unanswered > 0 {
        notes.push(format!("left out {unanswered} calls that failed or have no reply"));
    }
    if *lacks_output {
        notes.push("for a Batch's replies, give the folder that has its output too".into());
    }
    if template.bytes() > 0 {
        let template = Value::from(format!("{}{{text}}{}", template.before, template.after));
        notes.push(format!(
            "each text stands in a template; as fallback.llm.template it is {template}"
        ));
    }
    notes
}

fn add_rows(text: &mut Text, log: &mut Log) -> Result<()> {
    if let Some(column) = request_column(&text.buffer) {
        while !text.has_ended {
            text.read_more()?;
        }
        let mut records = separated::sheet(&text.buffer, column)?.into_iter().map(|it| it.cells);
        let names = records.next().unwrap_or_default();
        for cells in records {
            log.add(&names.iter().cloned().zip(cells).filter(|(_, it)| !it.is_empty()).collect());
        }
        return Ok(());
    }
    loop {
        let mut values = Deserializer::from_str(&text.buffer).into_iter::<Value>();
        while let Some(value) = values.next() {
            match value {
                Ok(value) => match value.as_array().or(value["data"].as_array()) {
                    Some(rows) => rows.iter().for_each(|row| log.add(row)),
                    None => log.add(&value),
                },
                Err(error) if error.is_eof() && !text.has_ended => break,
                Err(_) => {
                    let line = text.line + line_ends(&text.buffer[..values.byte_offset()]);
                    return Err(Problem::on_line(line, "this row of the log is not whole JSON"));
                }
            }
        }
        let read = values.byte_offset();
        text.consume(read);
        if text.has_ended {
            return Ok(());
        }
        // One value may be the whole file, which must not be parsed again for every block.
        let enough = 2 * text.buffer.len();
        while !text.has_ended && text.buffer.len() <= enough {
            text.read_more()?;
        }
    }
}
