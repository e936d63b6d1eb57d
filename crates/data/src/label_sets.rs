//! Matching a file's labels to a model that may give several to a text.

use emb_gam_core::head::Head;

use crate::error::{Problem, quote, quote_all};
use crate::{Error, Table};

impl Table {
    /// Each row's answer under `head`. Like [`Self::classes_of_any_spread`] for a single label.
    pub fn answers(&self, model: &[String], head: Head) -> Result<Vec<usize>, Error> {
        if head.is_single() {
            return self.classes_of_any_spread(model);
        }
        let cells = self.labels.as_ref().ok_or_else(|| self.no_labels())?;
        let answer = |(row, cell): (usize, &String)| {
            head.parse(cell, model).ok_or_else(|| {
                let (cell, model) = (quote(cell), quote_all(model));
                let message = format!(
                    "{cell} is no list of the model's labels, which are {model}; name those that \
                     apply with commas between, or choose another --label-column"
                );
                self.blame(row, Problem::new(message))
            })
        };
        cells.iter().enumerate().map(answer).collect()
    }
}
