//! Makes a dictionary from texts. docs/dictionary.md describes the methods.

mod baseline;
mod cache;
mod corpus;
mod encoder;
mod error;
mod examples;
mod extend;
mod head;
mod minimize;
mod paper;
mod progress;
mod regression;
mod served;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::path::PathBuf;

#[doc(hidden)]
pub use cache::AnswerCache;
pub use encoder::Encoder;
pub use error::FitError;
pub use examples::Examples;
pub use extend::extend;
#[doc(hidden)]
pub use head::HeadSearch;
pub use progress::Progress;

use crate::dictionary::sketch::Sketch;
use crate::rare::FEWEST_HOLDERS;
use crate::{Dictionary, MAX_ORDER, Scope};

const DEFAULT_ORDER: usize = 3;

#[derive(Clone, Copy)]
pub enum Method<'a> {
    /// Made for serving: unseen n-grams cost little, and the confidence is calibrated.
    Served(&'a Encoder<'a>),
    /// Emb-GAM as Singh and Gao (2022) describe it.
    Paper(&'a Encoder<'a>),
    BagOfNgrams,
    TfIdf,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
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

pub fn fit(
    examples: &Examples<'_>,
    method: Method<'_>,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Dictionary, FitError> {
    if !(1..=MAX_ORDER).contains(options.orders().end()) {
        return Err(FitError::Data(format!("an n-gram has 1 to {MAX_ORDER} words")));
    }
    let (name, mut dictionary) = match method {
        Method::Served(encoder) => ("served", served::fit(examples, encoder, options, progress)?),
        Method::Paper(encoder) => ("paper", paper::fit(examples, encoder, options, progress)?),
        Method::BagOfNgrams => {
            ("bag-of-ngrams", baseline::fit(examples, false, options, progress)?)
        }
        Method::TfIdf => ("tf-idf", baseline::fit(examples, true, options, progress)?),
    };
    if dictionary.is_empty() {
        return Err(FitError::Data(format!(
            "no word is in {} different texts, and rarer ones are not stored; add texts",
            options.min_count.min(FEWEST_HOLDERS)
        )));
    }
    dictionary.balance = examples.balance();
    dictionary.fitted_texts = Sketch::of(&examples.texts);
    let facts = &mut dictionary.facts;
    facts.method = name.to_owned();
    facts.model.clone_from(&options.model);
    facts.texts = examples.texts.len();
    facts.teacher_labels = examples.by_teacher;
    if let Method::Served(encoder) | Method::Paper(encoder) = method {
        facts.embedder = Some(encoder.embedder.name().to_owned());
        facts.pooling = Some(encoder.pooling.to_owned());
    }
    Ok(dictionary)
}

/// Beside the other things that emb-gam can make again.
pub fn default_cache_folder() -> PathBuf {
    crate::cache_folder("fit")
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
    fn orders(&self) -> RangeInclusive<usize> {
        self.ngrams.map_or(1..=DEFAULT_ORDER, |order| order..=order)
    }
}
