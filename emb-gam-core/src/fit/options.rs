use std::ops::RangeInclusive;

use crate::Scope;
use crate::rare::FEWEST_HOLDERS;

const DEFAULT_ORDER: usize = 3;

#[derive(Clone, Debug)]
pub struct Options {
    /// The most words in an n-gram. Unset, it is 3 for `Served`, and cross-validated otherwise.
    pub ngrams: Option<usize>,
    /// How many different texts must hold an n-gram for it to be stored. A word never needs more
    /// than [`FEWEST_HOLDERS`], and one of the embedder's needs none.
    pub min_count: u32,
    /// The scopes that `Served` tries. Their gains are ignored.
    pub scopes: Vec<Scope>,
    /// The classifier's name, for the record.
    pub model: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        let english = include_str!("served/english_scopes.json");
        let scopes = serde_json::from_str(english).expect("the built-in scopes are valid");
        Self { ngrams: None, min_count: FEWEST_HOLDERS, scopes, model: None }
    }
}

impl Options {
    /// The orders to choose among.
    pub(super) fn orders(&self) -> RangeInclusive<usize> {
        self.ngrams.map_or(1..=DEFAULT_ORDER, |order| order..=order)
    }
}
