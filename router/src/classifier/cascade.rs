//! The cascade: the dictionary scores every text, and the fallback answers the unsure ones.

use std::time::Duration;

use bert_fallback::{Answer, Priority};
use emb_gam_core::model::{softmax, top_class};
use emb_gam_proto::v1::{ClassifyResponse, Prediction, Route};
use emb_gam_serving::TraceContext;
use tokio::time::Instant;

use super::{Classifier, Tuning};
use crate::config::OnFailure;
use crate::fallback::{Call, Failure};
use crate::metrics::Guess;
use crate::metrics::buckets::bucket_of;
use crate::refusal::Refusal;

/// Scoring gives other requests a turn after this many bytes: about a third of a millisecond.
const BYTES_PER_TURN: usize = 64 << 10;

/// The most of a caller's time that is kept back for the reply to reach it.
const REPLY_TIME: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) texts: Vec<String>,
    pub(crate) min_threshold: f32,
    pub(crate) explain: bool,
    pub(crate) scores: Scores,
    pub(crate) caller: Caller,
}

/// What to put in each prediction's `probabilities`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Scores {
    #[default]
    None,
    Probabilities,
    /// The dictionary's are the logarithms of its probabilities.
    Logits,
}

#[derive(Clone, Default)]
pub(crate) struct Caller {
    /// When to stop waiting for the fallback, so that a reply still arrives in time.
    pub(crate) give_up_at: Option<Instant>,
    pub(crate) trace: TraceContext,
}

impl Caller {
    pub(crate) fn new(timeout: Option<Duration>, trace: TraceContext) -> Self {
        let patience = timeout.map(|timeout| timeout - (timeout / 10).min(REPLY_TIME));
        Self { give_up_at: patience.and_then(|wait| Instant::now().checked_add(wait)), trace }
    }
}

/// A batch on its way through the cascade. The first two lists follow the texts.
pub(super) struct Draft {
    pub(super) predictions: Vec<Prediction>,
    pub(super) guesses: Vec<Guess>,
    /// Indices of the texts at or below their threshold.
    pub(super) unsure: Vec<usize>,
}

impl Classifier {
    pub(crate) async fn classify(&self, batch: Batch) -> Result<ClassifyResponse, Refusal> {
        let timer = self.requests.start();
        let result = self.cascade(&batch).await;
        timer.finish(&result);
        tracing::debug!(
            classifier = self.name,
            texts = batch.texts.len(),
            trace_id = batch.caller.trace.trace_id(),
            refusal = result.as_ref().err().map(tracing::field::display),
            "request"
        );
        result
    }

    async fn cascade(&self, batch: &Batch) -> Result<ClassifyResponse, Refusal> {
        self.check(batch)?;
        let tuning = self.tuning();
        let threshold = tuning.threshold();
        let mut draft = score(&tuning, threshold, batch).await;
        let sampled = tuning.capture.as_ref().map(|files| files.sample(&batch.texts));

        if !draft.unsure.is_empty() {
            match self.forward(&tuning, batch, &draft.unsure).await {
                Ok(answers) => self.overrule(&tuning, batch.scores, &mut draft, answers),
                Err(failure) => {
                    self.requests.fallback_failed(failure);
                    if tuning.settings.on_failure == OnFailure::Refuse {
                        return Err(failure.into());
                    }
                }
            }
        }
        if batch.explain {
            self.explain(&tuning, batch, &mut draft.predictions).await;
        }
        for (prediction, guess) in draft.predictions.iter_mut().zip(&draft.guesses) {
            prediction.receipt = self.receipts.write(prediction.route, guess);
        }
        self.record(&tuning, &batch.texts, &draft, &sampled.unwrap_or_default());

        let with_scores = batch.scores != Scores::None;
        Ok(ClassifyResponse {
            predictions: draft.predictions,
            version: tuning.version.clone(),
            threshold: threshold.max(batch.min_threshold),
            labels: if with_scores { tuning.dictionary.labels().to_vec() } else { Vec::new() },
        })
    }

    fn check(&self, batch: &Batch) -> Result<(), Refusal> {
        if !(0.0..=1.0).contains(&batch.min_threshold) {
            let given = batch.min_threshold;
            return Err(Refusal::Invalid(format!(
                "min_threshold is {given}, but must be from 0 to 1"
            )));
        }
        self.limits.check_count(batch.texts.len(), "texts")?;
        self.limits.check_lengths(&batch.texts)
    }

    async fn forward(
        &self,
        tuning: &Tuning,
        batch: &Batch,
        unsure: &[usize],
    ) -> Result<Vec<Answer>, Failure> {
        let _place = self.fallback.admit(&batch.texts)?;
        let texts: Vec<&str> = unsure.iter().map(|&index| batch.texts[index].as_str()).collect();
        let call = Call { texts: &texts, priority: Priority::Request, trace: &batch.caller.trace };
        in_time(tuning, &batch.caller, self.fallback.classify(call)).await
    }

