//! The output tensors, as raw bytes and as JSON.

use emb_gam_cascade::Head;
use emb_gam_proto::v1::{ClassifyResponse, Prediction};
use serde_json::{Value, json};

use crate::refusal::Refusal;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    Label,
    Confidence,
    Route,
    Probabilities,
    Truncated,
    Receipt,
    /// JSON for each text. It costs time, so it is given only when asked for by name.
    Explanation,
    /// A JSON list for each text, from a multi-label classifier only.
    Labels,
}

impl Output {
    const ALL: [Self; 8] = [
        Self::Label,
        Self::Confidence,
        Self::Route,
        Self::Probabilities,
        Self::Truncated,
        Self::Receipt,
        Self::Explanation,
        Self::Labels,
    ];

    pub(super) fn offered(head: Head) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |&output| output != Self::Labels || !head.is_single())
    }

    /// The outputs with these names, in that order; the usual ones for no names.
    pub(super) fn select(names: &[&str], head: Head) -> Result<Vec<Self>, Refusal> {
        let mut selected = Vec::new();
        for name in names {
            match Self::offered(head).find(|output| output.name() == *name) {
                Some(output) if !selected.contains(&output) => selected.push(output),
                _ => {
                    let all = Vec::from_iter(Self::offered(head).map(Self::name)).join(", ");
                    return Err(Refusal::Invalid(format!(
                        "ask for each output at most once, from: {all}"
                    )));
                }
            }
        }
        let usual = Self::offered(head).filter(|&output| output != Self::Explanation);
        Ok(if names.is_empty() { usual.collect() } else { selected })
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Confidence => "confidence",
            Self::Route => "route",
            Self::Probabilities => "probabilities",
            Self::Truncated => "truncated",
            Self::Receipt => "receipt",
            Self::Explanation => "explanation",
            Self::Labels => "labels",
        }
    }

    pub(super) fn datatype(self) -> &'static str {
        match self {
            Self::Label | Self::Route | Self::Explanation | Self::Labels => "BYTES",
            Self::Confidence | Self::Probabilities => "FP32",
            Self::Truncated => "BOOL",
            Self::Receipt => "UINT64",
        }
    }

    /// `texts` is -1 for any number.
    pub(super) fn shape(self, texts: i64, classes: usize) -> Vec<i64> {
        if self == Self::Probabilities { vec![texts, classes as i64] } else { vec![texts] }
    }

    pub(super) fn shape_in(self, answer: &ClassifyResponse) -> Vec<i64> {
        self.shape(answer.predictions.len() as i64, answer.labels.len())
    }

    pub(super) fn raw(self, predictions: &[Prediction], explanations: &[String]) -> Vec<u8> {
        let mut raw = Vec::new();
        for (at, prediction) in predictions.iter().enumerate() {
            let mut put_text = |text: &str| {
                raw.extend((text.len() as u32).to_le_bytes());
                raw.extend(text.as_bytes());
            };
            match self {
                Self::Label => put_text(&prediction.label),
                Self::Route => put_text(prediction.route().name()),
                Self::Confidence => raw.extend(prediction.confidence.to_le_bytes()),
                Self::Probabilities => {
                    raw.extend(prediction.probabilities.iter().flat_map(|p| p.to_le_bytes()));
                }
                Self::Explanation => put_text(&explanations[at]),
                Self::Labels => put_text(&json!(prediction.labels).to_string()),
                Self::Truncated => raw.push(prediction.truncated.into()),
                Self::Receipt => raw.extend(prediction.receipt.to_le_bytes()),
            }
        }
        raw
    }

    pub(super) fn json(self, predictions: &[Prediction], explanations: &[String]) -> Value {
        let all = predictions.iter();
        match self {
            Self::Label => all.map(|p| p.label.as_str()).collect(),
            Self::Route => all.map(|p| p.route().name()).collect(),
            Self::Confidence => all.map(|p| p.confidence).collect(),
            Self::Probabilities => all.flat_map(|p| p.probabilities.iter().copied()).collect(),
            Self::Explanation => explanations.into(),
            Self::Labels => all.map(|p| json!(p.labels).to_string()).collect(),
            Self::Truncated => all.map(|p| p.truncated).collect(),
            Self::Receipt => all.map(|p| p.receipt).collect(),
        }
    }
}
