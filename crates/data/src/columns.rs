//! Which column holds the texts, and which the labels.

use emb_gam_core::words::split;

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
pub(crate) const LABEL_NAMES: &[&str] = &[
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
/// The same for a script without spaces, where each letter or syllable counts as a word.
const PROSE_SYLLABLES: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Columns {
    /// At least one.
    pub(crate) texts: Vec<usize>,
    pub(crate) label: Option<usize>,
    /// Another column that may say in words what the label says in numbers.
    pub(crate) label_name: Option<usize>,
}

impl Columns {
    pub(crate) fn new(texts: Vec<usize>, label: Option<usize>) -> Result<Self> {
        if label.is_some_and(|label| texts.contains(&label)) {
            return Err(Problem::new("--text-column and --label-column name the same column"));
        }
        Ok(Self { texts, label, label_name: None })
    }

    /// A nested name, such as `data.text`, counts for its last part where no outer one will do.
    pub(crate) fn choose(names: &[String], options: &ReadOptions) -> Result<Self> {
        let label = options.label_column.as_ref().map(|it| given(names, it, "--label-column"));
        let label = label.transpose()?;
        let texts = options.text_columns.iter().map(|it| given(names, it, "--text-column"));
        let mut texts = texts.collect::<Result<Vec<_>>>()?;
        if texts.is_empty() {
            texts.push(guess_texts(names, label)?);
        }
        if label.is_some() {
            return Self::new(texts, label);
        }
        let beside_texts = || {
            let (parent, _) = names[texts[0]].rsplit_once('.')?;
            let own =
                |name: &String| name.strip_prefix(parent)?.strip_prefix('.').map(str::to_owned);
            let siblings = Vec::from_iter(names.iter().map(|name| own(name).unwrap_or_default()));
            usual(&siblings, LABEL_NAMES, &texts)
        };
        let label = usual(names, LABEL_NAMES, &texts).or_else(beside_texts);
        let mut others =
            (0..names.len()).filter(|at| label.is_some_and(|l| *at != l) && !texts.contains(at));
        let label_name = (others.clone().find(|&at| spells_out_labels(&names[at])))
            .or_else(|| others.find(|&at| LABEL_NAMES.contains(&&*normalised(&names[at]))));
        Ok(Self { texts, label, label_name })
    }

    pub(crate) fn used(&self) -> impl Iterator<Item = usize> {
        self.texts.iter().copied().chain(self.label).chain(self.label_name)
    }
}

fn guess_texts(names: &[String], label: Option<usize>) -> Result<usize> {
    let last_part = |name: &String| name.rsplit('.').next().unwrap_or_default().to_owned();
    let inner =
        || usual(&Vec::from_iter(names.iter().map(last_part)), TEXT_NAMES, label.as_slice());
    let holds_texts = |&at: &usize| {
        let inside =
            |name: &String| name.strip_prefix(&names[at])?.strip_prefix('.').map(normalised);
        names.iter().filter_map(inside).any(|name| TEXT_NAMES.contains(&&*name))
    };
    let outer = usual(names, TEXT_NAMES, label.as_slice());
    (outer.filter(|at| !holds_texts(at)).or_else(inner).or(outer))
        .or_else(|| label.filter(|_| names.len() == 2).map(|label| 1 - label))
        .ok_or_else(|| {
            Problem::new(format!(
                "cannot tell which of {} holds the texts; choose with --text-column, which may be \
                 repeated",
                quote_all(names)
            ))
        })
}

/// Says so if the texts' column was taken for its name, while others hold prose too. `cells` gives
/// some of a column's values.
pub(crate) fn note_other_prose<T: AsRef<str>>(
    names: &[String],
    columns: &Columns,
    options: &ReadOptions,
    cells: impl Fn(usize) -> Vec<T>,
) -> Option<String> {
    let chosen = names.get(columns.texts[0]).filter(|_| is_guessed(names, columns, options))?;
    let holds_prose = |&column: &usize| {
        let cells = cells(column);
        let is_prose = |cell: &&T| {
            let words = cell.as_ref().split_whitespace();
            let is_long_run = |run: &str| !run.is_ascii() && split(run).len() >= PROSE_SYLLABLES;
            words.clone().filter(|word| word.starts_with(char::is_alphabetic)).count()
                >= PROSE_WORDS
                || words.take(PROSE_WORDS).any(is_long_run)
        };
        2 * cells.iter().filter(is_prose).count() >= cells.len().max(1)
    };
    let others = (0..names.len()).filter(|&at| columns.used().all(|used| used != at));
    let others: Vec<_> = others.filter(holds_prose).map(|at| &names[at]).collect();
    (!others.is_empty()).then(|| {
        format!(
            "read the texts from {}, though there is prose in {} too; choose with --text-column, \
             or repeat it to join several",
            quote(chosen),
            quote_all(&others)
        )
    })
}

pub(crate) fn is_guessed(names: &[String], columns: &Columns, options: &ReadOptions) -> bool {
    options.text_columns.is_empty() && normalised(&names[columns.texts[0]]) != TEXT_NAMES[0]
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
    names(cell, &options.text_columns, TEXT_NAMES)
}

pub(crate) fn names_labels(cell: &str, options: &ReadOptions) -> bool {
    names(cell, options.label_column.as_slice(), LABEL_NAMES)
}

fn names(cell: &str, given: &[String], usual: &[&str]) -> bool {
    let cell = normalised(cell);
    usual.contains(&cell.as_str())
        || given.iter().any(|given| position(given).is_none() && normalised(given) == cell)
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

fn usual(names: &[String], usual: &[&str], taken: &[usize]) -> Option<usize> {
    [&usual[..1], usual].into_iter().find_map(|wanted| {
        only(names, |index, name| !taken.contains(&index) && wanted.contains(&&*normalised(name)))
    })
}

fn only(names: &[String], fits: impl Fn(usize, &str) -> bool) -> Option<usize> {
    let mut fitting = (0..names.len()).filter(|&index| fits(index, &names[index]));
    fitting.next().filter(|_| fitting.next().is_none())
}
