//! A teacher behind HTTP, whichever protocol it speaks: its calls, and its health.
//!
//! A status does not say whether a text or the server is at fault: a 400 may be a content filter or
//! an empty account. So after a failed call the server is asked about a harmless text. If it takes
//! that, the failed text is to blame, and is refused alone. If not, the server is unhealthy.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use emb_gam_cascade::teacher::{
    Answer, Bill, Call, Expected, Facts, Failure, HARMLESS_TEXT, Priority, Replies, Reply, Status,
    Teacher,
};
use emb_gam_core::calls::without_repeats;
use emb_gam_core::labels::ClassOrder;
use emb_gam_core::model::TextSaliency;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::HeaderMap;

use super::client::Client;
use super::fault::Fault;
use super::protocol::{Protocol, Served};
use super::undelivered::Undelivered;
use crate::watch::{News, keep_looking};

/// Between probes: while it cannot be reached, while it fails, and to notice another model.
const PROBE_AFTER: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(2), Duration::from_secs(5)];
const SAY_BUSY_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Web {
    protocol: Arc<dyn Protocol>,
    client: Arc<Client>,
    served: ArcSwapOption<Served>,
    expected: ArcSwapOption<Expected>,
    health: Mutex<Health>,
    news: News,
    /// Calls that fail together share one look at the server.
    looking: tokio::sync::Mutex<()>,
    /// The most texts in a call, since it refused more. It grows again with each probe.
    most_texts: AtomicUsize,
    undelivered: Undelivered,
}

#[derive(Default)]
struct Health {
    /// It is the server's, not a text's, and quotes no text.
    fault: Option<Fault>,
    /// When the call that showed that began.
    failed: Option<Instant>,
    /// A busy server works. Its words differ each time, so they are logged only now and then.
    said_busy: Option<Instant>,
    /// When the latest call that it has answered began.
    worked: Option<Instant>,
}

impl Web {
    pub(super) fn start(
        protocol: Arc<dyn Protocol>,
        client: Arc<Client>,
        expected: Option<Expected>,
    ) -> Arc<Self> {
        let web = Arc::new(Self {
            protocol,
            client,
            served: ArcSwapOption::empty(),
            expected: expected.map(Arc::new).into(),
            health: Mutex::default(),
            news: News::default(),
            looking: Default::default(),
            most_texts: (u32::MAX as usize).into(),
            undelivered: Undelivered::default(),
        });
        keep_looking("the probing of the teacher", &web, |web| async move { web.probe().await });
        web
    }

    async fn probe(&self) -> Duration {
        let (known, began) = (self.served.load_full(), Instant::now());
        match self.protocol.describe(&self.client, known.as_deref()).await.map(Arc::new) {
            Err(fault) => self.note_fault(&fault, began),
            Ok(served) => {
                self.served.store(Some(served.clone()));
                let is_in_doubt = self.client.is_in_doubt.swap(false, Relaxed);
                if known.is_none() {
                    self.note_success(began);
                } else if is_in_doubt || self.health().fault.is_some() {
                    // A server may describe itself, and still answer nothing.
                    let _ = self.try_out(&served).await;
                }
            }
        }
        self.most_texts.fetch_add(1, Relaxed);
        match &self.health().fault {
            Some(Fault::Down(_)) => PROBE_AFTER[0],
            Some(_) => PROBE_AFTER[1],
            None => PROBE_AFTER[2],
        }
    }

    /// One call, and its retries.
    async fn ask(
        &self,
        served: &Served,
        texts: &[&str],
        headers: &HeaderMap,
    ) -> Result<Vec<Reply>, Fault> {
        let began = Instant::now();
        let replies = match self.protocol.classify(&self.client, served, texts, headers).await {
            Err(Fault::Filtered) if texts.len() == 1 => return Ok(vec![Reply::Refused]),
            replies => replies?,
        };
        if replies.len() != texts.len() {
            return Err(Fault::WrongProtocol("its answers do not fit the texts".into()));
        }
        self.note_success(began);
        Ok(replies)
    }

