//! What the learner is doing, and what has been published.

use emb_gam_pages::{percent, thousands};
use emb_gam_site::history::{Change, Event, seconds_now};
use serde::Serialize;

use super::words::{Finding, counted, lasting};
use crate::classifier::{Activity, Classifier, Ledger};

const EVENTS_TOLD: usize = 5;

#[derive(Serialize)]
pub(super) struct Learner {
    #[serde(flatten)]
    activity: Activity,
    last_round: Option<String>,
    /// Oldest first.
    published: Vec<Event>,
    can_roll_back: bool,
}

impl Learner {
    pub(super) fn of(classifier: &Classifier, ledger: &Ledger) -> Self {
        // A history that cannot be read fails the learner too, which then says why.
        let record = classifier.site().and_then(|site| site.record()).unwrap_or_default();
        let activity = match &ledger.activity {
            _ if record.is_paused => Activity::Paused,
            Activity::Off | Activity::Paused if classifier.snapshot().settings.keep_learning => {
                Activity::Starting
            }
            activity => activity.clone(),
        };
        let (published, can_roll_back) = (record.events, record.can_roll_back);
        Self { activity, last_round: ledger.last_round.clone(), published, can_roll_back }
    }

    pub(super) fn in_words(&self) -> Finding {
        let mut answer = Finding::to("learner", "What is the learner doing?");
        match &self.activity {
            Activity::Off => answer.say("This router does not learn by itself. It would with keep_learning: true in the YAML."),
            Activity::Starting => answer.say("It is getting ready."),
            Activity::WaitingForTeacher => answer.say("It is waiting for the teacher to answer."),
            Activity::WaitingForSample { texts, wanted } => answer.say(format!(
                "It is waiting for traffic. It has sampled {} of the {} that its next round needs.",
                thousands(*texts),
                counted(*wanted as u64, "text")
            )),
            Activity::WaitingForLabels { labelled, drawn, wanted } => {
                let [labelled, sampled, needed] = [*labelled, *drawn, *wanted].map(thousands);
                answer.say(format!("It is waiting for people. They have labelled {labelled} of the {needed} sampled texts that its next round needs."));
                if drawn < wanted {
                    answer.say(format!("The traffic has supplied {sampled} of those texts so far."));
                }
            }
            Activity::Learning { stage, done, steps } => {
                let part = (100 * done).checked_div(*steps).map(|it| format!(", {}% done", it.min(100)));
                answer.say(format!("It is learning. {stage}{}.", part.unwrap_or_default()));
            }
            Activity::Following => answer.say("Another process is the learner, and this router follows what it publishes."),
            Activity::Paused => answer.warn("It is paused by a rollback, and learns nothing until that is lifted on the page, or with emb-gam rollback --lift."),
            Activity::Failed { why } => answer.warn(format!("Its last attempt failed, and it will try again: {why}.")),
        }
        self.last_round.iter().for_each(|round| answer.say(format!("In its last round, {round}.")));
        answer
    }

    pub(super) fn published_in_words(&self) -> Finding {
        let mut answer = Finding::to("published", "What was published when?");
        for Event { at, change } in self.published.iter().rev().take(EVENTS_TOLD) {
            let what = match change {
                Change::Published { by_learner, tiers, coverage, texts } => format!(
                    "{} published a {} to cover {}, certified on {}",
                    if *by_learner { "the learner" } else { "an operator" },
                    tiers.join(" and a "),
                    percent(*coverage),
                    counted(*texts as u64, "text")
                ),
                Change::RolledBack => "an operator rolled back to the cascade before".into(),
            };
            answer
                .say(format!("{} ago, {what}.", lasting(seconds_now().saturating_sub(*at) as f64)));
        }
        if answer.lines.is_empty() {
            answer.say("Nothing is on record yet.");
        }
        answer
    }
}
