//! Every test goes through [`crate::read`] or a [`Reader`], with a real file.

mod chat_logs;
mod formats;
mod label_sets;
mod labels;
mod nested;
mod streams;
mod tables;
mod workbooks;

use arrow_array::{ArrayRef, RecordBatch};

use crate::{Error, ReadOptions, Reader, Table, Wanted, texts_of};

fn read_with(
    name: &str,
    content: impl AsRef<[u8]>,
    set: impl FnOnce(&mut ReadOptions),
) -> Result<Table, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    let mut options = ReadOptions::default();
    set(&mut options);
    crate::read(&path, &options)
}

fn read(name: &str, content: impl AsRef<[u8]>) -> Table {
    read_with(name, content, |_| ()).unwrap()
}

fn parquet<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut file = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    file.write(&batch).unwrap();
    file.into_inner().unwrap()
}

fn with_texts_in(columns: &[&str]) -> impl FnOnce(&mut ReadOptions) {
    |options| options.text_columns = columns.iter().map(|&column| column.to_owned()).collect()
}

/// Each row as `text=label`.
fn rows(table: &Table) -> Vec<String> {
    let labels = table.labels.as_ref().expect("the table has labels");
    table.texts.iter().zip(labels).map(|(text, label)| format!("{text}={label}")).collect()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(outcome: Result<T, Error>, parts: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} not in: {message}");
}

#[track_caller]
fn assert_refused(name: &str, content: impl AsRef<[u8]>, parts: &[&str]) {
    assert_says(read_with(name, content, |_| ()), parts);
}

/// The texts as `classify` gets them, with `null` for a row that has none.
fn streamed(name: &str, content: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    let mut texts = Vec::new();
    for rows in Reader::open(&path, &ReadOptions::default(), Wanted::default()).unwrap() {
        let rows = rows.unwrap();
        texts.extend(texts_of(&rows.texts).unwrap().iter().map(|t| t.unwrap_or("null").to_owned()));
    }
    texts
}
