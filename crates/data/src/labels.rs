//! Matching a file's labels to a model's classes.

use std::collections::{HashMap, HashSet};

use emb_gam_core::labels::{as_integer, find};
use emb_gam_llm::label::named;

use crate::columns::spells_out_labels;
use crate::error::{Problem, quote, quote_all};
use crate::spelling::{bare, is_list_of_several, is_missing, key};
use crate::{Error, Table};

impl Table {
    /// Each row's position in `model_labels`. Labels match by name, in any letter case, or by index.
    ///
    /// Fails if a row has no label or one that the model lacks, or if all rows have the same.
    pub fn classes(&self, model_labels: &[String]) -> Result<Vec<usize>, Error> {
        let classes = self.classes_of_any_spread(model_labels)?;
        if classes.iter().all(|&class| class == classes[0]) {
            let message = format!(
                "every row has the same class, and at least two are needed. {}",
                self.both_sets(model_labels)
            );
            return Err(Problem::new(message).in_file(&self.source));
        }
        Ok(classes)
    }

    /// Like [`Self::classes`], but all rows may have the same.
    pub fn classes_of_any_spread(&self, model_labels: &[String]) -> Result<Vec<usize>, Error> {
        let classes = self.classes_of_part(model_labels, false)?;
        self.check_numbering(model_labels)?;
        Ok(classes.into_iter().flatten().collect())
    }

    /// Like [`Self::classes_of_any_spread`], but a row may have no label.
    pub fn logged_classes(&self, model_labels: &[String]) -> Result<Vec<Option<usize>>, Error> {
        let classes = self.classes_of_part(model_labels, true)?;
        self.check_numbering(model_labels)?;
        let replies = self.labels.iter().flatten().zip(&classes).enumerate();
        let mut others =
            replies.filter(|(_, (reply, class))| class.is_none() && !is_missing(reply));
        // Where most replies are no label, the labels or the log are the wrong ones.
        match others.next().filter(|_| 2 * (others.count() + 1) > classes.len()) {
            Some((row, (reply, _))) => Err(self.blame(row, self.unknown(reply, model_labels))),
            None => Ok(classes),
        }
    }

    /// For some rows of a long file. Whether all its labels make sense together is left to a table
    /// that has gone through [`Self::add_labels_of`] with every part.
    pub fn classes_of_part(
        &self,
        model: &[String],
        may_lack: bool,
    ) -> Result<Vec<Option<usize>>, Error> {
        let labels = self.label_cells(model)?;
        let mut classes = HashMap::new();
        for (row, label) in labels.iter().enumerate() {
            if !classes.contains_key(label) {
                let class = self.by_any_name(label, model).or_else(|| self.by_index(label, model));
                // A past answer counts wherever the same reply from an LLM would.
                let is_reply = may_lack && (self.has_replies || !is_list_of_several(label));
                let class = class.or_else(|| Some(named(label, model).filter(|_| is_reply)?.class));
                if class.is_none() && !(may_lack && (is_missing(label) || self.has_replies)) {
                    return Err(self.blame(row, self.unknown(label, model)));
                }
                classes.insert(label, class);
            }
        }
        let classes: Vec<_> = labels.iter().map(|label| classes[label]).collect();
        self.check_names(&classes, model)?;
        Ok(classes)
    }

    /// Takes one row, without its text, for each label of `part` that this table lacks.
    pub fn add_labels_of(&mut self, part: &Self, model: &[String]) {
        let own = self.labels.get_or_insert_default();
        let mut seen: HashSet<String> = own.iter().cloned().collect();
        for (label, &place) in part.label_cells(model).unwrap_or_default().iter().zip(&part.places)
        {
            if !seen.contains(label) {
                seen.insert(label.clone());
                own.push(label.clone());
                self.places.push(place);
            }
        }
        (self.source, self.first_index) = (part.source.clone(), part.first_index);
        self.class_names.clone_from(&part.class_names);
    }

    fn check_numbering(&self, model: &[String]) -> Result<(), Error> {
        let mut labels = self.distinct_labels();
        labels.retain(|label| !label.is_empty());
        let unnamed = labels.iter().filter(|label| self.by_any_name(label, model).is_none());
        let indices: HashSet<_> = unnamed.filter_map(|label| self.by_index(label, model)).collect();
        let all_numbers =
            indices.len() > 1 && labels.iter().all(|label| as_integer(bare(label)).is_some());
        if all_numbers && self.first_index.is_none() && !indices.contains(&0) {
            let message = format!(
                "no label is 0, so the numbers could start at 0 or at 1; say which with \
                 --first-index 0 or --first-index 1. {}",
                self.both_sets(model)
            );
            return Err(Problem::new(message).in_file(&self.source));
        }
        Ok(())
    }

