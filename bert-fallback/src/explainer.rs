//! How much each token mattered to the classifier. Always in fp32.

use emb_gam_core::model::{Gradient, ModelError, TextSaliency, TokenSaliency};

use crate::checkpoint::{Checkpoint, Use};
use crate::error::Error;
use crate::graph::Task;
use crate::inference::{Model, Output};
use crate::options::{Device, ModelOptions};
use crate::queue::Queue;

pub struct TextExplainer {
    queue: Queue,
    labels: Vec<String>,
}

impl TextExplainer {
    pub fn load(model: &str, gradient: Gradient, options: &ModelOptions) -> Result<Self, Error> {
        // This graph's attention is quadratic in the batch, so a GPU's large batches do not suit it.
        let options = &ModelOptions { device: Device::Cpu, ..options.clone() };
        let checkpoint = Checkpoint::open(model, options, Use::Classify)?;
        let model = Model::load(&checkpoint, Task::Explain(gradient), options)?;
        let queue = Queue::start(model, options);
        Ok(Self { queue, labels: checkpoint.classes()?.labels })
    }

    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    pub fn saliency(&self, texts: &[&str]) -> Result<Vec<TextSaliency>, ModelError> {
        let saliency = |output: Output| {
            let pooled = output.spans.into_iter().zip(output.per_token.as_chunks().0);
            let tokens = pooled.map(|(span, &[l2, sum, dot])| TokenSaliency { span, l2, sum, dot });
            TextSaliency { tokens: tokens.collect(), logits: output.per_text }
        };
        Ok(self.queue.run_blocking(texts)?.into_iter().map(saliency).collect())
    }
}
