//! The entries that push hardest toward each class.

use emb_gam_core::Dictionary;
use emb_gam_core::model::top_class;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Strong {
    pub(crate) ngram: String,
    /// The push toward the class over the entry's next best.
    pub(crate) weight: f32,
    pub(crate) count: u32,
}

/// Up to `top` entries for each of the dictionary's labels, strongest first.
pub(crate) fn strongest(dictionary: &Dictionary, top: usize) -> Vec<Vec<Strong>> {
    let mut classes: Vec<Vec<Strong>> = dictionary.labels().iter().map(|_| Vec::new()).collect();
    for entry in dictionary.entries() {
        let class = top_class(entry.weights);
        let others = entry.weights.iter().enumerate().filter(|&(other, _)| other != class);
        let weight = entry.weights[class] - others.fold(f32::MIN, |best, (_, &w)| best.max(w));
        if weight > 0.0 {
            classes[class].push(Strong { ngram: entry.ngram, weight, count: entry.count });
        }
    }
    for entries in &mut classes {
        entries.sort_by(|a, b| b.weight.total_cmp(&a.weight).then_with(|| a.ngram.cmp(&b.ngram)));
        entries.truncate(top);
    }
    classes
}
