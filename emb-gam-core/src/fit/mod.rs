//! Makes a dictionary from texts. docs/how-it-works.md describes the methods.

mod baseline;
mod cache;
mod corpus;
mod encoder;
mod error;
mod examples;
mod extend;
mod minimize;
mod options;
mod paper;
mod progress;
mod regression;
mod served;
#[cfg(test)]
mod tests;

pub use cache::AnswerCache;
pub use encoder::Encoder;
pub use error::FitError;
pub use examples::Examples;
pub use extend::extend;
pub use minimize::minimize;
pub use options::Options;
pub use progress::Progress;

use crate::dictionary::sketch::Sketch;
use crate::rare::FEWEST_HOLDERS;
use crate::{Dictionary, MAX_ORDER};

#[derive(Clone, Copy)]
pub enum Method<'a> {
    /// Made for serving: unseen n-grams cost little, and the confidence is calibrated.
    Served(&'a Encoder<'a>),
    /// Emb-GAM as Singh and Gao (2022) describe it.
    Paper(&'a Encoder<'a>),
    BagOfNgrams,
    TfIdf,
    /// Weights that were learned elsewhere from the same examples.
    Given(&'a Phrases),
}

pub struct Phrases {
    pub intercept: Vec<f32>,
    /// Each n-gram with its weights, and how many texts hold it.
    pub entries: Vec<(String, Vec<f32>, u32)>,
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
        Method::Given(Phrases { intercept, entries }) => {
            let mut dictionary = examples.empty_dictionary(intercept.clone())?;
            for (ngram, weights, count) in entries {
                dictionary.set_counted(ngram, &served::rounded(weights, examples.head), *count)?;
            }
            ("regression", dictionary)
        }
    };
    // A script without spaces may have no common word, and still be learned letter by letter.
    if dictionary.is_empty() && !matches!(method, Method::Given(_)) {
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
