//! One text's answer. These fields are the keys of `classify --json`.

use std::ops::Range;
use std::sync::Arc;

use emb_gam_cascade::Route;
use emb_gam_cascade::reasons::Reasons;
use emb_gam_core::model::{TextSaliency, top_class};
use emb_gam_rules::{GradientPooling, word_importances};
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub struct RowAnswer {
    /// An unanswered text has no label, confidence or probabilities.
    pub label: Option<String>,
    /// Of a multi-label classifier, all that apply. `label` is the likeliest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<String>>,
    pub confidence: Option<f32>,
    pub probabilities: Option<Probabilities>,
    pub route: &'static str,
    /// The model read only the start of the text.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// Empty for the model's answers, and absent without `--explain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contributions: Option<Vec<NgramWeight>>,
    #[serde(flatten)]
    pub margin: Option<Margin>,
    #[serde(flatten)]
    pub saliency: Option<Saliency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<FiredRule>,
    /// The contributions or the importances, as a person reads them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasons: Option<Reasons>,
}

pub struct Probabilities {
    pub labels: Arc<[String]>,
    pub values: Vec<f32>,
}

/// Offsets are UTF-8 bytes of the text, as over gRPC.
#[derive(Serialize)]
pub struct NgramWeight {
    pub ngram: String,
    pub weight: f32,
    pub start: usize,
    pub end: usize,
    pub scopes: Vec<String>,
}

#[derive(Serialize)]
pub struct Margin {
    pub runner_up: String,
    pub intercept: f32,
    pub margin: f32,
    pub temperature: f32,
    /// The sum of the contributions that did not fit in a router's response.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_weight: Option<f32>,
}

#[derive(Serialize)]
pub struct Saliency {
    pub importances: Vec<Importance>,
    /// What a positive importance pushes toward. On a near tie, fp32 gradients and an int8 answer
    /// can differ.
    pub importances_toward: String,
}

#[derive(Serialize)]
pub struct Importance {
    pub word: String,
    pub importance: f32,
    pub start: usize,
    pub end: usize,
}

#[derive(Serialize)]
pub struct FiredRule {
    pub number: usize,
    pub label: String,
    pub text: String,
    /// The rule's skipgrams that this text has.
    pub evidence: Vec<String>,
}

impl RowAnswer {
    /// Every key that one can have.
    pub const KEYS: [&str; 16] = [
        "label",
        "labels",
        "confidence",
        "probabilities",
        "route",
        "truncated",
        "contributions",
        "runner_up",
        "intercept",
        "margin",
        "temperature",
        "omitted_weight",
        "importances",
        "importances_toward",
        "rule",
        "reasons",
    ];

    pub fn new(class: usize, probabilities: Probabilities, route: Route) -> Self {
        Self {
            label: Some(probabilities.labels[class].clone()),
            confidence: Some(probabilities.values[class]),
            probabilities: Some(probabilities),
            route: route.name(),
            ..Self::unanswered()
        }
    }

    pub fn unanswered() -> Self {
        Self {
            label: None,
            labels: None,
            confidence: None,
            probabilities: None,
            route: Route::Unanswered.name(),
            truncated: false,
            contributions: None,
            margin: None,
            saliency: None,
            rule: None,
            reasons: None,
        }
    }

    /// Each span of the text that pushed, with its push.
    pub fn weights(&self) -> Vec<(Range<usize>, f32)> {
        let exact =
            self.contributions.iter().flatten().map(|part| (part.start..part.end, part.weight));
        let words = self.saliency.iter().flat_map(|saliency| &saliency.importances);
        exact.chain(words.map(|word| (word.start..word.end, word.importance))).collect()
    }

    pub(crate) fn add_reasons(&mut self, text: &str) {
        let intercept = self.margin.as_ref().map(|margin| margin.intercept);
        let intercept = intercept.or(self.saliency.as_ref().map(|_| 0.0));
        self.reasons = intercept.map(|intercept| Reasons::new(text, &self.weights(), intercept));
    }
}

impl Saliency {
    pub fn new(
        text: &str,
        saliency: &TextSaliency,
        pooling: GradientPooling,
        labels: &[String],
    ) -> Self {
        let words = word_importances(text, saliency, pooling, Default::default()).into_iter();
        let importances = words.map(|word| Importance {
            word: word.word,
            importance: word.importance,
            start: word.span.start,
            end: word.span.end,
        });
        Self {
            importances: importances.collect(),
            importances_toward: labels[top_class(&saliency.logits)].clone(),
        }
    }
}

impl Serialize for Probabilities {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.labels.iter().zip(&self.values))
    }
}
