//! The finetuned classifier.

use emb_gam_core::calls::without_repeats;
use emb_gam_core::head::Head;
use emb_gam_core::model::{Classifier, ModelError};

use crate::checkpoint::{Checkpoint, Classes, Use};
use crate::error::Error;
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

    /// What the model reads of a text.
    pub fn token_ids(&self, text: &str) -> Result<Vec<u32>, Error> {
        Ok(self.queue.model().tokenizer.encode(text)?.ids().to_vec())
    }

    /// Longer texts are cut to this many tokens, special ones included.
    pub fn max_tokens(&self) -> usize {
        self.queue.model().tokenizer.max_tokens()
    }
}

impl Classifier for TextClassifier {
    fn name(&self) -> &str {
        &self.queue.model().name
    }

    fn fingerprint(&self) -> &str {
        &self.queue.model().fingerprint
    }

    fn labels(&self) -> &[String] {
        &self.classes.labels
    }

    fn head(&self) -> Head {
        self.classes.head()
    }

    fn logits(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, ModelError> {
        let (distinct, places) = without_repeats(texts.iter().copied());
        let outputs = self.queue.run_blocking(&distinct)?;
        Ok(places.into_iter().map(|place| outputs[place].per_text.clone()).collect())
    }
}
