//! A classifier in service, with an explainer that is loaded only if someone asks for one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use emb_gam_core::calls::{Answer, Priority, without_repeats};
use emb_gam_core::model::{Gradient, TextSaliency};
use metrics::{describe_counter, describe_gauge, describe_histogram};
use tokio::sync::{Mutex, Semaphore};

use crate::{ClassifyError, Error, ModelOptions, TextClassifier, TextExplainer};

pub(super) const USUAL_QUEUED_TEXTS: usize = 4096;

/// Of 512 tokens each, these still fit in a 4 MiB response.
pub const MAX_EXPLAINED_TEXTS: usize = 128;

/// Calls that may run or wait for the explainer, which takes cores from classification.
const MAX_EXPLAIN_CALLS: usize = 16;

/// Callers take turns, and one that has left costs no more than this.
const TEXTS_PER_TURN: usize = 8;

/// An explainer that failed to load is tried again after this long.
const LOAD_AGAIN: Duration = Duration::from_secs(10);

pub struct Model {
    classifier: TextClassifier,
    explainer: Arc<Mutex<LazyExplainer>>,
    explain_calls: Semaphore,
    max_queued_texts: usize,
    cores: usize,
}

struct LazyExplainer {
    model: String,
    options: ModelOptions,
    /// The classifier's fingerprint.
    serving: String,
    loaded: Option<TextExplainer>,
    failed_at: Option<Instant>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error("too many explanations are under way")]
    Overloaded,
    #[error("this model cannot be explained: the server's log says why")]
    Unsupported,
    #[error("the explanation failed: the server's log says why")]
    Failed,
}

impl Model {
    /// Blocks until the model is warm.
    pub fn load(
        model: &str,
        options: &ModelOptions,
        max_queued_texts: Option<usize>,
    ) -> Result<Self, Error> {
        describe_metrics();
        let classifier = TextClassifier::load(model, options)?;
        let explainer = LazyExplainer {
            model: model.to_owned(),
            options: options.clone(),
            serving: classifier.fingerprint().to_owned(),
            loaded: None,
            failed_at: None,
        };
        Ok(Self {
            classifier,
            explainer: Arc::new(explainer.into()),
            explain_calls: Semaphore::new(MAX_EXPLAIN_CALLS),
            max_queued_texts: max_queued_texts.unwrap_or(USUAL_QUEUED_TEXTS),
            cores: options.workers(),
        })
    }

    pub fn cores(&self) -> usize {
        self.cores
    }

    pub fn classifier(&self) -> &TextClassifier {
        &self.classifier
    }

    pub fn labels(&self) -> &[String] {
        self.classifier.labels()
    }

    /// Refuses at once when the queue is too long. A text that is not finished by the deadline has
    /// no answer. Dropping the future drops the work.
    pub async fn classify(
        &self,
        texts: Vec<String>,
        priority: Priority,
        deadline: Option<Instant>,
    ) -> Result<Vec<Option<Answer>>, ClassifyError> {
        let (distinct, places) = without_repeats(texts.iter().map(String::as_str));
        let distinct = distinct.into_iter().map(str::to_owned).collect();
        drop(texts);
        let run = self.classifier.queue.run(distinct, priority, deadline, self.max_queued_texts);
        let outputs = run.await.inspect_err(|error| {
            // Callers are told only that it failed.
            if let ClassifyError::Failed(why) = error {
                tracing::error!("{why}");
            }
        })?;
        let answer = |place: usize| {
            let output = outputs[place].as_ref()?;
            Some(Answer { logits: output.per_text.clone(), truncated: output.truncated })
        };
        Ok(places.into_iter().map(answer).collect())
    }

    pub async fn explain(&self, texts: Vec<String>) -> Result<Vec<TextSaliency>, ExplainError> {
        let _place = self.explain_calls.try_acquire().or(Err(ExplainError::Overloaded))?;
        let mut found = Vec::with_capacity(texts.len());
        for texts in texts.chunks(TEXTS_PER_TURN).map(<[_]>::to_vec) {
            let mut explainer = self.explainer.clone().lock_owned().await;
            let turn = tokio::task::spawn_blocking(move || explainer.explain(&texts));
            found.extend(turn.await.or(Err(ExplainError::Failed))??);
        }
        Ok(found)
    }
}

impl LazyExplainer {
    fn load(&self) -> anyhow::Result<TextExplainer> {
        let explainer = TextExplainer::load(&self.model, Gradient::Relevance, &self.options)?;
        anyhow::ensure!(
            crate::model_fingerprint(&self.model, &self.options)? == self.serving,
            "the files of {} have changed since it was loaded; restart to serve the new ones",
            self.model
        );
        Ok(explainer)
    }

    fn explain(&mut self, texts: &[String]) -> Result<Vec<TextSaliency>, ExplainError> {
        if self.loaded.is_none() && self.failed_at.is_none_or(|then| then.elapsed() > LOAD_AGAIN) {
            match self.load() {
                Ok(explainer) => self.loaded = Some(explainer),
                Err(error) if self.failed_at.replace(Instant::now()).is_none() => {
                    tracing::warn!("answers will lack word importances: {error}");
                }
                Err(_) => {}
            }
        }
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        self.loaded.as_ref().ok_or(ExplainError::Unsupported)?.saliency(&texts).map_err(|error| {
            tracing::error!("{error}");
            ExplainError::Failed
        })
    }
}

fn describe_metrics() {
    describe_gauge!("embgam_fallback_queue_texts", "Texts waiting for the model");
    describe_histogram!("embgam_fallback_batch_texts", "Texts in each run of the model");
    describe_histogram!("embgam_fallback_batch_tokens", "Tokens in each run of the model");
    describe_histogram!("embgam_fallback_inference_seconds", "Time of each run, on one core");
    describe_counter!(
        "embgam_fallback_abandoned_texts_total",
        "Texts dropped as their caller left or their time ran out"
    );
    // An autoscaler needs this before the first request.
    metrics::gauge!("embgam_fallback_queue_texts").increment(0);
}
