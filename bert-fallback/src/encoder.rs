//! Any supported encoder, finetuned or not, as the embedder of n-grams.

use emb_gam_core::calls::{TokenEncoder, TokenVectors};
use emb_gam_core::model::{Embedder, ModelError};

use crate::checkpoint::{Checkpoint, Use};
use crate::error::Error;
use crate::graph::{Pooling, Task};
use crate::inference::Model;
use crate::options::ModelOptions;
use crate::queue::Queue;

pub struct TextEncoder {
    queue: Queue,
    width: usize,
}

impl TextEncoder {
    pub fn load(model: &str, pooling: Pooling, options: &ModelOptions) -> Result<Self, Error> {
        let purpose = if pooling == Pooling::MeanAndLogits { Use::Classify } else { Use::Embed };
        let checkpoint = Checkpoint::open(model, options, purpose)?;
        let model = Model::load(&checkpoint, Task::Embed(pooling), options)?;
        let sample = model.probe()?;
        let width = sample.per_token.len() + sample.per_text.len();
        Ok(Self { queue: Queue::start(model, options), width })
    }
}

impl Embedder for TextEncoder {
    fn name(&self) -> &str {
        &self.queue.model().name
    }

    fn fingerprint(&self) -> &str {
        &self.queue.model().fingerprint
    }

    fn width(&self) -> usize {
        self.width
    }

    fn vocabulary(&self) -> Vec<String> {
        self.queue.model().tokenizer.words()
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<f32>, ModelError> {
        let mut vectors = Vec::with_capacity(texts.len() * self.width);
        for output in self.queue.run_blocking(texts)? {
            vectors.extend(output.per_token);
            vectors.extend(output.per_text);
        }
        Ok(vectors)
    }
}

/// Runs on its callers' threads, in int8 on the CPU, so that its vectors are the same everywhere.
pub struct InlineEncoder {
    model: Model,
    width: usize,
}

impl InlineEncoder {
    /// A token's vector has the middle layer's after the last one's, if both fit in `room` numbers.
    pub fn load(model: &str, room: usize) -> Result<Self, Error> {
        let options = &ModelOptions::default();
        let checkpoint = Checkpoint::open(model, options, Use::Embed)?;
        let both_fit = 2 * checkpoint.architecture()?.width <= room;
        let task = if both_fit { Task::TwoLayers } else { Task::Embed(Pooling::Mean) };
        let mut model = Model::load(&checkpoint, task, options)?;
        let width = model.probe()?.per_token.len();
        model.keeps_tokens = true;
        model.name = checkpoint.pinned_name();
        Ok(Self { model, width })
    }
}

impl TokenEncoder for InlineEncoder {
    fn name(&self) -> &str {
        &self.model.name
    }

    fn fingerprint(&self) -> &str {
        &self.model.fingerprint
    }

    fn width(&self) -> usize {
        self.width
    }

    fn encode(&self, texts: &[&str]) -> Result<Vec<TokenVectors>, ModelError> {
        let tokens = texts.iter().map(|text| self.model.tokenizer.encode(text));
        let tokens: Vec<_> = tokens.collect::<Result<_, _>>()?;
        let outputs = self.model.run(&Vec::from_iter(&tokens))?;
        Ok(outputs.into_iter().map(|output| (output.per_token, output.spans)).collect())
    }
}
