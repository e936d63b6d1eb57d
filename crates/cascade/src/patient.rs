//! A teacher for work that nobody waits on: it blocks, and sits out overload and short outages.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::bail;
use emb_gam_core::calls::without_repeats;
use emb_gam_core::fit::Progress;
use emb_gam_core::model::TextSaliency;
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use crate::teacher::{Call, Expected, Facts, Failure, Priority, Reply, Status, Teacher};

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

pub struct PatientTeacher {
    teacher: Arc<dyn Teacher>,
    runtime: Handle,
    facts: Facts,
    spent: Mutex<Spent>,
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
        Ok(Self { teacher, runtime, facts, spent: Mutex::default() })
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// How many texts to ask about at a time.
    pub fn step(&self) -> usize {
        self.facts.metered.map_or(TEXTS_PER_STEP, |metered| ROUNDS_PER_STEP * metered.at_once)
    }

    /// One for each text.
    pub fn replies(&self, texts: &[&str]) -> anyhow::Result<Vec<Reply>> {
        let (distinct, positions) = without_repeats(texts.iter().copied());
        let mut replies = vec![Reply::Refused; distinct.len()];
        self.ask(&distinct, |start, some| {
            replies[start..][..some.len()].clone_from_slice(some);
            Ok(())
        })?;
        Ok(positions.into_iter().map(|position| replies[position].clone()).collect())
    }

    /// The teacher's class for every text that it can answer.
    pub fn classes(
        &self,
        texts: &[&str],
        progress: &dyn Progress,
    ) -> anyhow::Result<Vec<Option<usize>>> {
        progress.start("Asking the model", texts.len());
        let mut classes = Vec::with_capacity(texts.len());
        for texts in texts.chunks(self.step()) {
            classes.extend(self.replies(texts)?.iter().map(|reply| reply.under(self.facts.head)));
            progress.advance(texts.len());
        }
        Ok(classes)
    }

    /// Gives `take` each call's replies as soon as they come, with the position of the first text.
    pub(crate) fn ask(
        &self,
        texts: &[&str],
        mut take: impl FnMut(usize, &[Reply]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let started = Instant::now();
        // Alone, so that a failure makes nobody pay twice for the others.
        let per_call = if self.facts.metered.is_some() { 1 } else { TEXTS_PER_CALL };
        let calls = texts.chunks(per_call).enumerate();
        let calls = calls.map(async |(call, texts)| (call * per_call, self.persist(texts).await));
        let mut calls = stream::iter(calls).buffer_unordered(self.step() / per_call);
        while let Some((start, replies)) = self.runtime.block_on(calls.next()) {
            take(start, &replies?)?;
        }
        let cores: usize = match self.teacher.status() {
            Status::Ready(servers) => servers.iter().map(|server| server.cores).sum(),
            _ => self.facts.cores,
        };
        let cores = self.facts.metered.map_or(cores.max(1), |metered| metered.at_once);
        let mut spent = self.spent.lock().expect("nothing panics under this lock");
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

    pub(crate) fn spent(&self) -> Spent {
        *self.spent.lock().expect("nothing panics under this lock")
    }

    async fn persist(&self, mut texts: &[&str]) -> anyhow::Result<Vec<Reply>> {
        let (mut answers, mut most, mut last_sign) = (Vec::new(), texts.len(), Instant::now());
        let headers = &Default::default();
        while !texts.is_empty() {
            let (now, later) = texts.split_at(most.min(texts.len()));
            let call = Call { texts: now, priority: Priority::Background, deadline: None, headers };
            match self.teacher.classify_whole(call).await {
                Ok(more) => {
                    answers.extend(more);
                    (texts, last_sign) = (later, Instant::now());
                    continue;
                }
                // A short queue may never have room for a whole call.
                Err(Failure::Overloaded) if last_sign.elapsed() < LONGEST_OVERLOAD => {
                    most = most.div_ceil(2)
                }
                Err(Failure::Failed) => bail!("{} could not answer", self.facts.name),
                Err(failure) if last_sign.elapsed() > LONGEST_OUTAGE => {
                    bail!("{} has stopped answering ({failure})", self.facts.name)
                }
                Err(_) => {}
            }
            sleep(PAUSE).await;
        }
        Ok(answers)
    }
}

async fn first_facts(teacher: &dyn Teacher) -> anyhow::Result<Facts> {
    let started = Instant::now();
    loop {
        match teacher.status() {
            Status::Ready(mut servers) => return Ok(servers.remove(0)),
            Status::Misconfigured(how) => bail!(how),
            _ if started.elapsed() < WAIT_AT_START => sleep(PAUSE).await,
            Status::Waiting => {
                bail!("the fallback does not answer; start it, or correct its address")
            }
            Status::Unfit(Facts { name, fingerprint, .. }) => {
                bail!(
                    "the fallback serves {name} ({fingerprint}), whose labels or certificate are not the cascade's"
                )
            }
        }
    }
}
