//! What every command needs that pairs a dictionary with a model.

use anyhow::{Context, anyhow};
use bert_fallback::{ModelOptions, TextClassifier};
use emb_gam_core::Dictionary;
use emb_gam_core::model::{Classifier, top_class};

use crate::progress::Progress;

/// The threshold of a cascade that was given none.
pub(crate) const DEFAULT_THRESHOLD: f64 = 0.9;
/// Enough for the model to fill its batches, and few enough for progress to move.
const TEXTS_PER_STEP: usize = 256;

/// For clap.
pub(crate) fn parse_threshold(value: &str) -> Result<f64, &'static str> {
    let threshold = value.parse().ok().filter(|threshold| (0.0..=1.0).contains(threshold));
    threshold.ok_or("give a number from 0 to 1, such as 0.9")
}

/// The labels that a command reports: the model's if there is one, in its order and spelling.
pub(crate) struct Classes {
    pub(crate) labels: Vec<String>,
    /// Where each of the dictionary's classes stands among `labels`.
    pub(crate) of_dictionary: Vec<usize>,
}

impl Classes {
    /// Reads only the model's configuration, so a mismatch shows before anything slow.
    pub(crate) fn new(dictionary: &Dictionary, model: Option<&str>) -> anyhow::Result<Self> {
        let ours = dictionary.labels();
        let labels = model.map_or_else(|| Ok(ours.to_vec()), bert_fallback::model_labels)?;
        let of_dictionary = positions(ours, &labels).with_context(|| {
            format!(
                "the dictionary's labels {ours:?} are not the model's {labels:?}; pass the model \
                 that the dictionary was fitted for, or fit a new one"
            )
        })?;
        Ok(Self { labels, of_dictionary })
    }
}

/// `None` unless the two lists hold the same names, in any order and letter case.
fn positions(ours: &[String], theirs: &[String]) -> Option<Vec<usize>> {
    let found: Vec<usize> =
        ours.iter().map(|name| position(name, theirs)).collect::<Option<_>>()?;
    let covers_all = (0..theirs.len()).all(|class| found.contains(&class));
    (covers_all && ours.len() == theirs.len()).then_some(found)
}

/// Finds a label in any letter case, preferring the exact spelling.
pub(crate) fn position(name: &str, labels: &[String]) -> Option<usize> {
    let exact = labels.iter().position(|label| label == name);
    exact.or_else(|| labels.iter().position(|label| label.to_lowercase() == name.to_lowercase()))
}

/// The model's class for every text, with progress shown.
pub(crate) fn ask_model(
    model: &str,
    options: &ModelOptions,
    texts: &[&str],
) -> anyhow::Result<Vec<usize>> {
    let model = TextClassifier::load(model, options)?;
    let progress = Progress::start("Asking the model", texts.len());
    let mut classes = Vec::with_capacity(texts.len());
    for texts in texts.chunks(TEXTS_PER_STEP) {
        let logits = model.logits(texts).map_err(|error| anyhow!(error))?;
        classes.extend(logits.iter().map(|logits| top_class(logits)));
        progress.advance(texts.len());
    }
    Ok(classes)
}
