//! A classifier in service, with an explainer that is loaded only if someone asks for one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use emb_gam_core::model::{Classifier, Saliency, TextSaliency};
use metrics::{describe_counter, describe_gauge, describe_histogram};
use tokio::sync::{Mutex, Semaphore};

use crate::{
    Answer, ClassifyError, Error, Gradient, ModelOptions, Precision, Priority, QueueLimits,
    TextClassifier, TextExplainer,
};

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
        let mut limits = QueueLimits::default();
        limits.max_queued_texts = max_queued_texts.unwrap_or(limits.max_queued_texts);
        let classifier = TextClassifier::load_with(model, options, limits)?;
        let cores = options.workers();
        let explainer = LazyExplainer {
            model: model.to_owned(),
            options: options.clone(),
            serving: classifier.fingerprint().to_owned(),
            loaded: None,
            failed_at: None,
        };
        let explain_calls = Semaphore::new(MAX_EXPLAIN_CALLS);
        Ok(Self { classifier, explainer: Arc::new(explainer.into()), explain_calls, cores })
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

    /// Logs why the model failed, since callers are told only that it did.
    pub async fn classify(
        &self,
        texts: Vec<String>,
        priority: Priority,
        deadline: Option<Instant>,
    ) -> Result<Vec<Option<Answer>>, ClassifyError> {
        self.classifier.classify(texts, priority, deadline).await.inspect_err(|error| {
            if let ClassifyError::Failed(why) = error {
                tracing::error!("{why}");
            }
        })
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
        let options = ModelOptions { precision: Precision::Fp32, ..self.options.clone() };
        let explainer = TextExplainer::load(&self.model, Gradient::Relevance, &options)?;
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
