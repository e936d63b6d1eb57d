//! The finetuned classifier.

use emb_gam_core::head::Head;

use crate::checkpoint::{Checkpoint, Classes, Use};
use crate::error::{ClassifyError, Error};
use crate::graph::Task;
use crate::inference::Model;
use crate::options::ModelOptions;
use crate::queue::Queue;

pub struct TextClassifier {
    pub(crate) queue: Queue,
    classes: Classes,
}

impl TextClassifier {
    /// Blocks until the model has answered a first text.
    pub fn load(model: &str, options: &ModelOptions) -> Result<Self, Error> {
        let checkpoint = Checkpoint::open(model, options, Use::Classify)?;
        let model = Model::load(&checkpoint, Task::Classify, options)?;
        model.probe_classifier(&checkpoint)?;
        Ok(Self { classes: checkpoint.classes()?, queue: Queue::start(model, options) })
    }

    /// What the model reads of a text, in all its passes.
    pub fn token_ids(&self, text: &str) -> Result<Vec<u32>, Error> {
        let passes = self.queue.model().tokenizer.encode(text)?;
        Ok(passes.iter().flat_map(|pass| pass.ids()).copied().collect())
    }

    /// Longer texts are cut to this many tokens, special ones included.
    pub fn max_tokens(&self) -> usize {
        self.queue.model().tokenizer.max_tokens()
    }

    /// The Hugging Face id or folder, as the user gave it.
    pub fn name(&self) -> &str {
        &self.queue.model().name
    }

    /// Changes whenever the answers could: with the weights, tokenizer or precision.
    pub fn fingerprint(&self) -> &str {
        &self.queue.model().fingerprint
    }

    pub fn labels(&self) -> &[String] {
        &self.classes.labels
    }

    pub fn head(&self) -> Head {
        self.classes.head()
    }

    /// Blocks, however long the queue is. A server goes through [`crate::server::Model`].
    pub fn logits(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, ClassifyError> {
        Ok(self.queue.run_blocking(texts)?.into_iter().map(|output| output.per_text).collect())
    }
}
