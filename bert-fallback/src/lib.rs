//! Runs a Hugging Face BERT classifier in ONNX Runtime.

mod checkpoint;
mod classifier;
mod encoder;
mod error;
mod explainer;
mod export;
mod graph;
mod inference;
mod onnx;
mod options;
mod queue;
mod runtime;
pub mod server;

pub use checkpoint::{model_commit, model_labels};
pub use classifier::TextClassifier;
pub use encoder::{InlineEncoder, TextEncoder};
pub use error::{ClassifyError, Error};
pub use explainer::TextExplainer;
pub use export::export;
pub use graph::Pooling;
pub use inference::{check_model, model_fingerprint};
pub use options::{Device, ModelOptions, Precision, ZeroShot};
