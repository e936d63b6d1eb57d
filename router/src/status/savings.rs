//! What the cascade saves, and what it would under another budget.

use std::collections::BTreeMap;

use emb_gam_pages::{percent, thousands};
use emb_gam_proto::v1::Route;
use serde::Serialize;

use super::words::{Finding, counted, lasting, stated};
use crate::classifier::{Classifier, CurvePoint, Ledger, Snapshot, Standing};

const BUDGETS: [f64; 5] = [0.005, 0.01, 0.02, 0.05, 0.1];

/// A call is one text that the teacher is asked about. What is saved is net of audits and of
/// learning, so it is below zero until those have paid.
#[derive(Serialize)]
pub(super) struct Savings {
    calls_made: u64,
    calls_saved: i64,
    /// Where the teacher says how many cores it has.
    core_seconds_saved: Option<f64>,
    cores_saved: Option<f64>,
    /// Where it reports its usage and, for money, has prices.
    tokens_spent: Option<f64>,
    tokens_saved: Option<f64>,
    money_spent: Option<f64>,
    money_saved: Option<f64>,
}

/// Of the texts that the tiers see.
#[derive(Serialize)]
pub(crate) struct Budgets {
    pub(crate) curve: Vec<CurvePoint>,
    budgets: Vec<Budget>,
    /// Where the thresholds have it.
    pub(crate) tier_coverage: f64,
}

#[derive(Serialize)]
struct Budget {
    max_disagreement: f64,
    coverage: f64,
}

impl Savings {
    pub(super) fn of(
        classifier: &Classifier,
        ledger: &Ledger,
        routes: &BTreeMap<&str, u64>,
    ) -> Self {
        let extra = ledger.audit_calls + ledger.learner_calls;
        let made = routes[Route::Fallback.name()] + routes[Route::Unanswered.name()] + extra;
        let saved = ledger.growth.covered() as i64 - extra as i64;
        let own_seconds = ledger.cheap_seconds + ledger.learning_seconds;
        let seconds =
            ledger.teacher.core_seconds_per_text().map(|it| it * saved as f64 - own_seconds);
        let bill = classifier.fallback().teacher().ok().and_then(|teacher| teacher.billed());
        let (tokens, money) = (bill.map(|it| it.tokens), bill.and_then(|it| it.money));
        let in_proportion =
            |spent: f64| spent * saved as f64 / bill.map_or(1, |it| it.calls) as f64;
        Self {
            calls_made: made,
            calls_saved: saved,
            core_seconds_saved: seconds,
            cores_saved: seconds.map(|it| it / ledger.started.elapsed().as_secs_f64()),
            tokens_spent: tokens,
            tokens_saved: tokens.map(in_proportion),
            money_spent: money,
            money_saved: money.map(in_proportion),
        }
    }

