//! All that the rest of the workspace knows about a transformer.
//!
//! Each call blocks and uses every core that the model was given. Callers that show progress pass
//! a few hundred texts at a time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Why a model could not answer.
pub type ModelError = Box<dyn std::error::Error + Send + Sync>;

/// An encoder that turns a text into one vector.
pub trait Embedder: Send + Sync {
    /// The Hugging Face id or folder, as the user gave it.
    fn name(&self) -> &str;

    /// Changes whenever the vectors could: with the weights, tokenizer, pooling or precision.
    fn fingerprint(&self) -> &str;

    fn width(&self) -> usize;

    /// The tokenizer's tokens that can stand as a word, decoded, in the order of their ids.
    fn vocabulary(&self) -> Vec<String>;

    /// [`Self::width`] numbers per text, one text after another.
    fn embed(&self, texts: &[&str]) -> Result<Vec<f32>, ModelError>;
}

/// The backward pass that says how much each token mattered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Gradient {
    /// Of the margin over the runner-up, with attention weights, normalisation and gates constant
    #[default]
    Relevance,
    /// The true gradient of the top logit, which says little about a transformer
    Plain,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TextSaliency {
    pub logits: Vec<f32>,
    /// Every token that the model read, in order.
    pub tokens: Vec<TokenSaliency>,
}

/// The gradient at one token's embedding, pooled to a number in each of three ways.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenSaliency {
    /// Bytes of the text; empty for the special tokens that the tokenizer adds.
    pub span: Range<usize>,
    pub l2: f32,
    pub sum: f32,
    pub dot: f32,
}

/// Turns logits into probabilities, in place.
pub fn softmax(logits: &mut [f32]) {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    logits.iter_mut().for_each(|logit| *logit = (*logit - largest).exp());
    let total: f32 = logits.iter().sum();
    logits.iter_mut().for_each(|weight| *weight /= total);
}

/// The position of the largest score; the first of equals.
pub fn top_class(scores: &[f32]) -> usize {
    (1..scores.len()).fold(0, |best, class| if scores[class] > scores[best] { class } else { best })
}

/// The top class and the runner-up. The logits end as they began.
pub fn top_two(logits: &mut [f32]) -> (usize, usize) {
    let class = top_class(logits);
    let largest = std::mem::replace(&mut logits[class], f32::NEG_INFINITY);
    let runner_up = top_class(logits);
    logits[class] = largest;
    (class, runner_up)
}
