use serde::{Deserialize, Serialize};

/// Where a dictionary came from. None of this changes a score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// `served`, `paper`, `bag-of-ngrams`, `tf-idf` or `regression`; empty if it was not fitted.
    pub method: String,
    /// The classifier that the dictionary stands in for.
    pub model: Option<String>,
    /// The encoder that embedded the n-grams.
    pub embedder: Option<String>,
    pub pooling: Option<String>,
    /// How many texts it was fitted on.
    pub texts: usize,
    /// Whether the model labelled those texts.
    pub teacher_labels: bool,
    /// What the fit chose and measured.
    pub fit: serde_json::Map<String, serde_json::Value>,
    /// A line for each change since the fit, oldest first.
    pub edits: Vec<String>,
}