    /// Fails only if the server is at fault.
    async fn replies(
        &self,
        served: &Served,
        texts: &[&str],
        headers: &HeaderMap,
    ) -> Result<Vec<Reply>, Fault> {
        let began = Instant::now();
        let fault = match self.ask(served, texts, headers).await {
            Err(fault) => fault,
            replies => return replies,
        };
        if let Fault::Down(said) | Fault::Busy(said) = &fault {
            let is_quoted = |text: &&str| said.contains(&text[..text.floor_char_boundary(16)]);
            match fault {
                Fault::Busy(_) if texts.iter().any(is_quoted) => {}
                _ => self.note_fault(&fault, began),
            }
            return Err(fault);
        }
        self.check_since(served, Instant::now()).await?;
        if texts.len() > 1 {
            let (first, second) = texts.split_at(texts.len().div_ceil(2));
            let mut replies = Box::pin(self.replies(served, first, headers)).await?;
            replies.extend(Box::pin(self.replies(served, second, headers)).await?);
            if !replies.contains(&Reply::Refused) {
                self.most_texts.fetch_min(first.len(), Relaxed);
            }
            return Ok(replies);
        }
        // These may have been billed. Any other failure was free, and may have passed since.
        if matches!(fault, Fault::TimedOut | Fault::WrongProtocol(_)) {
            return Ok(vec![Reply::Refused]);
        }
        match self.ask(served, texts, headers).await {
            Err(fault @ (Fault::Down(_) | Fault::Busy(_))) => Err(fault),
            Err(_) => Ok(vec![Reply::Refused]),
            replies => replies,
        }
    }

    /// Succeeds if the server answers a call that began after `failure`.
    async fn check_since(&self, served: &Served, failure: Instant) -> Result<(), Fault> {
        let _alone = self.looking.lock().await;
        if self.health().worked < Some(failure) {
            let known = self.health().fault.clone();
            let outcome = match known {
                Some(fault) => Err(fault),
                None => self.try_out(served).await,
            };
            // Another call may have ended well meanwhile.
            if self.health().worked < Some(failure) {
                return outcome;
            }
        }
        Ok(())
    }

    async fn try_out(&self, served: &Served) -> Result<(), Fault> {
        let began = Instant::now();
        let outcome = self.ask(served, &[HARMLESS_TEXT], &HeaderMap::new()).await;
        outcome.map(drop).inspect_err(|fault| self.note_fault(fault, began))
    }

    /// `began` is when the call did: a slow call's outcome must not replace a later one's.
    fn note_success(&self, began: Instant) {
        let mut health = self.health();
        if Some(began) < health.failed {
            return;
        }
        if health.fault.take().is_some() || health.worked.is_none() {
            self.news.tell(&format!("the teacher at {} answers", self.client.url), true);
        }
        health.worked = health.worked.max(Some(began));
    }

    fn note_fault(&self, fault: &Fault, began: Instant) {
        let mut health = self.health();
        if !matches!(fault, Fault::Busy(_)) {
            if health.worked < Some(began) {
                self.news.tell(&self.message(fault), false);
                (health.fault, health.failed) = (Some(fault.clone()), Some(began));
            }
        } else if health.said_busy.is_none_or(|when| when.elapsed() > SAY_BUSY_EVERY) {
            health.said_busy = Some(Instant::now());
            tracing::warn!("{}", self.message(fault));
        }
    }

    fn message(&self, fault: &Fault) -> String {
        let (url, protocol) = (&self.client.url, self.protocol.name());
        match fault {
            Fault::WrongProtocol(how) => {
                format!("{url} does not speak the {protocol} protocol: {how}")
            }
            other => format!("the teacher at {url} {other}"),
        }
    }

    /// `None` unless it has the expected model.
    fn order(&self, facts: &Facts) -> Option<ClassOrder> {
        match self.expected.load().as_deref() {
            Some(expected) => ClassOrder::between(&facts.labels, &expected.labels)
                .filter(|_| expected.allows(&facts.fingerprint, facts.head)),
            None => ClassOrder::between(&facts.labels, &facts.labels),
        }
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().expect("nothing panics under this lock")
    }

