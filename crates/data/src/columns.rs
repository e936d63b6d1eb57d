//! Which column holds the texts, and which the labels.

use crate::error::{Problem, Result, quote, quote_all};
use crate::{ReadOptions, Wanted};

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

/// A cell with fewer is more likely a name or a category.
const PROSE_WORDS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Columns {
    pub(crate) text: usize,
    pub(crate) label: Option<usize>,
    /// Another column that may say in words what the label says in numbers.
    pub(crate) label_name: Option<usize>,
}

impl Columns {
    pub(crate) fn new(text: usize, label: Option<usize>) -> Self {
        Self { text, label, label_name: None }
    }

    pub(crate) fn choose(names: &[String], options: &ReadOptions) -> Result<Self> {
        let given = |column: &Option<String>, flag| {
            column.as_ref().map(|column| given(names, column, flag)).transpose()
        };
        let label = given(&options.label_column, "--label-column")?;
        let text = given(&options.text_column, "--text-column")?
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
        if label.is_some() {
            return Ok(Self::new(text, label));
        }
        let label = usual(names, LABEL_NAMES, Some(text));
        let mut others =
            (0..names.len()).filter(|&at| label.is_some_and(|l| at != l) && at != text);
        let label_name = (others.clone().find(|&at| spells_out_labels(&names[at])))
            .or_else(|| others.find(|&at| LABEL_NAMES.contains(&&*normalised(&names[at]))));
        Ok(Self { text, label, label_name })
    }
}

/// Says so if the texts' column was taken for its name, while others hold prose too. `cells` gives
/// some of a column's values.
pub(crate) fn note_other_prose<T: AsRef<str>>(
    names: &[String],
    columns: Columns,
    options: &ReadOptions,
    cells: impl Fn(usize) -> Vec<T>,
) -> Option<String> {
    let chosen = names.get(columns.text)?;
    let holds_prose = |&column: &usize| {
        let cells = cells(column);
        let is_prose = |cell: &&T| {
            let words = cell.as_ref().split_whitespace();
            words.filter(|word| word.starts_with(char::is_alphabetic)).count() >= PROSE_WORDS
        };
        2 * cells.iter().filter(is_prose).count() >= cells.len().max(1)
    };
    let used = [Some(columns.text), columns.label, columns.label_name];
    let others = (0..names.len()).filter(|&at| !used.contains(&Some(at))).filter(holds_prose);
    let others: Vec<_> = others.map(|at| &names[at]).collect();
    let was_guessed = options.text_column.is_none() && normalised(chosen) != TEXT_NAMES[0];
    (was_guessed && !others.is_empty()).then(|| {
        format!(
            "read the texts from {}, though there is prose in {} too; choose with --text-column",
            quote(chosen),
            quote_all(&others)
        )
    })
}

/// Whether a column of this name can only be the labels in words.
pub(crate) fn spells_out_labels(name: &str) -> bool {
    let name = normalised(name).replace('_', "");
    ["labeltext", "labelname", "labelstr", "labelstring", "classname"].contains(&name.as_str())
}

pub(crate) fn kept(names: &[String], wanted: &Wanted) -> Result<Vec<usize>> {
    wanted.keep.iter().map(|column| given(names, column, "--keep")).collect()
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

pub(crate) fn given(names: &[String], column: &str, flag: &str) -> Result<usize> {
    let exact = only(names, |_, name| name == column);
    let found = exact
        .or_else(|| only(names, |_, name| normalised(name) == normalised(column)))
        .or_else(|| position(column).filter(|&index| index < names.len()));
    found.ok_or_else(|| {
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
