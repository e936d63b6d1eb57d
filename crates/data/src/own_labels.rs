//! A file's own classes, for when no model has any.

use std::collections::{HashMap, HashSet};

use emb_gam_core::head::Head;
use emb_gam_core::labels::as_integer;

use crate::error::{Problem, quote};
use crate::spelling::{bare, is_list_of_several, is_missing, items, key};
use crate::table::renamed;
use crate::{Error, Table};

const TELLING_ROWS: usize = 100;
/// More are a column of something else.
const MAX_OWN_LABELS: usize = 1024;
/// A label with so many words, which no other row has, is a sentence.
const SENTENCE_WORDS: usize = 4;

impl Table {
    /// Each is spelled as it first is, bare. A file is multi-label if some row lists several.
    pub fn own_labels(&self) -> Result<(Vec<String>, Head), Error> {
        let cells = self.labels.as_ref().ok_or_else(|| self.no_labels())?;
        let head = Head::of(!self.has_replies && has_sets(cells));
        let labels = match head {
            Head::SingleLabel => self.single_labels(cells)?,
            Head::MultiLabel => self.listed_labels(cells)?,
        };
        let mut seen = HashSet::new();
        let mut own = Vec::from_iter(labels.into_iter().filter(|label| seen.insert(key(label))));
        let in_file = |message: String| Problem::new(message).in_file(&self.source);
        if own.len() > MAX_OWN_LABELS {
            return Err(in_file(format!(
                "it has over {MAX_OWN_LABELS} different labels; choose their column with --label-column"
            )));
        }
        own.sort_by_key(|label| (as_integer(label), label.to_lowercase()));
        let head = head.check(own.len()).map_err(in_file)?;
        Ok((own, head))
    }

    fn single_labels(&self, cells: &[String]) -> Result<Vec<String>, Error> {
        let filled = || cells.iter().enumerate().filter(|(_, it)| !is_missing(it));
        let mut counts = HashMap::<_, usize>::new();
        filled().for_each(|(_, cell)| *counts.entry(key(cell)).or_default() += 1);
        // A reply that came once is about its text, unless the file is too short to tell.
        let is_lone = |cell: &str| cells.len() >= TELLING_ROWS && counts[&key(cell)] == 1;
        let is_free = |cell: &str| self.has_replies || cell.split(' ').count() >= SENTENCE_WORDS;
        let strays = Vec::from_iter(filled().filter(|(_, cell)| is_free(cell) && is_lone(cell)));
        if let Some(&(row, cell)) = strays.first().filter(|_| 2 * strays.len() > filled().count()) {
            let message = format!(
                "most rows have an answer that no other has, such as {}, so these are no labels; \
                 choose a column of labels with --label-column",
                quote(cell)
            );
            return Err(self.blame(row, Problem::new(message)));
        }
        let labels = filled().filter(|(_, cell)| !(self.has_replies && is_lone(cell)));
        let label = |(row, cell): (usize, &String)| match is_list_of_several(cell) {
            true => Err(self.needs_model(row, cell)),
            false => Ok(bare(cell).to_owned()),
        };
        labels.map(label).collect()
    }

    fn listed_labels(&self, cells: &[String]) -> Result<Vec<String>, Error> {
        let mut labels = Vec::new();
        for (row, cell) in cells.iter().enumerate() {
            for item in items(cell) {
                let label = renamed(&item, &self.label_map).cloned().unwrap_or(item);
                // `[0, 1]` may name two labels, say that only the second applies, or be an interval.
                if label.parse::<f64>().is_ok_and(f64::is_finite) {
                    return Err(self.needs_model(row, cell));
                }
                labels.push(label);
            }
        }
        Ok(labels)
    }

    fn needs_model(&self, row: usize, cell: &str) -> Error {
        let message = format!(
            "{} is a set of labels that only a multi-label model can name; give that model, or list \
             each row's labels by name",
            quote(cell)
        );
        self.blame(row, Problem::new(message))
    }
}

/// Without brackets, `a, b` is a set only if `a` and `b` are each some row's label.
fn has_sets(cells: &[String]) -> bool {
    let different: HashSet<_> = cells.iter().collect();
    let keys: HashSet<_> = different.iter().map(|cell| key(cell)).collect();
    let are_labels = |items: Vec<String>| {
        let is_label = |item: &String| as_integer(item).is_none() && keys.contains(&key(item));
        items.len() > 1 && items.iter().all(is_label)
    };
    different.iter().any(|cell| is_list_of_several(cell) || are_labels(items(cell)))
}