    /// Those of `call`, whose texts all differ, in the order of the server's labels.
    async fn replies_in_time(&self, served: &Served, call: Call<'_>) -> Result<Replies, Failure> {
        let per_call = served.texts_per_call.min(self.most_texts.load(Relaxed));
        let parts: Vec<&[&str]> = call.texts.chunks(per_call).collect();
        let tickets = self.client.admit(&parts, call.priority, call.deadline)?;
        let (began, has_failed) = (Instant::now(), &AtomicBool::new(false));
        let mut calls = FuturesUnordered::new();
        for (at, (texts, ticket)) in parts.iter().zip(tickets).enumerate() {
            calls.push(async move {
                let _turn = ticket.turn().await;
                if has_failed.load(Relaxed) {
                    return None;
                }
                let replies = self.replies(served, texts, call.headers).await;
                has_failed.fetch_or(replies.is_err(), Relaxed);
                Some((at, replies))
            });
        }
        let (mut heard, mut failure) = (vec![Vec::new(); parts.len()], None);
        // What has been paid for is kept, whether time runs out or a call fails.
        let collect = async {
            while let Some(ended) = calls.next().await {
                match ended {
                    Some((at, Ok(replies))) => heard[at] = replies,
                    Some((_, Err(fault))) => drop(failure.get_or_insert(Failure::from(fault))),
                    None => {}
                }
            }
        };
        match call.deadline {
            Some(deadline) => drop(tokio::time::timeout_at(deadline.into(), collect).await),
            None => collect.await,
        }
        if !calls.is_empty() && self.health().worked < Some(began) {
            self.client.is_in_doubt.store(true, Relaxed);
        }
        let failure = failure.unwrap_or(Failure::TimedOut);
        let reply = |at: usize| heard[at / per_call].get(at % per_call).cloned().ok_or(failure);
        Ok((0..call.texts.len()).map(reply).collect())
    }
}

#[async_trait::async_trait]
impl Teacher for Web {
    fn status(&self) -> Status {
        let fault = self.health().fault.clone();
        match (fault, self.served.load().as_deref()) {
            (Some(fault), _) if fault.is_lasting() => Status::Misconfigured(self.message(&fault)),
            (None, Some(served)) if self.order(&served.facts).is_some() => {
                Status::Ready(vec![served.facts.clone()])
            }
            (None, Some(served)) => Status::Unfit(served.facts.clone()),
            _ => Status::Waiting,
        }
    }

    fn trouble(&self) -> Option<String> {
        self.health().fault.as_ref().map(|fault| self.message(fault))
    }

    fn billed(&self) -> Option<Bill> {
        self.protocol.billed()
    }

    fn seen(&self) -> Vec<Facts> {
        self.served.load().iter().map(|served| served.facts.clone()).collect()
    }

    fn expect(&self, expected: Expected) {
        self.expected.store(Some(Arc::new(expected)));
    }

    async fn classify(&self, call: Call<'_>) -> Result<Replies, Failure> {
        let served = &self.served.load_full().ok_or(Failure::Unavailable)?;
        let order = self.order(&served.facts).ok_or(Failure::Unavailable)?;
        let (distinct, positions) = without_repeats(call.texts.iter().copied());
        let is_paid_for = served.facts.metered.is_some() && call.priority == Priority::Request;
        let kept = |text: &&str| is_paid_for.then(|| self.undelivered.take(text)).flatten();
        let kept: Vec<_> = distinct.iter().map(kept).collect();
        let new = distinct.iter().zip(&kept).filter(|(_, kept)| kept.is_none());
        let new: Vec<&str> = new.map(|(text, _)| *text).collect();

        let heard = self.replies_in_time(served, Call { texts: &new, ..call }).await;
        let mut heard = heard.unwrap_or_else(|failure| vec![Err(failure); new.len()]).into_iter();
        let replies: Replies =
            kept.into_iter().filter_map(|kept| kept.map(Ok).or_else(|| heard.next())).collect();
        if is_paid_for && replies.iter().any(Result::is_err) {
            let all = distinct.iter().zip(&replies);
            self.undelivered.keep(all.filter_map(|(text, one)| Some((*text, one.as_ref().ok()?))));
        }
        let reordered = |at: usize| match replies[at].clone()? {
            Reply::Answer(answer) => {
                let logits = order.apply(&answer.logits).ok_or(Failure::Failed)?;
                Ok(Reply::of(Answer { logits, ..answer }))
            }
            other => Ok(other),
        };
        Ok(positions.into_iter().map(reordered).collect())
    }

    async fn explain(&self, _: Call<'_>) -> Result<Vec<TextSaliency>, Failure> {
        Err(Failure::Failed)
    }

    fn replica_counts(&self) -> Vec<(&'static str, usize)> {
        let state = match self.status() {
            Status::Ready(_) => "healthy",
            Status::Waiting => "down",
            Status::Unfit(_) => "wrong_model",
            Status::Misconfigured(_) => "wrong_protocol",
        };
        ["healthy", "down", "wrong_model", "wrong_protocol"]
            .map(|name| (name, usize::from(name == state)))
            .into()
    }
}
