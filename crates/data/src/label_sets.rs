//! Matching a file's labels to a model that may give several to a text.

use emb_gam_core::head::Head;

use crate::error::{Problem, quote, quote_all};
use crate::spelling::items;
use crate::table::renamed;
use crate::{Error, Table};

impl Table {
    /// Each row's answer under `head`. Like [`Self::classes_of_any_spread`] for a single label.
    pub fn answers(&self, model: &[String], head: Head) -> Result<Vec<usize>, Error> {
        if head.is_single() {
            return self.classes_of_any_spread(model);
        }
        if let Some(error) = self.lacks_columns(model).filter(|_| self.has_flags_for_labels(model))
        {
            return Err(error);
        }
        let cells = self.label_cells(model)?;
        let by_names = |cell: &str| {
            items(cell).iter().try_fold(0, |bits, item| {
                let name = renamed(item, &self.label_map).unwrap_or(item);
                Some(bits | 1 << self.by_any_name(name, model)?)
            })
        };
        let named = |cell: &str| {
            self.by_any_name(cell, model).map(|class| 1 << class).or_else(|| by_names(cell))
        };
        // A Parquet file's own names may be in another order than the model's, or abbreviate them.
        let parse = |cell: &str| match (self.class_names.is_empty(), self.label_map.is_empty()) {
            (true, true) => head.parse(cell, model).or_else(|| named(cell)),
            (true, false) => named(cell).or_else(|| head.parse(cell, model)),
            (false, _) => named(cell),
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
