//! One request's way through the cascade: the cheap tiers, then the teacher for what is left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use emb_gam_cascade::buckets::bucket_of;
use emb_gam_cascade::hold::{Given, Observed};
use emb_gam_cascade::teacher::{Call, Failure, Priority, Replies, Reply};
use emb_gam_cascade::{Bar, Route, Scores, Sifter, Verdict};
use emb_gam_proto::v1::{ClassifyResponse, Prediction};
use emb_gam_serving::TraceContext;
use emb_gam_site::config::OnFailure;

use super::sampling::{Picked, picks};
use super::{Classifier, Snapshot};
use crate::limits::LimitChecks;
use crate::metrics::on_the_wire;
use crate::refusal::Refusal;

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) texts: Vec<String>,
    pub(crate) min_threshold: f32,
    pub(crate) explain: bool,
    pub(crate) scores: Scores,
    pub(crate) caller: Caller,
}

#[derive(Clone, Default)]
pub(crate) struct Caller {
    /// When to stop waiting for the fallback, so that a reply still arrives in time.
    pub(crate) give_up_at: Option<Instant>,
    pub(crate) trace: TraceContext,
}

impl Caller {
    /// Its own, or the configured timeout from now if that is sooner.
    pub(super) fn deadline(&self, snapshot: &Snapshot) -> Option<Instant> {
        let timeout = snapshot.settings.fallback_timeout.map(|timeout| Instant::now() + timeout);
        timeout.into_iter().chain(self.give_up_at).min()
    }

    /// What a remote teacher is sent along.
    pub(crate) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        self.trace.write(&mut headers);
        headers
    }
}

/// A batch between the cheap tiers and the teacher. `unsure` are ascending indices of its texts.
pub(crate) struct Sifted {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) bar: Bar,
    pub(crate) verdicts: Vec<Verdict>,
    pub(crate) unsure: Vec<usize>,
    sampled: Picked,
}

impl Sifted {
    pub(crate) fn deadline(&self, caller: &Caller) -> Option<Instant> {
        caller.deadline(&self.snapshot)
    }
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
        let mut sifted = self.sift(batch).await?;
        let replies = self.forward(batch, &sifted).await.unwrap_or_else(|all| vec![Err(all)]);
        let failure = replies.iter().find_map(|reply| reply.as_ref().err().copied());
        if let Some(failure) = failure.filter(|&failure| !self.may_degrade(&sifted, failure)) {
            return Err(failure.into());
        }
        self.settle(batch, &mut sifted, replies);
        let Sifted { snapshot, bar, verdicts, .. } = sifted;
        let mut predictions: Vec<_> =
            verdicts.iter().map(|one| self.prediction(&snapshot, one)).collect();
        if batch.explain {
            self.explain(&snapshot, batch, &verdicts, &mut predictions).await;
        }