    /// Replaces the dictionary's guesses with the fallback's answers.
    fn overrule(&self, tuning: &Tuning, scores: Scores, draft: &mut Draft, answers: Vec<Answer>) {
        for (&index, Answer { logits, truncated }) in draft.unsure.iter().zip(answers) {
            let mut probabilities = logits.clone();
            softmax(&mut probabilities);
            let answer = top_class(&logits);
            let reordered =
                |by_rank: &[f32]| tuning.ranks.iter().map(|&rank| by_rank[rank]).collect();
            draft.guesses[index].answer = answer;
            draft.predictions[index] = Prediction {
                label: self.labels[answer].clone(),
                confidence: probabilities[answer],
                route: Route::Fallback.into(),
                probabilities: match scores {
                    Scores::None => Vec::new(),
                    Scores::Probabilities => reordered(&probabilities),
                    Scores::Logits => reordered(&logits),
                },
                truncated,
                ..Prediction::default()
            };
        }
    }

    /// `sampled` lists the texts that went to the capture's sample, which `fit` must not see.
    fn record(&self, tuning: &Tuning, texts: &[String], draft: &Draft, sampled: &[usize]) {
        self.tally().add_batch(&draft.guesses, &draft.predictions);
        let forwarded = (draft.unsure.iter().copied())
            .filter(|&index| draft.predictions[index].route() == Route::Fallback);
        if let Some(controller) = &tuning.controller {
            let guesses = forwarded.clone().map(|index| draft.guesses[index]);
            let compared = guesses.map(|guess| (guess.bucket, guess.label == guess.answer));
            controller.add_batch(texts.len() - draft.unsure.len(), draft.unsure.len(), compared);
        }
        if let Some(files) = &tuning.capture {
            let for_fit = forwarded.filter(|index| sampled.binary_search(index).is_err());
            files.label(for_fit.map(|index| (&*texts[index], &*draft.predictions[index].label)));
        }
        self.audits.offer(tuning, texts, draft, sampled);
    }
}

/// Answers every text from the dictionary. An unsure answer is `Degraded` until it is overruled.
async fn score(tuning: &Tuning, threshold: f32, batch: &Batch) -> Draft {
    let labels = tuning.dictionary.labels();
    let mut scorer = tuning.dictionary.scorer();
    let mut draft = Draft {
        predictions: Vec::with_capacity(batch.texts.len()),
        guesses: Vec::with_capacity(batch.texts.len()),
        unsure: Vec::new(),
    };
    let mut turn = Turn::of(BYTES_PER_TURN);
    for (index, text) in batch.texts.iter().enumerate() {
        if turn.ends_before(text) {
            tokio::task::yield_now().await;
        }
        let score = scorer.score(text);
        let needed = tuning.threshold_for(score.class, threshold).max(batch.min_threshold);
        let is_sure = score.confidence > needed;
        if !is_sure {
            draft.unsure.push(index);
        }
        draft.guesses.push(Guess {
            label: tuning.ranks[score.class],
            answer: tuning.ranks[score.class],
            bucket: bucket_of(score.confidence),
            words: score.words as u32,
            unknown_words: score.unknown_words as u32,
        });
        let logit = |probability: &f32| probability.max(f32::MIN_POSITIVE).ln();
        draft.predictions.push(Prediction {
            label: labels[score.class].clone(),
            confidence: score.confidence,
            route: if is_sure { Route::Dictionary } else { Route::Degraded }.into(),
            probabilities: match batch.scores {
                Scores::None => Vec::new(),
                Scores::Probabilities => score.probabilities.to_vec(),
                Scores::Logits => score.probabilities.iter().map(logit).collect(),
            },
            ..Prediction::default()
        });
    }
    draft
}

/// Drops `call`, and the work behind it, at the caller's deadline or the configured timeout.
pub(super) async fn in_time<T>(
    tuning: &Tuning,
    caller: &Caller,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let timeout = tuning.settings.fallback_timeout.map(|timeout| Instant::now() + timeout);
    // Boxed, so that requests which never get here do not carry its state.
    let call = Box::pin(call);
    match timeout.into_iter().chain(caller.give_up_at).min() {
        Some(deadline) => {
            tokio::time::timeout_at(deadline, call).await.or(Err(Failure::TimedOut))?
        }
        None => call.await,
    }
}

/// Measures out the work that one request may do before it yields its thread.
pub(super) struct Turn {
    bytes: usize,
    spent: usize,
}

impl Turn {
    pub(super) fn of(bytes: usize) -> Self {
        Self { bytes, spent: 0 }
    }

    pub(super) fn ends_before(&mut self, text: &str) -> bool {
        self.spent += text.len();
        let is_over = self.spent > self.bytes;
        if is_over {
            self.spent = text.len();
        }
        is_over
    }
}
