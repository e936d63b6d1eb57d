//! Reads a file or a folder of any size, a run of rows at a time.

use std::path::{Path, PathBuf};

use arrow_array::Array;
use arrow_schema::FieldRef;

use crate::columnar::Columnar;
use crate::decode::Text;
use crate::error::{Problem, Result, quote};
use crate::lines::{FastText, Plain, looks_like_fasttext};
use crate::rows::{Column, Parser, Rows, RowsBuilder, texts_of};
use crate::separated::Separated;
use crate::source::{self, Source};
use crate::workbook::{self, Workbook};
use crate::{Error, Format, ReadOptions, Table, Wanted, chat_log, header, json};

/// Gives at least one run of rows, if only an empty one, so that its columns are known.
pub struct Reader {
    name: String,
    options: ReadOptions,
    wanted: Wanted,
    waiting: std::vec::IntoIter<PathBuf>,
    open: Option<(String, OpenFile)>,
    /// Every file's kept columns get the types of the first one's.
    kept_fields: Option<Vec<FieldRef>>,
    notes: Vec<String>,
    has_noted_null: bool,
}

enum OpenFile {
    Columnar(Columnar),
    Workbook(Workbook),
    /// It is read at once, with the files that follow it.
    Log(Text),
    /// Whether the buffer has rows that the parser has not seen.
    Text(Text, Box<dyn Parser>, bool),
}

impl Reader {
    /// `-` is standard input. Nothing is read yet.
    pub fn open(
        path: &Path,
        options: &ReadOptions,
        wanted: Wanted,
    ) -> std::result::Result<Self, Error> {
        let name = source::name(path);
        let (files, left_out) = match path.metadata() {
            _ if path == Path::new("-") => Ok((vec![path.to_owned()], Vec::new())),
            Ok(found) if found.is_dir() => source::files_in(path),
            found => found.map(|_| (vec![path.to_owned()], Vec::new())).map_err(source::unreadable),
        }
        .map_err(|problem| problem.in_file(&name))?;
        let note = left_out.first().map(|first| {
            let (count, first) = (left_out.len(), quote(&first.to_string_lossy()));
            format!("{name}: left out {count} file(s) of another kind, such as {first}")
        });
        Ok(Self {
            name,
            options: options.clone(),
            wanted,
            waiting: files.into_iter(),
            open: None,
            kept_fields: None,
            notes: note.into_iter().collect(),
            has_noted_null: false,
        })
    }

    /// The next rows, with their labels: at least `rows` of them, unless the input ends first.
    pub fn table(&mut self, rows: usize) -> std::result::Result<Table, Error> {
        let mut table = Table { source: self.name.clone(), ..Table::default() };
        let own_name = format!("{}: ", self.name);
        while table.texts.len() < rows {
            let Some((rows, mut part)) = self.advance()? else { break };
            let texts = texts_of(&rows.texts).expect("they were checked");
            if texts.contains(&None) && !std::mem::replace(&mut self.has_noted_null, true) {
                table.notes.push("some rows have no text, and count as empty texts".to_owned());
            }
            part.texts =
                texts.into_iter().map(|text| text.unwrap_or_default().to_owned()).collect();
            let notes = rows.notes.iter().map(|note| note.strip_prefix(&own_name).unwrap_or(note));
            table.notes.extend(notes.map(str::to_owned));
            table.append(part);
        }
        Ok(table.finish(&self.options))
    }

    fn advance(&mut self) -> std::result::Result<Option<(Rows, Table)>, Error> {
        loop {
            let Some((name, file)) = &mut self.open else {
                let Some(path) = self.waiting.next() else { return Ok(None) };
                let (name, file) =
                    (source::name(&path), OpenFile::new(&path, &self.options, &self.wanted));
                let file = file.map_err(|problem| problem.in_file(&name))?;
                self.open = Some((name, file));
                continue;
            };
            let next = match file {
                OpenFile::Log(text) if !text.buffer.is_empty() => {
                    Some(chat_log::read((name, text), &mut self.waiting, &self.options)?)
                }
                _ => file.next(self.wanted.labels).map_err(|problem| problem.in_file(name))?,
            };
            let Some((mut rows, mut table)) = next else {
                self.open = None;
                continue;
            };
            let own_fields = || rows.kept.iter().map(|column| column.field.clone()).collect();
            for (field, column) in
                self.kept_fields.get_or_insert_with(own_fields).iter().zip(&mut rows.kept)
            {
                conform(column, field).map_err(|problem| problem.in_file(name))?;
            }
            self.notes.extend(rows.notes.iter().map(|note| format!("{name}: {note}")));
            (rows.notes, table.source) = (std::mem::take(&mut self.notes), name.clone());
            return Ok(Some((rows, table)));
        }
    }
}