        let with_scores = batch.scores != Scores::None;
        Ok(ClassifyResponse {
            predictions,
            version: snapshot.version.clone(),
            threshold: snapshot.cascade.needed(0, None, bar) as f32,
            labels: if with_scores { snapshot.labels.clone() } else { Vec::new() },
        })
    }

    /// The cheap tiers' part.
    pub(crate) async fn sift(&self, batch: &Batch) -> Result<Sifted, Refusal> {
        let mut sifted = self.sift_unsampled(batch).await?;
        let Sifted { snapshot, verdicts, sampled, .. } = &mut sifted;
        let share = snapshot.sample_share();
        *sampled = Picked { positions: picks(verdicts.len(), share).collect(), share };
        // A text that no tier sees may not count toward a certificate.
        let kept = sampled.positions.iter().filter(|&&at| !verdicts[at].route.is_looked_up());
        snapshot
            .recorder
            .iter()
            .for_each(|files| files.sample(kept.clone().map(|&at| &*batch.texts[at])));
        Ok(sifted)
    }

    pub(super) async fn sift_unsampled(&self, batch: &Batch) -> Result<Sifted, Refusal> {
        self.check(batch)?;
        let snapshot = self.snapshot();
        let bar = snapshot.bar().raised_to(batch.min_threshold.into());
        let mut verdicts = self.ask_tiers(&snapshot, bar, batch, look_up(&snapshot, batch)).await;
        if snapshot.settings.shadow {
            let guessed = verdicts.iter_mut().filter(|verdict| !verdict.route.is_looked_up());
            guessed.for_each(|verdict| verdict.route = Route::Awaiting);
        }
        let unsure =
            (0..verdicts.len()).filter(|&at| verdicts[at].route == Route::Awaiting).collect();
        let sampled = Picked { positions: Vec::new(), share: 0.0 };
        Ok(Sifted { snapshot, bar, verdicts, unsure, sampled })
    }

    /// About the texts that were not `recalled`.
    async fn ask_tiers(
        &self,
        snapshot: &Arc<Snapshot>,
        bar: Bar,
        batch: &Batch,
        recalled: Vec<(usize, Verdict)>,
    ) -> Vec<Verdict> {
        let (mut verdicts, scores) = (Vec::with_capacity(batch.texts.len()), batch.scores);
        let sift = move |sifter: &mut Sifter<'_>, texts: &[String]| {
            let started = Instant::now();
            (sifter.sift(texts, bar, scores), sifter.check(), started.elapsed())
        };
        let take = |(some, checked, time): (Vec<Verdict>, anyhow::Result<()>, Duration)| {
            self.ledger().cheap_seconds += time.as_secs_f64();
            verdicts.extend(some);
            checked.unwrap_or_else(|error| self.requests.tier_failed(&error));
        };
        if recalled.is_empty() {
            snapshot.in_turns(&batch.texts, sift, take).await;
            return verdicts;
        }
        let is_new =
            |(at, _): &(usize, _)| recalled.binary_search_by_key(at, |(at, _)| *at).is_err();
        let rest: Vec<String> =
            batch.texts.iter().enumerate().filter(is_new).map(|(_, text)| text.clone()).collect();
        snapshot.in_turns(&rest, sift, take).await;
        let (mut recalled, mut rest) = (recalled.into_iter().peekable(), verdicts.into_iter());
        let verdict = |at| match recalled.next_if(|(position, _)| *position == at) {
            Some((_, verdict)) => Some(verdict),
            None => rest.next(),
        };
        (0..batch.texts.len()).filter_map(verdict).collect()
    }

    /// Takes the teacher's replies for the unsure texts, as far as it has any, and counts the batch.
    pub(crate) fn settle(&self, batch: &Batch, sifted: &mut Sifted, replies: Replies) {
        let Sifted { snapshot, verdicts, unsure, sampled, .. } = sifted;
        let mut replies = replies.into_iter();
        let heard = unsure.iter().map(|&at| (at, replies.next().and_then(Result::ok)));
        let heard: Vec<(usize, Option<Reply>)> = heard.collect();
        let answered = heard.iter().filter_map(|(at, reply)| {
            Some((&*batch.texts[*at], reply.as_ref()?, sampled.has(*at)))
        });
        snapshot.capture(answered);
        for (at, reply) in heard {
            verdicts[at].settle(reply, batch.scores);
        }
        self.record(snapshot, verdicts);
        keep_for_review(snapshot, &batch.texts, verdicts, sampled);
        self.audits.offer(snapshot, &batch.texts, verdicts, sampled);
    }

    /// Counts the failure. With no tiers, there is no guess to give.
    pub(crate) fn may_degrade(&self, sifted: &Sifted, failure: Failure) -> bool {
        self.count_failure(failure);
        sifted.snapshot.settings.on_failure == OnFailure::Degrade
            && sifted.snapshot.dictionary.is_some()
    }

    pub(crate) fn count_failure(&self, failure: Failure) {
        self.requests.fallback_failed(failure);
        self.ledger().add_failure(failure);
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

    pub(super) async fn forward(&self, batch: &Batch, sifted: &Sifted) -> Result<Replies, Failure> {
        if sifted.unsure.is_empty() {
            return Ok(Vec::new());
        }
        let _place =
            self.fallback.admit(batch.texts.len(), batch.texts.iter().map(String::len).sum())?;
        let texts: Vec<&str> =
            sifted.unsure.iter().map(|&index| batch.texts[index].as_str()).collect();
        let (headers, deadline) = (&batch.caller.headers(), sifted.deadline(&batch.caller));
        let call = Call { texts: &texts, priority: Priority::Request, deadline, headers };
        let calling = self.calling(texts.len());
        let replies =
            self.fallback.in_time(deadline, self.fallback.teacher()?.classify(call)).await?;
        calling.answered(replies.iter().flatten().count());
        Ok(replies)
    }

    fn prediction(&self, snapshot: &Snapshot, verdict: &Verdict) -> Prediction {
        let route = on_the_wire(verdict.route);
        let scores =
            (0..verdict.scores.len()).map(|class| verdict.scores[snapshot.class_at(class)]);
        let multi_label = !verdict.head.is_single();
        let has_label = verdict.route != Route::Unanswered;
        let listed = if multi_label && has_label { self.labels.len() } else { 0 };
        let classes = (0..listed).map(|class| snapshot.class_at(class));
        let applying = classes.filter(|&class| verdict.head.has(verdict.answer, class));
        Prediction {
            label: if has_label { self.labels[verdict.class].clone() } else { String::new() },
            confidence: verdict.confidence,
            route: route.into(),
            probabilities: scores.collect(),
            truncated: verdict.truncated,
            receipt: self.receipts.write(
                route,
                bucket_of(verdict.guesses().first().map_or(0.0, |first| first.sureness)),
                verdict.answer,
            ),
            labels: applying.map(|class| self.labels[class].clone()).collect(),
            multi_label,
            ..Prediction::default()
        }
    }

    pub(super) fn record(&self, snapshot: &Snapshot, verdicts: &[Verdict]) {
        let degraded = self.tally().add_batch(verdicts, snapshot.settings.shadow);
        let covered = verdicts
            .iter()
            .filter(|it| matches!(it.route, Route::Tier(_)) || it.route.is_looked_up());
        self.ledger().growth.add(verdicts.len() as u64, covered.count() as u64);
        snapshot.standing().add_batch(&snapshot.cascade, verdicts);
        let Some(hold) = &snapshot.hold else { return };
        let seen = verdicts.iter().filter(|verdict| !verdict.route.is_looked_up());
        let observed = seen.map(|verdict| match verdict.route {
            Route::Tier(_) => Observed { guess: verdict.last_guess(), given: Given::Cheaply },
            route => Observed {
                guess: hold.guess(&snapshot.cascade, verdict.guesses()),
                given: match route {
                    Route::Teacher => Given::ByTeacher(Some(verdict.answer)),
                    Route::Unanswered => Given::ByTeacher(None),
                    _ => Given::Otherwise,
                },
            },
        });
        self.tell(hold.add_batch(observed, degraded));
    }
}

