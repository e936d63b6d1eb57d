//! The columns that say yes or no in every row.
//!
//! A file is read before the model's labels are known, so any of them may turn out to be a label's.

use crate::error::quote;
use crate::spelling::{key, number};

/// Later ones are not looked at.
const MOST_COLUMNS: usize = 1024;
const YES: [&str; 4] = ["true", "yes", "y", "x"];
const NO: [&str; 5] = ["", "false", "no", "n", "null"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Flags(Vec<FlagColumn>);

#[derive(Clone, Debug, Default)]
pub(crate) struct FlagColumn {
    pub(crate) name: String,
    /// The rows that say yes.
    pub(crate) rows: Vec<usize>,
    /// The first row that says neither yes nor no, and its cell as a message shows it.
    pub(crate) fault: Option<(usize, String)>,
}

pub(crate) fn as_flag(cell: &str) -> Option<bool> {
    let cell = cell.trim();
    let is_among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    match number(cell) {
        Some(number @ 0..=1) => Some(number == 1),
        _ => (is_among(&YES) || is_among(&NO)).then(|| is_among(&YES)),
    }
}

impl Flags {
    /// `cells` come with the names of their columns.
    pub(crate) fn add_row<'a>(
        &mut self,
        row: usize,
        cells: impl Iterator<Item = (&'a str, &'a str)>,
    ) {
        for (at, (name, cell)) in cells.take(MOST_COLUMNS).enumerate() {
            let Some(column) = self.column(at, name).filter(|it| it.fault.is_none()) else {
                continue;
            };
            match as_flag(cell) {
                Some(true) => column.rows.push(row),
                Some(false) => {}
                None => column.fault = Some((row, quote(cell))),
            }
        }
    }

    /// Adds those of a table whose first row is `start`.
    pub(crate) fn append(&mut self, part: Self, start: usize) {
        for (at, FlagColumn { name, rows, fault }) in part.0.into_iter().enumerate() {
            if let Some(column) = self.column(at, &name).filter(|it| it.fault.is_none()) {
                column.rows.extend(rows.iter().map(|row| start + row));
                column.fault = fault.map(|(row, cell)| (start + row, cell));
            }
        }
    }

    fn column(&mut self, likely: usize, name: &str) -> Option<&mut FlagColumn> {
        let is_it = |&at: &usize| self.0.get(at).is_some_and(|column| column.name == name);
        let at = [likely].into_iter().chain(0..self.0.len()).find(is_it).unwrap_or(self.0.len());
        if at == self.0.len() && at < MOST_COLUMNS {
            self.0.push(FlagColumn { name: name.to_owned(), ..FlagColumn::default() });
        }
        self.0.get_mut(at)
    }

    pub(crate) fn named(&self, label: &str) -> Option<&FlagColumn> {
        let exact = self.0.iter().find(|column| column.name == label);
        exact.or_else(|| self.0.iter().find(|column| key(&column.name) == key(label)))
    }

    /// The columns that say only yes or no, and yes at least once.
    pub(crate) fn names(&self) -> Vec<&String> {
        let fitting = self.0.iter().filter(|it| it.fault.is_none() && !it.rows.is_empty());
        fitting.map(|column| &column.name).collect()
    }
}
