//! Matching a file's labels to a model that may give several to a text.

use emb_gam_core::head::Head;
use emb_gam_core::labels::{as_integer, find};

use crate::error::{Problem, quote, quote_all};
use crate::{Error, Table};

impl Table {
    /// Each row's answer under `head`. Like [`Self::classes_of_any_spread`] for a single label.
    pub fn answers(&self, model: &[String], head: Head) -> Result<Vec<usize>, Error> {
        if head.is_single() {
            return self.classes_of_any_spread(model);
        }
        let cells = self.labels.as_ref().ok_or_else(|| self.no_labels())?;
        let is_flag = |cell: &String| matches!(as_integer(cell), Some(0 | 1));
        if find(model, &self.label_columns[0]).is_some() && cells.iter().all(is_flag) {
            let message = format!(
                "the column {} says whether one label applies, and a column for each label is not \
                 read; list each row's labels in one cell, with commas between",
                quote(&self.label_columns[0])
            );
            return Err(self.blame(0, Problem::new(message)));
        }
        // A Parquet file's own names may be in another order than the model's, or abbreviate them.
        let parse = |cell: &str| match self.class_names.is_empty() {
            true => head.parse(cell, model),
            false => {
                let cell = cell.trim_matches(['[', ']']);
                let mut given = cell.split(", ").filter(|name| !name.is_empty());
                given.try_fold(0, |bits, name| Some(bits | 1 << self.by_any_name(name, model)?))
            }
        };
        let answer = |(row, cell): (usize, &String)| {
            parse(cell).ok_or_else(|| {
                let (cell, model) = (quote(cell), quote_all(model));
                let message = format!(
                    "{cell} is no list of the teacher's labels, which are {model}; name those that \
                     apply with commas between, or choose another --label-column"
                );
                self.blame(row, Problem::new(message))
            })
        };
        cells.iter().enumerate().map(answer).collect()
    }
}
