//! The paper's baselines, which use no transformer: a weight per n-gram, fitted directly.

use super::corpus::{Corpus, Text};
use super::regression::{STRENGTHS, Sparse, cross_validate, row};
use super::{Examples, FitError, Options, Progress};
use crate::Dictionary;
use crate::dictionary::temperature::Temperature;

pub(super) fn fit(
    examples: &Examples<'_>,
    tf_idf: bool,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Dictionary, FitError> {
    let corpus = Corpus::new(&examples.texts, *options.orders().end(), &[]);
    let mut ids = corpus.storable(options.min_count, &[]);
    ids.sort_by_key(|&id| corpus.order(id));
    let texts = corpus.texts.len() as f32;
    let rarity = |id: u32| {
        let count = corpus.counts[id as usize] as f32;
        if tf_idf { 1.0 + ((1.0 + texts) / (1.0 + count)).ln() } else { 1.0 }
    };
    let mut column_of = vec![u32::MAX; corpus.lexicon.len()];
    (1..).zip(&ids).for_each(|(column, &id)| column_of[id as usize] = column);

    let features_up_to = |order: usize| {
        let columns = 1 + ids.partition_point(|&id| corpus.order(id) <= order);
        let cells = |text: &Text| {
            // TF-IDF's usual divisor, the row's length, is not a sum over n-grams. This one is
            // close to it, and a dictionary can apply it exactly, as its temperature.
            let scale = if tf_idf { (text.words.len().max(1) as f32).sqrt().recip() } else { 1.0 };
            let cells =
                text.ngrams.iter().map(|n| (column_of[n.id as usize], scale * rarity(n.id)));
            let cells = cells.filter(|&(column, _)| (column as usize) < columns);
            [(0, scale)].into_iter().chain(cells).collect()
        };
        Sparse { columns, rows: corpus.texts.iter().map(cells).collect() }
    };
    progress.start("Cross-validating", options.orders().count() * STRENGTHS);
    let searches = options.orders().map(|order| {
        cross_validate(&features_up_to(order), &examples.targets, examples.head, progress)
            .map(|search| (order, search))
    });
    let searches = searches.collect::<Result<Vec<_>, _>>()?.into_iter();
    let (order, search) =
        searches.min_by(|a, b| a.1.loss.total_cmp(&b.1.loss)).expect("there is an order to try");
    let strength = search.strength;
    let weights = search.finish(&features_up_to(order), &examples.targets, progress)?;

    let mut dictionary = examples.empty_dictionary(row(&weights, 0).to_vec())?;
    for (column, &id) in (1..weights.nrows()).zip(&ids) {
        let weights: Vec<f32> = row(&weights, column).iter().map(|w| w * rarity(id)).collect();
        dictionary.set_counted(&corpus.spell(id), &weights, corpus.counts[id as usize])?;
    }
    if tf_idf {
        dictionary.temperature = Temperature::root_of_length();
    }
    dictionary.facts.fit.extend([("ngrams".into(), order.into()), ("l2".into(), strength.into())]);
    Ok(dictionary)
}
