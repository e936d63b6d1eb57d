//! One text's answer. These fields are the keys of `classify --json`.

use std::ops::Range;
use std::sync::Arc;

use emb_gam_cascade::Route;
use emb_gam_cascade::reasons::Reasons;
use serde::{Serialize, Serializer};

use crate::output::ByLabel;

#[derive(Serialize)]
pub(super) struct Answer {
    pub(super) label: String,
    pub(super) confidence: f32,
    pub(super) probabilities: Probabilities,
    pub(super) route: &'static str,
    /// The model read only the start of the text.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) truncated: bool,
    /// Empty for the model's answers, and absent without `--explain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) contributions: Option<Vec<Contribution>>,
    #[serde(flatten)]
    pub(super) margin: Option<Margin>,
    #[serde(flatten)]
    pub(super) saliency: Option<Saliency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rule: Option<FiredRule>,
    /// The contributions or the importances, as a person reads them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reasons: Option<Reasons>,
}

pub(super) struct Probabilities {
    pub(super) labels: Arc<[String]>,
    pub(super) values: Vec<f32>,
}

/// Offsets are UTF-8 bytes of the text, as over gRPC.
#[derive(Serialize)]
pub(super) struct Contribution {
    pub(super) ngram: String,
    pub(super) weight: f32,
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) scopes: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Margin {
    pub(super) runner_up: String,
    pub(super) intercept: f32,
    pub(super) margin: f32,
    pub(super) temperature: f32,
    /// The sum of the contributions that did not fit in a router's response.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) omitted_weight: Option<f32>,
}

#[derive(Serialize)]
pub(super) struct Saliency {
    pub(super) importances: Vec<Importance>,
    /// What a positive importance pushes toward. On a near tie, fp32 gradients and an int8 answer
    /// can differ.
    pub(super) importances_toward: String,
}

#[derive(Serialize)]
pub(super) struct Importance {
    pub(super) word: String,
    pub(super) importance: f32,
    pub(super) start: usize,
    pub(super) end: usize,
}

#[derive(Serialize)]
pub(super) struct FiredRule {
    pub(super) number: usize,
    pub(super) label: String,
    pub(super) text: String,
    /// The rule's skipgrams that this text has.
    pub(super) evidence: Vec<String>,
}

impl Answer {
    pub(super) fn new(class: usize, probabilities: Probabilities, route: Route) -> Self {
        Self {
            label: probabilities.labels[class].clone(),
            confidence: probabilities.values[class],
            probabilities,
            route: route.name(),
            truncated: false,
            contributions: None,
            margin: None,
            saliency: None,
            rule: None,
            reasons: None,
        }
    }

    /// Each span of the text that pushed, with its push.
    pub(super) fn weights(&self) -> Vec<(Range<usize>, f32)> {
        let exact =
            self.contributions.iter().flatten().map(|part| (part.start..part.end, part.weight));
        let words = self.saliency.iter().flat_map(|saliency| &saliency.importances);
        exact.chain(words.map(|word| (word.start..word.end, word.importance))).collect()
    }

    pub(super) fn add_reasons(&mut self, text: &str) {
        let intercept = self.margin.as_ref().map(|margin| margin.intercept);
        let intercept = intercept.or(self.saliency.as_ref().map(|_| 0.0));
        self.reasons = intercept.map(|intercept| Reasons::new(text, &self.weights(), intercept));
    }
}

impl Serialize for Probabilities {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ByLabel(&self.labels, &self.values).serialize(serializer)
    }
}
