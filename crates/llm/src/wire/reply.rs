//! A reply, without the envelope of its API.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// All that a client can read in a reply, but for ids, times, usage and reasoning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Said {
    pub parts: Vec<Part>,
    /// Why it ended, in its API's words.
    pub stop: String,
    pub model: String,
    /// Log-probabilities, or the sequence that stopped it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub beside: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    /// Its arguments are JSON.
    Call {
        name: String,
        arguments: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Said(Said),
    /// By its token limit.
    CutOff,
    /// A refusal, or what holds more than text and calls.
    Other,
    /// An error, or a stream that broke. It says nothing about the text.
    Failed,
}

impl Outcome {
    /// A reply that broke, or that the client's own limit cut, says nothing about its text.
    pub fn teaches(&self) -> bool {
        matches!(self, Self::Said(_) | Self::Other)
    }
}

#[derive(Clone, Debug)]
pub struct Heard {
    pub outcome: Outcome,
    pub usage: Option<Usage>,
    pub id: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// With the cached ones.
    pub input: u64,
    pub cached: u64,
    /// With those spent on reasoning.
    pub output: u64,
    /// Where a gateway states it.
    pub cost: Option<f64>,
}

impl Heard {
    pub(super) fn new(outcome: Outcome, whole: &Value) -> Self {
        Self { outcome, usage: Usage::read(&whole["usage"]), id: text(&whole["id"]) }
    }
}

impl Usage {
    /// The three APIs' names for it do not clash.
    pub fn read(usage: &Value) -> Option<Self> {
        let count = |place: &str| usage.pointer(place)?.as_u64().filter(|&it| it < 1 << 32);
        let sum = |places: &[&str]| places.iter().filter_map(|it| count(it)).sum::<u64>();
        let input = count("/prompt_tokens").or_else(|| {
            // Anthropic counts the cached ones apart.
            let apart = sum(&["/cache_read_input_tokens", "/cache_creation_input_tokens"]);
            Some(count("/input_tokens")? + apart)
        })?;
        let cached = [
            "/prompt_tokens_details/cached_tokens",
            "/input_tokens_details/cached_tokens",
            "/cache_read_input_tokens",
        ];
        let output = count("/completion_tokens").or(count("/output_tokens")).unwrap_or(0);
        Some(Self {
            input,
            cached: cached.into_iter().find_map(count).unwrap_or(0).min(input),
            // Some servers count reasoning only in the total.
            output: output.max(sum(&["/total_tokens"]).saturating_sub(input)),
            cost: usage["cost"].as_f64().filter(|cost| *cost >= 0.0),
        })
    }
}

impl Outcome {
    pub fn said(&self) -> Option<&Said> {
        if let Self::Said(said) = self { Some(said) } else { None }
    }

    /// Gateways answer with nothing when a provider fails.
    pub(super) fn of(mut parts: Vec<Part>, stop: &Value, whole: &Value, beside: Value) -> Self {
        parts.retain(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
        match parts.is_empty() {
            true => Self::Failed,
            false => {
                Self::Said(Said { parts, stop: text(stop), model: text(&whole["model"]), beside })
            }
        }
    }
}

impl Part {
    pub(super) fn call(name: &Value, arguments: &Value) -> Self {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        Self::Call { name: text(name), arguments }
    }

    pub fn content(&self) -> &str {
        let (Self::Text(content) | Self::Call { arguments: content, .. }) = self;
        content
    }
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Within the 40 characters that OpenAI allows the id of a call, which a client may send back.
pub(super) fn new_id(prefix: &str) -> String {
    format!("{prefix}embgam{:016x}", fastrand::u64(..))
}

pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}