    pub(super) fn saved(&self) -> [(&'static str, Option<f64>); 3] {
        let calls = Some(self.calls_saved as f64);
        [("calls", calls), ("tokens", self.tokens_saved), ("money", self.money_saved)]
    }

    pub(super) fn in_words(
        &self,
        ledger: &Ledger,
        routes: &BTreeMap<&str, u64>,
        snapshot: &Snapshot,
    ) -> Finding {
        let mut answer = Finding::to("saving", "What is it saving?");
        let (growth, age) = (&ledger.growth, lasting(ledger.started.elapsed().as_secs_f64()));
        if growth.texts() == 0 {
            answer.say(format!("Nothing yet: it started {age} ago, and has had no texts."));
            return answer;
        }
        let has_teacher = snapshot.teacher.is_some();
        let mut line = format!(
            "Of {} in {age}, it answered {} {}.",
            counted(growth.texts(), "text"),
            percent(growth.covered() as f64 / growth.texts() as f64),
            if has_teacher { "without the teacher" } else { "by itself" },
        );
        if let Some((_, first)) = growth.points().next().filter(|_| growth.covered() > 0) {
            let [first, now] = [first, growth.coverage_lately()].map(percent);
            line += &format!(" That coverage was {first} at first, and is {now} now.");
        }
        answer.say(line);
        if has_teacher {
            self.say_costs(&mut answer, ledger);
        }
        if snapshot.settings.shadow {
            answer.say("It runs in shadow, so the teacher answers every text.");
        }
        let unanswered = match &snapshot.teacher_facts {
            Some(facts) if facts.is_overheard => "The LLM gave a reply that was not yet a class to",
            _ => "The teacher gave no label to",
        };
        for (route, what) in [
            (Route::Abstained, "It abstained on"),
            (Route::Unanswered, unanswered),
            (Route::Degraded, "For want of the teacher, it guessed at"),
        ] {
            if routes[route.name()] > 0 {
                answer.say(format!("{what} {}.", counted(routes[route.name()], "text")));
            }
        }
        answer
    }

    fn say_costs(&self, answer: &mut Finding, ledger: &Ledger) {
        let extra = counted(ledger.audit_calls + ledger.learner_calls, "call");
        let Ok(saved @ 1..) = u64::try_from(self.calls_saved) else {
            return answer.say(format!(
                "It has saved no calls yet, and made {extra} to audit and to learn."
            ));
        };
        answer.say(match ledger.audit_calls + ledger.learner_calls {
            0 => format!("It has saved {}.", counted(saved, "call")),
            _ => format!(
                "It has saved {}, net of {extra} to audit and to learn.",
                counted(saved, "call")
            ),
        });
        match self.core_seconds_saved.zip(self.cores_saved) {
            Some((seconds, cores)) if seconds >= 1.0 => answer.say(format!(
                "That is about {} of one core, or {cores:.2} cores on average, net of its own work.",
                lasting(seconds)
            )),
            Some(_) => answer.say("The processor time of those calls has not yet paid for its own work."),
            None => {}
        }
        if let Some((saved, spent)) = self.tokens_saved.zip(self.tokens_spent) {
            let [saved, spent] = [saved, spent].map(|tokens| thousands(tokens as usize));
            answer.say(format!("That is about {saved} tokens saved, beside {spent} spent."));
            answer.say(match self.money_saved.zip(self.money_spent) {
                Some((saved, spent)) => {
                    let digits = if saved.min(spent) < 0.1 { 4 } else { 2 };
                    format!("At your prices, about {saved:.digits$} is saved, and {spent:.digits$} spent.")
                }
                None => "Give it the LLM's prices to see that in money.".into(),
            });
        }
    }
}

impl Budgets {
    pub(super) fn of(snapshot: &Snapshot, standing: &Standing) -> Self {
        let curve = standing.curve();
        let own = snapshot.promise.as_ref().map(|promise| promise.max_disagreement);
        let mut shares =
            Vec::from_iter(BUDGETS.into_iter().chain(own).filter(|_| !curve.is_empty()));
        shares.sort_by(f64::total_cmp);
        shares.dedup();
        let all = Self { budgets: Vec::new(), curve, tier_coverage: standing.coverage() };
        let budget = |most| Budget { max_disagreement: most, coverage: all.coverage_at(most) };
        Self { budgets: shares.into_iter().map(budget).collect(), ..all }
    }

    pub(crate) fn coverage_at(&self, disagreement: f64) -> f64 {
        along(&self.curve, disagreement, |point| (point.disagreement, point.coverage))
    }

    pub(crate) fn disagreement_at(&self, coverage: f64) -> f64 {
        along(&self.curve, coverage, |point| (point.coverage, point.disagreement))
    }

    pub(super) fn in_words(&self, snapshot: &Snapshot) -> Finding {
        let mut answer = Finding::to("budget", "What would another budget save?");
        let each = self.budgets.iter().map(|Budget { max_disagreement, coverage }| {
            format!("{:.0}% at {}", 100.0 * coverage, stated(*max_disagreement))
        });
        match Vec::from_iter(each).join(", ") {
            _ if snapshot.teacher.is_none() => answer
                .say("That is not known, since there is no teacher to compare the tiers with."),
            each if each.is_empty() => answer.say(
                "That shows once there are cheap tiers, and the teacher has checked their guesses.",
            ),
            each => {
                answer.say(format!(
                    "On this traffic, the present tiers could cover about {each} of disagreement."
                ));
                answer.say("A certificate keeps a margin, so it allows somewhat less. The budget is max_disagreement in the YAML.");
            }
        }
        answer
    }
}

/// Along the curve, which is taken to be straight between its points and level past its end.
fn along(curve: &[CurvePoint], known: f64, pair: fn(&CurvePoint) -> (f64, f64)) -> f64 {
    let within = curve.partition_point(|point| pair(point).0 <= known);
    let (from, found) = pair(&curve[within - 1]);
    let next = curve.get(within).map(pair);
    next.map_or(found, |(to, next)| found + (next - found) * (known - from) / (to - from))
}