/// The texts that a person has labelled or that are remembered, by their ascending positions.
fn look_up(snapshot: &Snapshot, batch: &Batch) -> Vec<(usize, Verdict)> {
    let (Batch { texts, scores, .. }, cascade) = (batch, &snapshot.cascade);
    let corrected = snapshot.corrections.iter().flat_map(|it| it.logits_for(texts));
    let corrected =
        corrected.map(|(at, logits)| (at, Verdict::corrected(cascade, logits, *scores)));
    let wants_teacher = snapshot.settings.shadow || batch.min_threshold == 1.0;
    let recalled =
        snapshot.memory.iter().filter(|_| !wants_teacher).flat_map(|it| it.recall(texts));
    let recalled = recalled.map(|(at, answer)| (at, Verdict::remembered(cascade, answer, *scores)));
    // Of two for one text, the first stays.
    let mut found = Vec::from_iter(corrected.chain(recalled));
    found.sort_by_key(|(at, _)| *at);
    found.dedup_by_key(|(at, _)| *at);
    found
}

/// Keeps the texts that people should look at, and those that a learner without a teacher needs.
fn keep_for_review(snapshot: &Snapshot, texts: &[String], verdicts: &[Verdict], sampled: &Picked) {
    let Some(files) = &snapshot.recorder else { return };
    let all = texts.iter().map(String::as_str).zip(verdicts);
    let open =
        all.clone().filter(|(_, it)| matches!(it.route, Route::Abstained | Route::Unanswered));
    files.doubt(open.map(|(text, verdict)| (text, verdict, None)));
    if snapshot.cascade.abstains() {
        files.answered(all.enumerate().filter(|(at, _)| !sampled.has(*at)).map(|(_, both)| both));
    }
}
