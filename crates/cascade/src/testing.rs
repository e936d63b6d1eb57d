//! What the simulations share.

use std::sync::Arc;

use emb_gam_core::Dictionary;
use emb_gam_core::head::Head;

use crate::cascade::Cascade;
use crate::promise::{Promise, Terms};

pub(crate) fn labels() -> Vec<String> {
    ["common", "usual", "rare"].map(Into::into).into()
}

/// Its tiers are never asked: a simulation makes up their guesses.
pub(crate) fn cascade(head: Head, thresholds: &[f64]) -> Cascade {
    let tier = Dictionary::from_entries(labels(), [0.0; 3], [("a", [0.0; 3])]).unwrap();
    let tier = Arc::new(tier.with_head(head).unwrap());
    let add = |cascade: Cascade, &at: &f64| cascade.then(tier.clone(), &at.into()).unwrap();
    thresholds.iter().fold(Cascade::new(&labels(), head, true), add)
}

pub(crate) fn promise(max_disagreement: f64, max_miss: &[(&str, f64)]) -> Promise {
    let max_miss = max_miss.iter().map(|&(label, share)| (label.to_owned(), share)).collect();
    let terms = Terms { max_disagreement: Some(max_disagreement), max_miss, risk: None };
    terms.promise(&labels()).unwrap()
}
