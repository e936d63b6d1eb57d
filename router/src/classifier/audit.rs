//! Second opinions on a random share of the cheap tiers' answers, off the request path.
//!
//! Each audit stands for the answers given since the last round, divided by the audits of its own
//! round. The estimates are therefore right however many audits are shed, and whenever.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use emb_gam_cascade::hold::Hold;
use emb_gam_cascade::teacher::{Call, Failure, Priority, Reply};
use emb_gam_cascade::{Route, Verdict};
use metrics::{Counter, counter};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::sampling::Picked;
use super::{Classifier, Snapshot, Standing};
use crate::threads::locked;

/// A round holds this many seconds of audits at the highest rate, so that a burst is not shed.
const SECONDS_PER_ROUND: f64 = 5.0;
const MAX_PER_ROUND: usize = 1024;

/// Small, so that a request never waits long behind one call.
const TEXTS_PER_CALL: usize = 16;

/// Audits gather for this long, which evens out their weights; a refused call waits as long.
const PAUSE: Duration = Duration::from_millis(200);

/// After this many refusals in a row, audits are shed and their answers judged by earlier ones.
const TRIES: usize = 10;

pub(super) struct AuditQueue {
    round: Mutex<Round<Audit>>,
    has_work: Notify,
    /// Disagreed, then agreed.
    checked: [Counter; 2],
    shed: Counter,
}

pub(super) struct Audit {
    text: String,
    verdict: Verdict,
    /// That of the tiers which guessed, unless a reload has replaced it.
    hold: Weak<Hold>,
    standing: Weak<Mutex<Standing>>,
    is_sampled: bool,
}

/// A uniform sample, of bounded size, of the audits offered since the last round began.
struct Round<T> {
    audits: Vec<T>,
    offered: usize,
    answers: f64,
}

impl Audit {
    pub(super) fn of(snapshot: &Snapshot, text: &str, verdict: &Verdict, is_sampled: bool) -> Self {
        Self {
            text: text.to_owned(),
            verdict: verdict.clone(),
            hold: snapshot.hold.as_ref().map(Arc::downgrade).unwrap_or_default(),
            standing: Arc::downgrade(&snapshot.standing),
            is_sampled,
        }
    }
}

impl<T> Round<T> {
    const EMPTY: Self = Self { audits: Vec::new(), offered: 0, answers: 0.0 };

    /// Returns whether an audit, this or an earlier one, was shed.
    fn offer(&mut self, room: usize, audit: impl FnOnce() -> T) -> bool {
        self.offered += 1;
        if self.audits.len() < room {
            self.audits.push(audit());
            return false;
        }
        if let Some(replaced) = self.audits.get_mut(fastrand::usize(..self.offered)) {
            *replaced = audit();
        }
        true
    }

    /// Answers with no audit yet stay behind.
    fn take(&mut self) -> Option<Self> {
        (!self.audits.is_empty()).then(|| std::mem::replace(self, Self::EMPTY))
    }

    /// How many answers each audit stands for.
    fn weight(&self) -> f64 {
        self.answers / self.audits.len() as f64
    }
}

impl AuditQueue {
    pub(super) fn new(classifier: &str) -> Self {
        let count = |outcome: &'static str| counter!("embgam_audits_total", "classifier" => classifier.to_owned(), "outcome" => outcome);
        Self {
            round: Mutex::new(Round::EMPTY),
            has_work: Notify::new(),
            checked: ["disagreed", "agreed"].map(count),
            shed: count("shed"),
        }
    }

    pub(super) fn offer(
        &self,
        snapshot: &Snapshot,
        texts: &[String],
        verdicts: &[Verdict],
        sampled: &Picked,
    ) {
        let (share, per_second) = (snapshot.audit_share(), snapshot.settings.audit.per_second);
        if share == 0.0 {
            return;
        }
        let answered =
            |index: &usize| matches!(verdicts[*index].route, Route::Tier(_) | Route::Remembered);
        let room = (per_second * SECONDS_PER_ROUND) as usize;
        let mut round = locked(&self.round);
        round.answers += (0..texts.len()).filter(answered).count() as f64;
        let was_empty = round.audits.is_empty();
        // Where they are part of the sample, each answer also spares the learner a call.
        for index in sampled.again(texts.len(), share).into_iter().filter(answered) {
            let audit = || Audit::of(snapshot, &texts[index], &verdicts[index], sampled.has(index));
            let shed = round.offer(room.clamp(1, MAX_PER_ROUND), audit);
            self.shed.increment(shed.into());
        }
        if was_empty && !round.audits.is_empty() {
            self.has_work.notify_one();
        }
    }
}

