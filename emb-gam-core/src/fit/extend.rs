//! Weights for n-grams that a fit never saw, from their embeddings alone.

use ndarray::s;

use super::corpus::Corpus;
use super::encoder::Embeddings;
use super::regression::{row, rows_of};
use super::{Encoder, FitError, Options, Progress};
use crate::{Dictionary, MAX_ORDER};

/// Adds the n-grams of `texts` that the dictionary lacks, and returns how many those were.
///
/// `encoder` must be the one that the dictionary was fitted with. A served dictionary gets only
/// words: its longer n-grams are differences from their parts, which rightly start at zero.
pub fn extend(
    dictionary: &mut Dictionary,
    texts: &[&str],
    encoder: &Encoder<'_>,
    options: &Options,
    progress: &dyn Progress,
) -> Result<usize, FitError> {
    let classes = dictionary.labels().len();
    let (numbers, width) = (dictionary.projection.len(), encoder.embedder.width());
    let without_logits =
        encoder.ends_with_logits && numbers + classes * classes == (width + 1) * classes;
    if numbers != (width + 1) * classes && !without_logits {
        return Err(FitError::Data(format!(
            "the dictionary was not fitted on embeddings like those of {}; name the embedder that \
             `emb-gam inspect` shows",
            encoder.embedder.name()
        )));
    }
    let order = match dictionary.facts().method.as_str() {
        "served" => 1,
        _ => options.ngrams.unwrap_or(dictionary.order()).clamp(1, MAX_ORDER),
    };
    let corpus = Corpus::new(texts, order, &[]);
    let mut ids = corpus.storable(options.min_count, &encoder.vocabulary());
    ids.retain(|&id| dictionary.weights(&corpus.spell(id)).is_none());
    let projection = rows_of(&dictionary.projection, classes);
    let (matrix, offset) = (projection.slice(s![..-1, ..]), projection.slice(s![-1, ..]));
    let embeddings = Embeddings::of(&ids, &corpus, encoder, classes, progress)?;
    let weights = embeddings.project(&ids, &matrix.to_owned())? + offset;
    for (at, &id) in ids.iter().enumerate() {
        dictionary.set_counted(&corpus.spell(id), row(&weights, at), corpus.counts[id as usize])?;
    }
    Ok(ids.len())
}
