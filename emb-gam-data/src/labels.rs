//! Matching a file's labels to a model's classes.

use std::collections::{HashMap, HashSet};

use emb_gam_core::labels::{as_integer, find, same};

use crate::error::{Problem, Result, quote, quote_all};
use crate::{Error, Table};

/// More are a column of something else.
const MAX_OWN_LABELS: usize = 1024;

impl Table {
    /// Each row's position in `model_labels`. Labels match by name, in any letter case, or by index.
    ///
    /// Fails if a row has no label or one that the model lacks, or if all rows have the same.
    pub fn classes(&self, model_labels: &[String]) -> std::result::Result<Vec<usize>, Error> {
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
    pub fn classes_of_any_spread(
        &self,
        model_labels: &[String],
    ) -> std::result::Result<Vec<usize>, Error> {
        self.match_labels(model_labels).map_err(|problem| problem.in_file(&self.source))
    }

    /// Like [`Self::classes_of_any_spread`], but a row may have no label.
    #[doc(hidden)]
    pub fn logged_classes(
        &self,
        model_labels: &[String],
    ) -> std::result::Result<Vec<Option<usize>>, Error> {
        let labels = self.labels.as_ref().ok_or_else(|| self.no_labels().in_file(&self.source))?;
        let (given, places) = labels
            .iter()
            .cloned()
            .zip(self.places.iter().copied())
            .filter(|(label, _)| !label.is_empty())
            .unzip();
        let (source, class_names) = (self.source.clone(), self.class_names.clone());
        let given = Self {
            labels: Some(given),
            places,
            source,
            class_names,
            first_index: self.first_index,
            ..Self::default()
        };
        let mut classes = given.classes_of_any_spread(model_labels)?.into_iter();
        Ok(labels
            .iter()
            .map(|label| (!label.is_empty()).then(|| classes.next()).flatten())
            .collect())
    }

    /// The file's own classes, for when no model has any. Each is spelled as it first is.
    #[doc(hidden)]
    pub fn own_labels(&self) -> std::result::Result<Vec<String>, Error> {
        let (mut own, mut seen) = (Vec::new(), HashSet::new());
        for label in self.labels.as_ref().ok_or_else(|| self.no_labels().in_file(&self.source))? {
            if !label.is_empty() && seen.insert(label) && find(&own, label).is_none() {
                own.push(label.clone());
            }
            if own.len() > MAX_OWN_LABELS {
                let message = format!(
                    "it has over {MAX_OWN_LABELS} different labels; choose their column with --label-column"
                );
                return Err(Problem::new(message).in_file(&self.source));
            }
        }
        own.sort_by_key(|label| (as_integer(label), label.to_lowercase()));
        Ok(own)
    }

    fn match_labels(&self, model: &[String]) -> Result<Vec<usize>> {
        let labels = self.labels.as_ref().ok_or_else(|| self.no_labels())?;
        let mut classes = HashMap::new();
        let mut indices = HashSet::new();
        for (label, &place) in labels.iter().zip(&self.places) {
            if classes.contains_key(label) {
                continue;
            }
            let by_index = || {
                self.by_index(label, model).inspect(|&class| {
                    indices.insert(class);
                })
            };
            let named = by_name(label, model).filter(|_| !self.is_told_to_count(label));
            let class = named.or_else(|| self.by_class_name(label, model)).or_else(by_index);
            classes.insert(label, class.ok_or_else(|| self.unknown(label, model).at(place))?);
        }
        let all_numbers = indices.len() > 1 && classes.keys().all(|l| as_integer(l).is_some());
        if all_numbers && self.first_index.is_none() && !indices.contains(&0) {
            return Err(Problem::new(format!(
                "no label is 0, so the numbers could start at 0 or at 1; say which with \
                 --first-index 0 or --first-index 1. {}",
                self.both_sets(model)
            )));
        }
        Ok(labels.iter().map(|label| classes[label]).collect())
    }

    fn is_told_to_count(&self, label: &str) -> bool {
        self.first_index.is_some() && as_integer(label).is_some()
    }

    fn by_index(&self, label: &str, model: &[String]) -> Option<usize> {
        // Where the classes are called "1" to "5", a "0" shows a mismatch and is not the first.
        if self.first_index.is_none() && model.iter().any(|name| as_integer(name).is_some()) {
            return None;
        }
        let index = as_integer(label)?.checked_sub(self.first_index.unwrap_or(0))?;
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
        self.class_names.iter().position(|name| same_order && name == label)
    }

    fn unknown(&self, label: &str, model: &[String]) -> Problem {
        if label.is_empty() {
            return Problem::new("this row has no label; give it one or remove it");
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
        Problem::new(format!("the model has no label {}. {both} {way_out}", quote(label)))
    }

    fn no_labels(&self) -> Problem {
        let Some(&place) = self.places.first() else { return Problem::new("it has no rows") };
        let message = if self.column_names.is_empty() {
            "it has no labels; if each line holds one, name what sets it apart with --separator"
                .to_owned()
        } else {
            let names = quote_all(&self.column_names);
            format!("it has no labels; choose their column with --label-column, among {names}")
        };
        Problem::new(message).at(place)
    }

    fn both_sets(&self, model: &[String]) -> String {
        let (ours, theirs) = (quote_all(&self.distinct_labels()), quote_all(model));
        format!("The file's labels: {ours}. The model's: {theirs}.")
    }

    fn distinct_labels(&self) -> Vec<&String> {
        let distinct: HashSet<_> = self.labels.iter().flatten().collect();
        let mut distinct: Vec<_> = distinct.into_iter().collect();
        distinct.sort_by_key(|&label| (as_integer(label), label));
        distinct
    }
}

fn by_name(label: &str, model: &[String]) -> Option<usize> {
    // fastText's labels cannot hold spaces.
    let joined = || model.iter().position(|name| same(&name.replace(' ', "_"), label));
    find(model, label).or_else(joined)
}
