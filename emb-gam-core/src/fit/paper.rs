//! Emb-GAM as published: a logistic regression on the sum of a text's n-gram embeddings.

use ndarray::{Array2, s};

use super::corpus::Corpus;
use super::encoder::{Embeddings, centre};
use super::regression::{STRENGTHS, Search, cross_validate, row};
use super::{Encoder, Examples, FitError, Options, Progress};
use crate::Dictionary;

/// The regression has a few hundred weights a class. More texts would only cost memory.
const MAX_REGRESSION_TEXTS: usize = 100_000;

pub(super) fn fit(
    examples: &Examples<'_>,
    encoder: &Encoder<'_>,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Dictionary, FitError> {
    let corpus = Corpus::new(&examples.texts, *options.orders().end(), &[]);
    let mut ids = corpus.storable(options.min_count, &encoder.vocabulary());
    let embeddings = Embeddings::of(&ids, &corpus, encoder, examples.labels.len(), progress)?;

    let targets = examples.targets.slice(s![..corpus.texts.len().min(MAX_REGRESSION_TEXTS), ..]);
    let targets = targets.to_owned();
    let mut sums = embeddings.empty_sums(targets.nrows());
    let mut best: Option<(usize, Search, Array2<f32>)> = None;
    progress.start("Cross-validating", options.orders().count() * STRENGTHS);
    for order in 1..=*options.orders().end() {
        let wanted = |id| corpus.order(id) == order && ids.binary_search(&id).is_ok();
        embeddings.add_to(&mut sums, wanted)?;
        if options.orders().contains(&order) {
            let mut centred = sums.clone();
            centre(&mut centred);
            let search = cross_validate(&centred, &targets, examples.head, progress)?;
            if best.as_ref().is_none_or(|best| search.loss < best.1.loss) {
                best = Some((order, search, sums.clone()));
            }
        }
    }
    let (order, search, mut sums) = best.expect("there is an order to try");
    let means = centre(&mut sums);
    let weights = search.finish(&sums, &targets, progress)?;

    let intercept = &weights.row(0) - &means.dot(&weights);
    let mut dictionary = examples.empty_dictionary(intercept.to_vec())?;
    let matrix = weights.slice(s![1.., ..]).to_owned();
    ids.retain(|&id| corpus.order(id) <= order);
    let coefficients = embeddings.project(&ids, &matrix)?;
    for (at, &id) in ids.iter().enumerate() {
        let count = corpus.counts[id as usize];
        dictionary.set_counted(&corpus.spell(id), row(&coefficients, at), count)?;
    }
    let no_offset = vec![0.0; examples.labels.len()];
    dictionary.projection = matrix.into_iter().chain(no_offset).collect();
    let chosen = [("ngrams".into(), order.into()), ("l2".into(), search.strength.into())];
    dictionary.facts.fit.extend(chosen);
    Ok(dictionary)
}
