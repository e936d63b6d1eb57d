//! Which column holds the texts, and which the labels.

use crate::ReadOptions;
use crate::error::{Problem, Result, quote, quote_all};

/// The first name wins over the others, which are equals.
const TEXT_NAMES: &[&str] = &[
    "text",
    "texts",
    "sentence",
    "review",
    "content",
    "body",
    "message",
    "comment",
    "tweet",
    "utterance",
    "query",
    "question",
    "phrase",
    "document",
    "input",
    "inputs",
];
const LABEL_NAMES: &[&str] = &[
    "label",
    "labels",
    "label_name",
    "label_text",
    "class",
    "category",
    "target",
    "sentiment",
    "intent",
    "emotion",
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Columns {
    pub(crate) text: usize,
    pub(crate) label: Option<usize>,
}

impl Columns {
    pub(crate) fn choose(names: &[String], options: &ReadOptions) -> Result<Self> {
        let label = given(names, options.label_column.as_deref(), "--label-column")?;
        let text = given(names, options.text_column.as_deref(), "--text-column")?
            .or_else(|| usual(names, TEXT_NAMES, label))
            .or_else(|| label.filter(|_| names.len() == 2).map(|label| 1 - label))
            .ok_or_else(|| {
                Problem::new(format!(
                    "cannot tell which of {} holds the texts; choose with --text-column",
                    quote_all(names)
                ))
            })?;
        if label == Some(text) {
            return Err(Problem::new("--text-column and --label-column name the same column"));
        }
        Ok(Self { text, label: label.or_else(|| usual(names, LABEL_NAMES, Some(text))) })
    }
}

pub(crate) fn names_texts(cell: &str, options: &ReadOptions) -> bool {
    names(cell, options.text_column.as_deref(), TEXT_NAMES)
}

pub(crate) fn names_labels(cell: &str, options: &ReadOptions) -> bool {
    names(cell, options.label_column.as_deref(), LABEL_NAMES)
}

fn names(cell: &str, given: Option<&str>, usual: &[&str]) -> bool {
    let cell = normalised(cell);
    usual.contains(&cell.as_str())
        || given.is_some_and(|given| position(given).is_none() && normalised(given) == cell)
}

/// The index of a column that the user counted from 1.
pub(crate) fn position(column: &str) -> Option<usize> {
    column.parse::<usize>().ok()?.checked_sub(1)
}

pub(crate) fn normalised(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

fn given(names: &[String], column: Option<&str>, flag: &str) -> Result<Option<usize>> {
    let Some(column) = column else { return Ok(None) };
    let exact = only(names, |_, name| name == column);
    let found = exact
        .or_else(|| only(names, |_, name| normalised(name) == normalised(column)))
        .or_else(|| position(column).filter(|&index| index < names.len()));
    found.map(Some).ok_or_else(|| {
        Problem::new(format!(
            "{flag} {} is not exactly one of the columns {}; give a name, or a position counted \
             from 1",
            quote(column),
            quote_all(names)
        ))
    })
}

fn usual(names: &[String], usual: &[&str], taken: Option<usize>) -> Option<usize> {
    [&usual[..1], usual].into_iter().find_map(|wanted| {
        only(names, |index, name| Some(index) != taken && wanted.contains(&&*normalised(name)))
    })
}

fn only(names: &[String], fits: impl Fn(usize, &str) -> bool) -> Option<usize> {
    let mut fitting = (0..names.len()).filter(|&index| fits(index, &names[index]));
    fitting.next().filter(|_| fitting.next().is_none())
}