impl Classifier {
    pub(crate) async fn run_audits(self: Arc<Self>) {
        let mut refusals = 0;
        loop {
            self.audits.has_work.notified().await;
            sleep(PAUSE).await;
            let Some(round) = locked(&self.audits.round).take() else { continue };
            let weight = round.weight();
            for audits in round.audits.chunks(TEXTS_PER_CALL) {
                let seconds = audits.len() as f64 / self.snapshot().settings.audit.per_second;
                let next_call = Instant::now() + Duration::from_secs_f64(seconds);
                let Some(answers) = self.second_opinions(audits, &mut refusals).await else {
                    self.audits.shed.increment(audits.len() as u64);
                    audits.iter().for_each(|one| self.tally().add_unchecked(&one.verdict, weight));
                    continue;
                };
                self.count_audits(audits, &answers, weight);
                self.keep_answers(audits, &answers);
                sleep_until(next_call).await;
            }
        }
    }

    /// Waits out a short overload or outage; meanwhile the next round fills up and sheds.
    async fn second_opinions(&self, audits: &[Audit], refusals: &mut usize) -> Option<Vec<Reply>> {
        let texts: Vec<&str> = audits.iter().map(|audit| audit.text.as_str()).collect();
        let headers = &Default::default();
        let call = Call { texts: &texts, priority: Priority::Background, deadline: None, headers };
        loop {
            let calling = self.calling(texts.len());
            let answers = self.fallback.teacher().ok()?.classify_whole(call).await;
            calling.answered(answers.as_ref().map_or(0, Vec::len));
            match answers {
                Ok(answers) => {
                    *refusals = 0;
                    return Some(answers);
                }
                Err(failure) => {
                    *refusals += 1;
                    sleep(PAUSE).await;
                    if failure == Failure::Failed || *refusals >= TRIES {
                        return None;
                    }
                }
            }
        }
    }

    pub(super) fn count_audits(&self, audits: &[Audit], answers: &[Reply], weight: f64) {
        let snapshot = self.snapshot();
        for (Audit { text, verdict, hold, standing, .. }, answer) in audits.iter().zip(answers) {
            let answer = answer.under(verdict.head);
            let agreed = answer == Some(verdict.answer);
            self.tally().add_audit(verdict, answer, weight);
            if verdict.route != Route::Remembered
                && standing.as_ptr() == Arc::as_ptr(&snapshot.standing)
            {
                snapshot.standing().add_audit(&snapshot.cascade, verdict, answer, weight);
            }
            if let (Route::Remembered, Some(memory)) = (verdict.route, &snapshot.memory) {
                let has_changed = memory.audit(text, agreed);
                if has_changed {
                    tracing::warn!(
                        classifier = self.name,
                        "the teacher has changed its answers to frequent texts, so they are forgotten"
                    );
                }
                let files = snapshot.recorder.iter().filter(|_| !agreed);
                files.for_each(|it| it.drop_remembered((!has_changed).then(|| text.clone())));
            } else if let Some(hold) = hold.upgrade() {
                self.tell(hold.add_audit(verdict.last_guess(), answer));
            }
            self.audits.checked[usize::from(agreed)].increment(1);
        }
        let heard = audits.iter().zip(answers);
        let heard =
            heard.map(|(it, answer)| (&*it.text, &it.verdict, answer.under(it.verdict.head)));
        let disagreed = heard.filter(|(_, verdict, answer)| *answer != Some(verdict.answer));
        snapshot.recorder.iter().for_each(|files| files.doubt(disagreed.clone()));
    }

    /// Of calls that were made for no caller.
    fn keep_answers(&self, audits: &[Audit], answers: &[Reply]) {
        self.ledger().audit_calls += answers.len() as u64;
        let new = audits
            .iter()
            .zip(answers)
            .filter(|(audit, _)| audit.verdict.route != Route::Remembered);
        self.snapshot()
            .capture(new.map(|(audit, answer)| (&*audit.text, answer, audit.is_sampled)));
    }
}

#[cfg(test)]
mod tests {
    use super::super::sampling::picks;
    use super::*;

    /// Traffic turns bad exactly when most audits are shed, which fools a fixed weight of 1/share.
    #[test]
    fn the_estimate_survives_shedding_that_follows_the_traffic() {
        fastrand::seed(7);
        let mut round = Round::EMPTY;
        let (mut truth, mut estimate, mut stood_for, mut shed) = (0.0, 0.0, 0.0, 0);
        for (batches_per_round, rounds, rate) in [(1, 2000, 0.01), (2000, 50, 0.2)] {
            for _ in 0..rounds {
                for _ in 0..batches_per_round {
                    truth += 200.0 * rate;
                    round.answers += 200.0;
                    for _ in picks(200, 0.02) {
                        shed += usize::from(round.offer(MAX_PER_ROUND, || fastrand::f64() < rate));
                    }
                }
                let Some(taken) = round.take() else { continue };
                let (weight, audits) = (taken.weight(), taken.audits);
                stood_for += weight * audits.len() as f64;
                estimate += weight * audits.iter().filter(|&&disagreed| disagreed).count() as f64;
            }
        }
        assert!(shed > 300_000, "{shed}");
        assert!((stood_for - 20_400_000.0).abs() < 1e-2, "{stood_for}");
        assert!((estimate / truth - 1.0).abs() < 0.03, "{estimate} against {truth}");
    }
}
