//! A teacher for work that nobody waits on: it blocks, and sits out overload and short outages.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::bail;
use emb_gam_core::calls::without_repeats;
use emb_gam_core::fit::Progress;
use emb_gam_core::labels::ClassOrder;
use emb_gam_core::model::TextSaliency;
use futures_util::{StreamExt, future, stream};
use hashbrown::HashMap;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use crate::teacher::{Bill, Call, Expected, Facts, Failure, Priority, Reply, Status, Teacher};

/// Several calls run at once, so that every replica has work.
const TEXTS_PER_CALL: usize = 64;
/// Few enough for progress to move, and to fit in the part of a queue that such work may use.
const TEXTS_PER_STEP: usize = 512;
/// Where each answer is paid for, few are at stake; a step waits for its slowest call.
const ROUNDS_PER_STEP: usize = 4;
const LONGEST_OVERLOAD: Duration = Duration::from_secs(3600);
const PAUSE: Duration = Duration::from_millis(100);
const WAIT_AT_START: Duration = Duration::from_secs(15);
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
const SECOND_CHANCES: usize = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// So many replies without a label, and under a tenth as many with one, show a wrong setting.
const HOPELESS: usize = 50;

pub struct PatientTeacher {
    teacher: Arc<dyn Teacher>,
    runtime: Handle,
    facts: Facts,
    /// If a router shares it: where each of its own classes is among the logits that it gives.
    order: Option<ClassOrder>,
    spent: Mutex<Spent>,
    undelivered: Mutex<HashMap<String, Reply>>,
    /// The replies so far: without a label, and with one.
    replies: Mutex<[usize; 2]>,
}

/// What the teacher has been asked so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spent {
    pub(crate) texts: usize,
    pub(crate) bytes: usize,
    pub(crate) core_seconds: f64,
}

impl PatientTeacher {
    /// Waits for the teacher, and holds it to the model that it then has: its answers are cached
    /// and certified by that fingerprint. `runtime` must have threads of its own.
    pub fn new(teacher: Arc<dyn Teacher>, runtime: Handle) -> anyhow::Result<Self> {
        let facts = runtime.block_on(first_facts(&*teacher))?;
        facts.head.check(facts.labels.len()).map_err(anyhow::Error::msg)?;
        let fingerprints = Some(vec![facts.fingerprint.clone()]);
        teacher.expect(Expected { labels: facts.labels.clone(), head: facts.head, fingerprints });
        let (spent, undelivered, replies) = Default::default();
        Ok(Self { teacher, runtime, facts, order: None, spent, undelivered, replies })
    }