impl Iterator for Reader {
    type Item = std::result::Result<Rows, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().map(|next| next.map(|(rows, _)| rows)).transpose()
    }
}

impl OpenFile {
    fn new(path: &Path, options: &ReadOptions, wanted: &Wanted) -> Result<Self> {
        let (source, format) = (Source::open(path)?, options.format.or(source::named_format(path)));
        if workbook::is_zip(&source) || format == Some(Format::Xlsx) {
            return Workbook::open(source, options, wanted).map(Self::Workbook);
        }
        if options.format != Some(Format::Lines) && Columnar::is_arrow(&source) {
            return Columnar::arrow(source, options, wanted).map(Self::Columnar);
        }
        let is_parquet = options.format.is_none() && source.starts_with(b"PAR1\x15");
        if is_parquet || format == Some(Format::Parquet) {
            return Columnar::parquet(source, options, wanted).map(Self::Columnar);
        }
        let mut text = Text::new(source, options.encoding.as_deref(), wanted.eagerly)?;
        loop {
            text.read_more()?;
            // Only one task's calls are kept, so this is not for a reader that answers every row.
            let may_be_log =
                wanted.labels && wanted.keep.is_empty() && !options.describes_a_table();
            if may_be_log && format != Some(Format::Lines) && chat_log::looks_like(&text.buffer) {
                return Ok(Self::Log(text));
            }
            match parser(&text, format, options, wanted) {
                Ok(Some(parser)) => return Ok(Self::Text(text, parser, true)),
                // What has not come through the pipe yet may settle it.
                Err(problem) if !text.is_paused => return Err(problem),
                Ok(None) | Err(_) => {}
            }
        }
    }

    fn next(&mut self, wants_labels: bool) -> Result<Option<(Rows, Table)>> {
        let (text, parser, is_fresh) = match self {
            Self::Columnar(file) => return file.next(),
            Self::Workbook(book) => return book.next(wants_labels),
            Self::Log(_) => return Ok(None),
            Self::Text(text, _, false) if text.has_ended => return Ok(None),
            Self::Text(text, parser, is_fresh) => (text, parser, is_fresh),
        };
        if !std::mem::take(is_fresh) {
            text.read_more()?;
        }
        let mut rows = RowsBuilder::new(parser.kept_fields(), wants_labels);
        parser.parse(text, &mut rows)?;
        let (rows, table) = rows.finish();
        Ok(Some((Rows { are_from_excel: text.has_byte_order_mark, ..rows }, table)))
    }
}

/// `None` if more must be read first.
fn parser(
    text: &Text,
    format: Option<Format>,
    options: &ReadOptions,
    wanted: &Wanted,
) -> Result<Option<Box<dyn Parser>>> {
    // An array of objects may be one line of any length.
    let first = text.buffer.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let is_open = format.is_none() && options.separator.is_none();
    if format == Some(Format::Jsonl) || (is_open && json::looks_like(first)) {
        return Ok(Some(Box::new(json::Json::new(options, wanted))));
    }
    let content = text.lines();
    if !text.has_ended && content.trim().is_empty() {
        return Ok(None);
    }
    Ok(Some(match format {
        Some(Format::Lines) => Box::new(Plain::new(wanted)?),
        Some(Format::FastText) => Box::new(FastText::new(wanted)?),
        None if is_open && looks_like_fasttext(first) => Box::new(FastText::new(wanted)?),
        None if !options.describes_a_table() && header::find(content, None, options).is_none() => {
            Box::new(Plain::unless_labelled(content, wanted)?)
        }
        _ => return Separated::open(text, format, options, wanted),
    }))
}

/// Gives a column the first file's type, if that changes none of its values.
fn conform(column: &mut Column, field: &FieldRef) -> Result<()> {
    let (own, wanted) = (column.values.data_type().clone(), field.data_type());
    let values = match &own == wanted {
        true => Some(column.values.clone()),
        false if column.values.logical_null_count() == column.values.len() => {
            Some(arrow_array::new_null_array(wanted, column.values.len()))
        }
        false => arrow_cast::cast(&column.values, wanted)
            .ok()
            .filter(|cast| arrow_cast::cast(cast, &own).is_ok_and(|back| *back == *column.values)),
    };
    let conformed = values.map(|values| Column { field: field.clone(), values });
    *column = conformed.filter(|new| new.is_json() == column.is_json()).ok_or_else(|| {
        let kind = |column: &Column| match column.is_json() {
            true => "JSON".to_owned(),
            false => column.field.data_type().to_string(),
        };
        let first = Column { field: field.clone(), ..column.clone() };
        Problem::new(format!(
            "the column {} holds {} here, and {} in the first file; classify the files apart",
            quote(field.name()),
            kind(column),
            kind(&first)
        ))
    })?;
    Ok(())
}
