//! Errors that say where, what and how to get past it.

use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Problem>;

/// Why a file could not be read, or its labels not matched.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// An [`Error`] that does not know its file yet.
#[derive(Debug)]
pub(crate) struct Problem {
    place: Option<Place>,
    message: String,
}

/// Counted from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Line(usize),
    Row(usize),
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { place: None, message: message.into() }
    }

    pub(crate) fn on_line(line: usize, message: impl Into<String>) -> Self {
        Self::new(message).at(Place::Line(line))
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    pub(crate) fn in_file(self, source: &str) -> Error {
        match self.place {
            Some(place) => Error(format!("{source}, {place}: {}", self.message)),
            None => Error(format!("{source}: {}", self.message)),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(out, "line {line}"),
            Self::Row(row) => write!(out, "row {row}"),
        }
    }
}

/// A value from a file, made short and safe for a terminal.
pub(crate) fn quote(value: &str) -> String {
    const SHOWN: usize = 60;
    match value.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}…", &value[..end]),
        None => format!("{value:?}"),
    }
}

pub(crate) fn quote_all(values: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 100;
    let shown: Vec<_> = values.iter().take(SHOWN).map(|value| quote(value.as_ref())).collect();
    match values.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
