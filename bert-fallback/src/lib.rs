//! Runs a Hugging Face BERT classifier in ONNX Runtime. Internal to emb-gam: not a stable API.
#![doc(hidden)]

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

pub use checkpoint::{model_commit, model_is_multi_label, model_labels, model_labels_with};
pub use classifier::TextClassifier;
pub use emb_gam_core::calls::{Answer, Priority};
pub use encoder::{InlineEncoder, Pooling, TextEncoder};
pub use error::{ClassifyError, Error};
pub use explainer::{Gradient, TextExplainer};
pub use export::{export, export_with};
pub use inference::{check_model, model_fingerprint};
pub use options::{Device, ModelOptions, Precision};
pub use queue::QueueLimits;