    /// For a teacher that a router calls too, and has told to answer in the order of `labels`.
    pub fn sharing(
        teacher: Arc<dyn Teacher>,
        runtime: Handle,
        facts: Facts,
        labels: &[String],
    ) -> anyhow::Result<Self> {
        let order = ClassOrder::between(labels, &facts.labels);
        anyhow::ensure!(order.is_some(), "{} does not have the labels {labels:?}", facts.name);
        let (spent, undelivered, replies) = Default::default();
        Ok(Self { teacher, runtime, facts, order, spent, undelivered, replies })
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.order.is_some()
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// What it has reported for the calls so far, if it charges for them.
    pub fn billed(&self) -> Option<Bill> {
        self.teacher.billed()
    }

    /// How many texts to ask about at a time.
    pub fn step(&self) -> usize {
        self.facts.metered.map_or(TEXTS_PER_STEP, |metered| ROUNDS_PER_STEP * metered.at_once)
    }

    /// One for each text.
    pub fn replies(&self, texts: &[&str]) -> anyhow::Result<Vec<Reply>> {
        self.replies_with(texts, &())
    }

    pub(crate) fn replies_with(
        &self,
        texts: &[&str],
        progress: &dyn Progress,
    ) -> anyhow::Result<Vec<Reply>> {
        let (distinct, _) = without_repeats(texts.iter().copied());
        let mut heard = std::mem::take(&mut *locked(&self.undelivered));
        let new =
            Vec::from_iter(distinct.iter().copied().filter(|text| !heard.contains_key(*text)));
        let outcome = self.ask(&new, progress, |start, replies| {
            let texts = new[start..].iter().map(|&text| text.to_owned());
            heard.extend(texts.zip(replies.iter().cloned()));
            Ok(())
        });
        if let Err(error) = outcome {
            heard.retain(|_, reply| reply.answer().is_some());
            *locked(&self.undelivered) = heard;
            return Err(error);
        }
        progress.advance(texts.len() - new.len());
        Ok(texts.iter().map(|&text| heard[text].clone()).collect())
    }

    /// The texts that were answered before [`Self::replies`] failed. Its next call has them free.
    pub fn undelivered(&self) -> Vec<String> {
        locked(&self.undelivered).keys().cloned().collect()
    }

    /// The teacher's class for every text that it can answer.
    pub fn classes(
        &self,
        texts: &[&str],
        progress: &dyn Progress,
    ) -> anyhow::Result<Vec<Option<usize>>> {
        progress.start("Asking the teacher", texts.len());
        let replies = self.replies_with(texts, progress)?;
        Ok(replies.iter().map(|reply| reply.under(self.facts.head)).collect())
    }

    /// Gives `take` each call's replies as soon as they come, with the position of the first text.
    /// After a failure or a cancel no call begins, but those under way are paid for, so `take` gets them too.
    pub(crate) fn ask(
        &self,
        texts: &[&str],
        progress: &dyn Progress,
        mut take: impl FnMut(usize, &[Reply]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let started = Instant::now();
        // Alone, so that a failure makes nobody pay twice for the others.
        let per_call = if self.facts.metered.is_some() { 1 } else { TEXTS_PER_CALL };
        let at_once = self.facts.metered.map_or(TEXTS_PER_STEP / per_call, |one| one.at_once);
        // So is the very first, which finds out what the server takes, or that it takes nothing.
        let alone = usize::from(self.facts.metered.is_some() && self.spent().texts == 0);
        let (mut calls, mut outcome) = (texts.chunks(per_call).enumerate(), Ok(()));
        let has_failed = Cell::new(false);
        let is_over = &|| has_failed.get() || progress.is_cancelled();
        for (count, at_once) in [(alone, 1), (usize::MAX, at_once)] {
            let calls = stream::iter(calls.by_ref().take(count));
            let calls = calls.take_while(|_| future::ready(!is_over()));
            let calls = calls.map(async |(call, texts)| (call, self.persist(texts, is_over).await));
            let mut calls = calls.buffer_unordered(at_once);
            while let Some((call, replies)) = self.runtime.block_on(calls.next()) {
                outcome = outcome.and(replies.and_then(|replies| {
                    take(call * per_call, &replies)?;
                    progress.advance(replies.len());
                    self.check_hope(&replies)
                }));
                has_failed.set(outcome.is_err());
            }
        }
        progress.check()?;
        outcome?;
        let cores: usize = match self.teacher.status() {
            Status::Ready(servers) => servers.iter().map(|server| server.cores).sum(),
            _ => self.facts.cores,
        };
        let cores = self.facts.metered.map_or(cores.max(1), |metered| metered.at_once);
        let mut spent = locked(&self.spent);
        spent.texts += texts.len();
        spent.bytes += texts.iter().map(|text| text.len()).sum::<usize>();
        spent.core_seconds += started.elapsed().as_secs_f64() * cores as f64;
        Ok(())
    }

    pub fn saliency(&self, texts: &[&str]) -> Result<Vec<TextSaliency>, Failure> {
        let call = Call {
            texts,
            priority: Priority::Request,
            deadline: None,
            headers: &Default::default(),
        };
        self.runtime.block_on(self.teacher.explain(call))
    }

    /// How many texts it has answered so far.
    pub fn asked(&self) -> usize {
        self.spent().texts
    }

    pub(crate) fn spent(&self) -> Spent {
        *locked(&self.spent)
    }

    async fn persist(
        &self,
        mut texts: &[&str],
        is_over: &dyn Fn() -> bool,
    ) -> anyhow::Result<Vec<Reply>> {
        let (mut answers, mut most, mut last_sign) = (Vec::new(), texts.len(), Instant::now());
        let headers = &Default::default();
        // From a teacher that has worked, even a flat refusal may pass.
        let mut second_chances = if *locked(&self.replies) == [0, 0] { 0 } else { SECOND_CHANCES };
        while !texts.is_empty() {
            let (now, later) = texts.split_at(most.min(texts.len()));
            let call = Call { texts: now, priority: Priority::Background, deadline: None, headers };
            match self.teacher.classify_whole(call).await {
                Ok(mut more) => {
                    for reply in &mut more {
                        if let (Some(order), Reply::Answer(answer)) = (&self.order, reply) {
                            answer.logits = order.apply(&answer.logits).ok_or(Failure::Failed)?;
                        }
                    }
                    answers.extend(more);
                    (texts, last_sign) = (later, Instant::now());
                    continue;
                }
                Err(failure) if is_over() => return Err(failure.into()),
                Err(Failure::Failed) if second_chances > 0 => {
                    second_chances -= 1;
                    sleep(5 * PAUSE).await;
                }
                // A short queue may never have room for a whole call.
                Err(Failure::Overloaded) if last_sign.elapsed() < LONGEST_OVERLOAD => {
                    most = most.div_ceil(2)
                }
                Err(failure)
                    if failure != Failure::Failed && last_sign.elapsed() < LONGEST_OUTAGE => {}
                Err(failure) => {
                    let why = self.teacher.trouble().unwrap_or_else(|| failure.to_string());
                    bail!("{} could not answer: {why}", self.facts.name)
                }
            }
            sleep((last_sign.elapsed() / 4).clamp(PAUSE, LONGEST_PAUSE)).await;
        }
        Ok(answers)
    }

    /// Fails once hardly any reply is a label, since more calls would only cost money.
    fn check_hope(&self, replies: &[Reply]) -> anyhow::Result<()> {
        let mut counts = locked(&self.replies);
        replies.iter().for_each(|reply| counts[usize::from(reply.answer().is_some())] += 1);
        let [without, with] = *counts;
        let example = match replies.iter().find(|reply| reply.answer().is_none()) {
            _ if without < HOPELESS || 10 * with >= without => return Ok(()),
            Some(Reply::NoLabel(said)) => {
                format!("replied {said:?} to one; check its prompt and labels")
            }
            Some(_) => "refuses them, or replies with nothing".into(),
            None => return Ok(()),
        };
        *counts = [0, 0];
        bail!(
            "{} gave no label to {without} of {} texts, and {example}",
            self.facts.name,
            without + with
        )
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

async fn first_facts(teacher: &dyn Teacher) -> anyhow::Result<Facts> {
    let started = Instant::now();
    loop {
        match teacher.status() {
            Status::Ready(mut servers) => return Ok(servers.remove(0)),
            Status::Misconfigured(how) => bail!(how),
            _ if started.elapsed() < WAIT_AT_START => sleep(PAUSE).await,
            Status::Waiting => {
                let why = teacher.trouble().map_or(String::new(), |why| format!(" ({why})"));
                bail!("the teacher does not answer{why}; start it, or correct its address")
            }
            Status::Unfit(Facts { name, fingerprint, .. }) => {
                bail!(
                    "the teacher serves {name} ({fingerprint}), whose labels or certificate are not the cascade's"
                )
            }
        }
    }
}
