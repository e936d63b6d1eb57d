//! What a table holds of an answer.

use std::fmt;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{ArrayRef, Float32Array, StringArray};
use arrow_schema::Field;
use emb_gam_data::Column;
use serde::{Serialize, Serializer};

use crate::{Head, RowAnswer};

const DEGRADED: &str = "degraded";
const UNANSWERED: &str = "unanswered";
/// A journal stores their positions, so new ones go just before the last.
pub(crate) const ROUTES: [&str; 9] = [
    "dictionary",
    "student",
    "fallback",
    DEGRADED,
    "abstained",
    UNANSWERED,
    "remembered",
    "corrected",
    "unspecified",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Brief {
    /// Empty, with a confidence of 0, if the text is unanswered.
    pub label: String,
    pub labels: Option<Vec<String>>,
    pub confidence: f32,
    pub route: &'static str,
    pub truncated: bool,
}

impl From<RowAnswer> for Brief {
    fn from(RowAnswer { label, labels, confidence, route, truncated, .. }: RowAnswer) -> Self {
        let (label, confidence) = label.zip(confidence).unwrap_or_default();
        Self { label, labels, confidence, route, truncated }
    }
}

impl Brief {
    pub(crate) fn names(head: Head) -> &'static [&'static str] {
        &["label", "confidence", "route", "labels"][..if head.is_single() { 3 } else { 4 }]
    }

    /// A row without a text has nulls, and an unanswered one has only its route.
    pub fn columns(rows: &[Option<Self>], head: Head) -> Vec<Column> {
        let rows = || rows.iter().map(Option::as_ref);
        let answers = || rows().map(|row| row.filter(|row| row.route != UNANSWERED));
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter(answers().map(|row| Some(&row?.label)))),
            Arc::new(Float32Array::from_iter(answers().map(|row| Some(row?.confidence)))),
            Arc::new(StringArray::from_iter(rows().map(|row| Some(row?.route)))),
        ];
        if !head.is_single() {
            let mut lists = ListBuilder::new(StringBuilder::new());
            lists.extend(rows().map(|row| Some(row?.labels.as_ref()?.iter().map(Some))));
            columns.push(Arc::new(lists.finish()));
        }
        let column = |(name, values): (&&str, ArrayRef)| Column {
            field: Field::new(*name, values.data_type().clone(), true).into(),
            values,
        };
        Self::names(head).iter().zip(columns).map(column).collect()
    }

    pub(crate) fn is_teachers(&self) -> bool {
        self.route == "fallback"
    }

    pub(crate) fn is_degraded(&self) -> bool {
        self.route == DEGRADED
    }
}

pub(crate) fn route_number(route: &str) -> usize {
    ROUTES.iter().position(|known| *known == route).unwrap_or(ROUTES.len() - 1)
}

/// These fields are the keys of `classify --output --json`.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub rows: usize,
    #[serde(serialize_with = "by_name")]
    routes: [usize; ROUTES.len()],
    pub null_texts: usize,
    pub truncated: usize,
    /// The answers that an earlier run had given.
    pub resumed: usize,
}

impl Counts {
    /// Takes a row's route and whether its text was cut, or `None` if it had no text.
    pub fn add(&mut self, answer: Option<(&str, bool)>) {
        self.rows += 1;
        match answer {
            Some((route, truncated)) => {
                self.routes[route_number(route)] += 1;
                self.truncated += usize::from(truncated);
            }
            None => self.null_texts += 1,
        }
    }

    /// Says so if the teacher was needed and did not answer.
    pub fn degraded_warning(&self) -> Option<String> {
        let degraded = self.routes[route_number(DEGRADED)];
        (degraded > 0).then(|| {
            format!(
                "{degraded} of {} answers are degraded: no teacher answered them, so they are the \
                 guesses of a tier that was unsure",
                self.rows
            )
        })
    }
}

fn by_name<S: Serializer>(routes: &[usize; ROUTES.len()], json: S) -> Result<S::Ok, S::Error> {
    json.collect_map(ROUTES[..ROUTES.len() - 1].iter().zip(routes))
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.rows, if self.rows == 1 { "row" } else { "rows" })?;
        let kinds =
            ROUTES.into_iter().zip(self.routes).chain([("null (no text)", self.null_texts)]);
        for (at, (kind, count)) in kinds.filter(|(_, count)| *count > 0).enumerate() {
            write!(out, "{} {count} {kind}", if at == 0 { ':' } else { ',' })?;
        }
        let rest = [(self.truncated, "truncated"), (self.resumed, "resumed")];
        let mut rest = rest.into_iter().filter(|(count, _)| *count > 0);
        rest.try_for_each(|(count, kind)| write!(out, "; {count} {kind}"))
    }
}
