//! Tables with a column for each label, which says whether that label applies.

use std::borrow::Cow;

use crate::error::{Problem, quote, quote_all};
use crate::spelling::key;
use crate::{Error, Table};

impl Table {
    /// Whether it has a column of labels, or a column for each of the model's.
    pub fn has_labels(&self, model: &[String]) -> bool {
        self.labels.is_some() || self.has_column_for_each(model)
    }

    /// Each row's labels as one cell, from either kind of table.
    pub(crate) fn label_cells(&self, model: &[String]) -> Result<Cow<'_, [String]>, Error> {
        if !self.has_column_for_each(model) {
            let cells = self.labels.as_deref().map(Cow::Borrowed);
            return cells
                .ok_or_else(|| self.lacks_columns(model).unwrap_or_else(|| self.no_labels()));
        }
        let mut sets = vec![Vec::new(); self.places.len()];
        for (label, column) in model.iter().filter_map(|it| Some((it, self.flags.named(it)?))) {
            if let Some((row, cell)) = &column.fault {
                let name = quote(&column.name);
                let message = format!(
                    "the column {name} has {cell}, where 1 or 0 says whether that label applies"
                );
                return Err(self.blame(*row, Problem::new(message)));
            }
            column.rows.iter().for_each(|&row| sets[row].push(label.as_str()));
        }
        Ok(sets.into_iter().map(|set| serde_json::Value::from(set).to_string()).collect())
    }

    /// Says which of the model's labels have no column, if others have one.
    pub(crate) fn lacks_columns(&self, model: &[String]) -> Option<Error> {
        let (found, missing): (Vec<_>, Vec<_>) = model
            .iter()
            .partition(|label| self.flags.named(label).is_some_and(|it| it.fault.is_none()));
        let message = format!(
            "it has a column of 1 or 0 for {}, but none for the teacher's {}; add those, or list each \
             row's labels in one column",
            quote_all(&found),
            quote_all(&missing)
        );
        (!found.is_empty() && !missing.is_empty())
            .then(|| Problem::new(message).in_file(&self.source))
    }

    /// Whether the column that was taken for the labels says only if one of them applies.
    pub(crate) fn has_flags_for_labels(&self, model: &[String]) -> bool {
        let name = &self.label_columns[0];
        model.iter().any(|label| key(label) == key(name))
            && self.flags.named(name).is_some_and(|column| column.fault.is_none())
    }

    fn has_column_for_each(&self, model: &[String]) -> bool {
        let columns = || model.iter().map(|label| self.flags.named(label));
        (self.labels.is_none() || self.has_flags_for_labels(model))
            && columns().all(|column| column.is_some())
            // Scores, or notes on each topic, are no labels.
            && columns().flatten().any(|column| column.fault.is_none())
    }
}
