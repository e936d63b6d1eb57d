//! Whether the teacher is well.

use std::collections::BTreeMap;
use std::time::Duration;

use emb_gam_cascade::teacher::{Failure, Status};
use serde::Serialize;

use super::words::{Finding, counted};
use crate::classifier::{Classifier, Ledger};

const LATELY: Duration = Duration::from_secs(60);

#[derive(Serialize)]
pub(super) struct Teacher {
    name: Option<String>,
    state: State,
    /// In its server's own words.
    trouble: Option<String>,
    /// How many of its servers are in each state.
    replicas: BTreeMap<&'static str, usize>,
    failed_requests: u64,
    #[serde(skip)]
    recent_failure: Option<Failure>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    None,
    Well,
    /// It answers, but not always, or not from every server.
    Troubled,
    Down,
    WrongModel,
    Misconfigured,
}

impl Teacher {
    pub(super) fn of(classifier: &Classifier, ledger: &Ledger) -> Self {
        let teacher = classifier.fallback().teacher().ok();
        let replicas = teacher.iter().flat_map(|teacher| teacher.replica_counts());
        let replicas: BTreeMap<_, _> = replicas.filter(|&(_, count)| count > 0).collect();
        let (mut trouble, recent_failure) =
            (teacher.and_then(|teacher| teacher.trouble()), ledger.failure_within(LATELY));
        let is_well = trouble.is_none()
            && recent_failure.is_none()
            && replicas.keys().all(|&state| state == "healthy");
        let state = match teacher.map(|teacher| teacher.status()) {
            None => State::None,
            Some(Status::Ready(_)) if is_well => State::Well,
            Some(Status::Ready(_)) => State::Troubled,
            Some(Status::Waiting) => State::Down,
            Some(Status::Unfit(_)) => State::WrongModel,
            Some(Status::Misconfigured(how)) => {
                trouble = Some(how);
                State::Misconfigured
            }
        };
        let known = classifier.fallback().seen().pop();
        let name = known.or_else(|| classifier.snapshot().teacher_facts.clone()).map(|it| it.name);
        let name = name.filter(|name| !name.is_empty());
        Self { name, state, trouble, replicas, failed_requests: ledger.failures, recent_failure }
    }

    pub(super) fn in_words(&self) -> Finding {
        let mut answer = Finding::to("teacher", "Is the teacher well?");
        let name = self.name.as_deref().unwrap_or("The teacher");
        match self.state {
            State::None => answer.say("It has none, so people are its teacher."),
            State::Well => answer.say(format!("Yes. {name} is answering.")),
            State::Troubled => answer.warn(format!("Not quite. {name} has had trouble lately.")),
            State::Down => answer.alarm(format!("No. {name} does not answer.")),
            State::WrongModel => answer.alarm(format!("No. It serves {name}, whose labels or weights are not those that the cascade is for.")),
            State::Misconfigured => answer.alarm(format!("No. {name} cannot be used until a setting or its account is changed.")),
        }
        self.trouble.iter().for_each(|why| answer.say(format!("The cause: {why}.")));
        if self.replicas.values().sum::<usize>() > 1 {
            let each = self
                .replicas
                .iter()
                .map(|(state, count)| format!("{count} {}", state.replace('_', " ")));
            answer.say(format!("Its servers: {}.", Vec::from_iter(each).join(", ")));
        }
        if self.failed_requests > 0 {
            let lately = self.recent_failure.map_or("none in the last minute".to_owned(), |why| {
                format!("the latest within a minute ({})", why.name().replace('_', " "))
            });
            answer.say(format!(
                "It has failed {}, {lately}.",
                counted(self.failed_requests, "request")
            ));
        }
        answer
    }
}
