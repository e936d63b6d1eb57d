//! The entries that push hardest toward each class.

use std::collections::HashMap;

use emb_gam_core::head::lead;
use emb_gam_core::{Dictionary, Entry};
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Strong {
    pub(crate) ngram: String,
    /// The push toward the class over the entry's next best.
    pub(crate) weight: f32,
    /// How many texts hold it: of the fit's, or of the file that gave the effect.
    pub(crate) count: u32,
    /// Its share of all the pushes on a file's texts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) effect: Option<f64>,
}

/// Up to `top` entries for each of the dictionary's labels, strongest first.
pub(crate) fn strongest(dictionary: &Dictionary, top: usize) -> Vec<Vec<Strong>> {
    let entries = dictionary.entries().map(|entry| (entry, None));
    ranked(dictionary, entries, top)
}

/// The same, by how much each moved the answers to `texts`, after the scopes' gains.
pub(crate) fn strongest_on(
    dictionary: &Dictionary,
    texts: &[String],
    top: usize,
) -> Vec<Vec<Strong>> {
    let (mut scorer, mut pushes) = (dictionary.scorer(), HashMap::<String, (u32, f64)>::new());
    for text in texts {
        let mut found = scorer.explain(text).contributions;
        found.sort_by(|one, other| one.ngram.cmp(&other.ngram));
        for uses in found.chunk_by(|one, other| one.ngram == other.ngram) {
            let (count, total) = pushes.entry(uses[0].ngram.clone()).or_default();
            *count += 1;
            *total += uses.iter().map(|one| f64::from(one.weight.abs())).sum::<f64>();
        }
    }
    let all: f64 = pushes.values().map(|(_, total)| total).sum();
    let entries = pushes.iter().filter_map(|(ngram, &(count, total))| {
        Some((
            Entry { count, ..dictionary.entry(ngram)? },
            Some(total / all.max(f64::MIN_POSITIVE)),
        ))
    });
    ranked(dictionary, entries, top)
}

fn ranked<'d>(
    dictionary: &Dictionary,
    entries: impl Iterator<Item = (Entry<'d>, Option<f64>)>,
    top: usize,
) -> Vec<Vec<Strong>> {
    let mut classes: Vec<Vec<Strong>> = dictionary.labels().iter().map(|_| Vec::new()).collect();
    for (Entry { ngram, weights, count }, effect) in entries {
        let (class, rival) = dictionary.head().contest(&mut weights.to_vec());
        let weight = lead(weights, (class, rival));
        if weight > 0.0 {
            classes[class].push(Strong { ngram, weight, count, effect });
        }
    }
    let rank = |strong: &Strong| strong.effect.unwrap_or(strong.weight.into());
    for entries in &mut classes {
        entries.sort_by(|a, b| rank(b).total_cmp(&rank(a)).then_with(|| a.ngram.cmp(&b.ngram)));
        entries.truncate(top);
    }
    classes
}
