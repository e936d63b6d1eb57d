//! A prediction's reasons, for the protocols that have no fields for them.

use emb_gam_cascade::reasons::Reasons;
use emb_gam_proto::v1::Prediction;

/// The readable form of a prediction's explanation or saliency.
pub fn reasons(text: &str, prediction: &Prediction) -> Option<Reasons> {
    let weighed = |start: u32, end: u32, weight| (start as usize..end as usize, weight);
    let exact = prediction.explanation.as_ref().map(|found| {
        let parts =
            found.contributions.iter().map(|part| weighed(part.start, part.end, part.weight));
        Reasons::new(text, &parts.collect::<Vec<_>>(), found.intercept)
    });
    exact.or_else(|| {
        let words = prediction.saliency.as_ref()?.words.iter();
        let words = words.map(|word| weighed(word.start, word.end, word.importance));
        Some(Reasons::new(text, &words.collect::<Vec<_>>(), 0.0))
    })
}
