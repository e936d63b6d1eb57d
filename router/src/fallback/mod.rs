//! The transformer behind the cascade, which cannot tell whether it is in process or remote.

mod local;
mod pool;
mod replica;

use std::collections::HashMap;
use std::sync::Arc;

use bert_fallback::{Answer, Priority};
use emb_gam_core::model::TextSaliency;
use emb_gam_serving::TraceContext;
use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) use self::local::LocalModel;
pub(crate) use self::pool::Pool;
pub(crate) use self::replica::Connector;
use crate::limits::Limits;

/// What the batches that wait for one classifier's fallback may hold, unless two full ones need more.
const WAITING_BYTES: usize = 64 << 20;

/// Rough costs of keeping a waiting request, and of each of its texts beyond the bytes.
const REQUEST_BYTES: usize = 16 << 10;
const TEXT_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the fallback's queue is full: retry after a pause")]
    Overloaded,
    #[error("no fallback replica is available: the router's log says why")]
    Unavailable,
    #[error("the fallback did not answer in time")]
    TimedOut,
    #[error("the fallback failed: its log says why")]
    Failed,
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) texts: &'a [&'a str],
    pub(crate) priority: Priority,
    pub(crate) trace: &'a TraceContext,
}

pub(crate) enum Backend {
    None,
    Local(Arc<LocalModel>),
    Remote(Arc<Pool>),
}

/// Gives one result per text, with finite logits in the order of the sorted labels.
pub(crate) struct Fallback {
    backend: Backend,
    labels: Vec<String>,
    waiting_bytes: Semaphore,
}

impl Failure {
    pub(crate) const ALL: [Self; 4] =
        [Self::Overloaded, Self::Unavailable, Self::TimedOut, Self::Failed];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Overloaded => "overloaded",
            Self::Unavailable => "unavailable",
            Self::TimedOut => "timed_out",
            Self::Failed => "failed",
        }
    }
}

impl Fallback {
    pub(crate) fn new(backend: Backend, sorted_labels: Vec<String>, limits: Limits) -> Self {
        let full_batch = REQUEST_BYTES + limits.max_message_bytes + limits.max_texts * TEXT_BYTES;
        let waiting_bytes = Semaphore::new(WAITING_BYTES.max(2 * full_batch));
        Self { backend, labels: sorted_labels, waiting_bytes }
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Bounds the router's memory even when a replica takes calls and never refuses them.
    pub(crate) fn admit(&self, batch: &[String]) -> Result<SemaphorePermit<'_>, Failure> {
        let bytes: usize = batch.iter().map(|text| text.len() + TEXT_BYTES).sum();
        let bytes = u32::try_from(REQUEST_BYTES + bytes).unwrap_or(u32::MAX);
        self.waiting_bytes.try_acquire_many(bytes).or(Err(Failure::Overloaded))
    }

    /// A text that a call repeats costs the model only once.
    pub(crate) async fn classify(&self, call: Call<'_>) -> Result<Vec<Answer>, Failure> {
        let (distinct, positions) = without_repeats(call.texts);
        let answers = self.classify_each(Call { texts: &distinct, ..call }).await?;
        Ok(positions.into_iter().map(|position| answers[position].clone()).collect())
    }

    async fn classify_each(&self, call: Call<'_>) -> Result<Vec<Answer>, Failure> {
        let answers = match &self.backend {
            Backend::None => return Err(Failure::Unavailable),
            Backend::Local(model) => model.classify(call, &self.labels).await?,
            Backend::Remote(pool) => pool.classify(call).await?,
        };
        if !answers.iter().flat_map(|answer| &answer.logits).all(|logit| logit.is_finite()) {
            tracing::error!("the fallback gave a logit that is not a finite number");
            return Err(Failure::Failed);
        }
        Ok(answers)
    }

    pub(crate) async fn explain(&self, call: Call<'_>) -> Result<Vec<TextSaliency>, Failure> {
        match &self.backend {
            Backend::None => Err(Failure::Unavailable),
            Backend::Local(model) => model.explain(call, &self.labels).await,
            Backend::Remote(pool) => pool.explain(call).await,
        }
    }

    pub(crate) fn replica_counts(&self) -> Vec<(&'static str, usize)> {
        match &self.backend {
            Backend::None => Vec::new(),
            Backend::Local(_) => vec![("healthy", 1)],
            Backend::Remote(pool) => pool.replica_counts(),
        }
    }
}

/// The distinct texts, and where among them each of `texts` is.
fn without_repeats<'a>(texts: &[&'a str]) -> (Vec<&'a str>, Vec<usize>) {
    let (mut distinct, mut seen) = (Vec::new(), HashMap::with_capacity(texts.len()));
    let position = |&text| {
        *seen.entry(text).or_insert_with(|| {
            distinct.push(text);
            distinct.len() - 1
        })
    };
    let positions = texts.iter().map(position).collect();
    (distinct, positions)
}

/// The model's id or folder and its length in tokens, as far as they are known.
#[derive(Clone, Default)]
pub(crate) struct ModelFacts {
    pub(crate) name: String,
    pub(crate) max_tokens: usize,
}

impl Backend {
    pub(crate) fn facts(&self) -> ModelFacts {
        match self {
            Self::None => ModelFacts::default(),
            Self::Local(model) => model.facts(),
            Self::Remote(pool) => pool.facts(),
        }
    }
}