    /// Refuses numbers that stand for other classes than the names beside them say.
    fn check_names(&self, classes: &[Option<usize>], model: &[String]) -> Result<(), Error> {
        let [numbers, names] = &self.label_columns;
        let labels: HashSet<_> = self.label_names.keys().map(|[label, _]| label).collect();
        // Another column, such as a guess, need not say the same as the labels.
        if !spells_out_labels(names) && labels.len() < self.label_names.len() {
            return Ok(());
        }
        let conflicts = self.label_names.iter().filter_map(|([label, name], &row)| {
            let named = by_name(name, model).or_else(|| by_abbreviation(name, model))?;
            classes[row].filter(|&class| class != named).map(|class| (row, label, name, class))
        });
        let Some((row, label, name, class)) = conflicts.min() else { return Ok(()) };
        let message = format!(
            "the columns {} and {} conflict: {label} is the teacher's {}, but here it is called {}. \
             Pass --label-column {names:?} to go by the names, or --label-column {numbers:?} to go \
             by the numbers",
            quote(numbers),
            quote(names),
            quote(&model[class]),
            quote(name),
        );
        Err(self.blame(row, Problem::new(message)))
    }

    pub(crate) fn by_any_name(&self, label: &str, model: &[String]) -> Option<usize> {
        let named = by_name(label, model).filter(|_| !self.is_told_to_count(label));
        named.or_else(|| self.by_class_name(label, model))
    }

    fn is_told_to_count(&self, label: &str) -> bool {
        self.first_index.is_some() && as_integer(bare(label)).is_some()
    }

    fn by_index(&self, label: &str, model: &[String]) -> Option<usize> {
        // Where the classes are called "1" to "5", a "0" shows a mismatch and is not the first.
        if self.first_index.is_none() && model.iter().any(|name| as_integer(name).is_some()) {
            return None;
        }
        let index = as_integer(bare(label))?.checked_sub(self.first_index.unwrap_or(0))?;
        usize::try_from(index).ok().filter(|&index| index < model.len())
    }

    /// A Parquet file's own numbering holds if its names ("neg", "pos") do not speak against it.
    fn by_class_name(&self, label: &str, model: &[String]) -> Option<usize> {
        let agrees = |(index, (ours, theirs)): (usize, (&String, &String))| {
            let theirs = theirs.to_lowercase();
            theirs.starts_with(&ours.to_lowercase()) || theirs == format!("label_{index}")
        };
        let same_order = self.class_names.len() == model.len()
            && self.class_names.iter().zip(model).enumerate().all(agrees);
        self.class_names.iter().position(|name| same_order && name == bare(label))
    }

    fn unknown(&self, label: &str, model: &[String]) -> Problem {
        if is_missing(label) {
            return Problem::new("this row has no label; give it one or remove it");
        }
        if is_list_of_several(label) {
            let label = quote(label);
            return Problem::new(format!(
                "{label} is a set of labels, and the teacher gives a text one"
            ));
        }
        let counts_from_one = self.distinct_labels().iter().all(|label| {
            as_integer(label).is_some_and(|number| (1..=model.len() as i64).contains(&number))
        });
        let way_out = if counts_from_one {
            "If the file counts from 1, pass --first-index 1"
        } else {
            "Say what each stands for with --label-map FROM=TO, or choose another --label-column"
        };
        let both = self.both_sets(model);
        Problem::new(format!("the teacher has no label {}. {both} {way_out}", quote(label)))
    }

    pub(crate) fn no_labels(&self) -> Error {
        if self.places.is_empty() {
            return Problem::new("it has no rows").in_file(&self.source);
        }
        let message = if self.column_names.is_empty() {
            "it has no labels; if each line holds one, name what sets it apart with --separator"
                .to_owned()
        } else if let flags @ [_, _, ..] = &self.flags.names()[..] {
            format!(
                "it has no column of labels. Those such as {} are read as a column for each label \
                 only with a model whose labels have these names; or list each row's labels in one \
                 column, and choose it with --label-column",
                quote_all(flags)
            )
        } else {
            let names = quote_all(&self.column_names);
            format!("it has no labels; choose their column with --label-column, among {names}")
        };
        self.blame(0, Problem::new(message))
    }

    fn both_sets(&self, model: &[String]) -> String {
        let (ours, theirs) = (quote_all(&self.distinct_labels()), quote_all(model));
        format!("The file's labels: {ours}. The teacher's: {theirs}.")
    }

    fn distinct_labels(&self) -> Vec<&String> {
        let distinct: HashSet<_> = self.labels.iter().flatten().collect();
        let mut distinct: Vec<_> = distinct.into_iter().collect();
        distinct.sort_by_key(|&label| (as_integer(label), label));
        distinct
    }
}

fn by_name(label: &str, model: &[String]) -> Option<usize> {
    let exact = model.iter().position(|name| name == label);
    let mut alike = (0..model.len()).filter(|&class| key(&model[class]) == key(label));
    exact.or_else(|| alike.next().filter(|_| alike.next().is_none())).or_else(|| find(model, label))
}

/// The only class whose name starts so, as `negative` does with `neg`.
fn by_abbreviation(name: &str, model: &[String]) -> Option<usize> {
    let name = name.to_lowercase();
    let mut fitting =
        (0..model.len()).filter(|&class| model[class].to_lowercase().starts_with(&name));
    fitting.next().filter(|_| name.len() > 2 && fitting.next().is_none())
}
