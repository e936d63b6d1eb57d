//! The finetuned classifier, for commands that block and for servers that do not.

use emb_gam_core::calls::{Answer, Priority, without_repeats};
use emb_gam_core::head;
use emb_gam_core::model::{Classifier, ModelError};

use crate::checkpoint::{Checkpoint, Head, HeadKind, Use};
use crate::error::{ClassifyError, Error};
use crate::graph::Task;
use crate::inference::Model;
use crate::options::ModelOptions;
use crate::queue::{Queue, QueueLimits};

pub struct TextClassifier {
    queue: Queue,
    head: Head,
}

impl TextClassifier {
    /// Blocks until the model has answered a first text.
    pub fn load(model: &str, options: &ModelOptions) -> Result<Self, Error> {
        Self::load_with(model, options, QueueLimits::default())
    }

    pub fn load_with(
        model: &str,
        options: &ModelOptions,
        limits: QueueLimits,
    ) -> Result<Self, Error> {
        let checkpoint = Checkpoint::open(model, options, Use::Classify)?;
        let model = Model::load(&checkpoint, Task::Classify, options)?;
        model.probe_classifier(&checkpoint)?;
        Ok(Self { head: checkpoint.head()?, queue: Queue::start(model, options, limits) })
    }

    /// Whether each logit has a sigmoid of its own, in place of one softmax over them all.
    pub fn multi_label(&self) -> bool {
        self.head.kind == HeadKind::MultiLabel
    }

    /// Refuses at once when the queue is too long. A text that is not finished by the deadline has
    /// no answer. Dropping the future drops the work.
    pub async fn classify(
        &self,
        texts: Vec<String>,
        priority: Priority,
        deadline: Option<std::time::Instant>,
    ) -> Result<Vec<Option<Answer>>, ClassifyError> {
        let (distinct, places) = without_repeats(texts.iter().map(String::as_str));
        let distinct = distinct.into_iter().map(str::to_owned).collect();
        drop(texts);
        let outputs = self.queue.run(distinct, priority, deadline).await?;
        let answer = |place: usize| {
            let output = outputs[place].as_ref()?;
            Some(Answer { logits: output.per_text.clone(), truncated: output.truncated })
        };
        Ok(places.into_iter().map(answer).collect())
    }

    /// As [`Classifier::logits`], and says which texts were truncated.
    pub fn classify_blocking(&self, texts: &[&str]) -> Result<Vec<Answer>, ModelError> {
        let (distinct, places) = without_repeats(texts.iter().copied());
        let outputs = self.queue.run_blocking(&distinct)?;
        let answer = |place: usize| Answer {
            logits: outputs[place].per_text.clone(),
            truncated: outputs[place].truncated,
        };
        Ok(places.into_iter().map(answer).collect())
    }

    pub fn queued_texts(&self) -> usize {
        self.queue.waiting()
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
        &self.head.labels
    }

    fn head(&self) -> head::Head {
        head::Head::of(self.multi_label())
    }

    fn logits(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, ModelError> {
        Ok(self.classify_blocking(texts)?.into_iter().map(|answer| answer.logits).collect())
    }
}
