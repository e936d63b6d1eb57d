//! Looks for tasks among the requests that belong to none, in a fixed amount of memory.
//!
//! A request that is like no earlier one leaves only a digest, and one with a long reply a count.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::file::TaskFile;
use super::naming::{Naming, longest_field};
use super::sightings::{Cluster, Exchange, Sightings};
use super::template::Template;
use super::trial::{Found, Trial};
use crate::digest::Digest;
use crate::reason::{PassReason, Passed};
use crate::wire::{Heard, Outcome, Request};

const FIRST_SIGHTS: usize = 1 << 14;
const MOST_WATCHES: usize = 512;
const MOST_BYTES: usize = 16 << 20;
const MOST_TURN_BYTES: usize = 256 << 10;
const MOST_TRIALS: usize = 32;
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);
/// So many replies in a row that are no label say why requests pass by.
const TELLING: u32 = 4;

/// A request, with the slots that it gave.
#[derive(Clone, Copy)]
pub struct Sight<'r> {
    pub request: &'r Request,
    pub slots: &'r [(Digest, &'r str)],
}

pub struct Lookout {
    first_sights: Vec<u64>,
    watches: HashMap<Digest, Watch>,
}

/// Of the requests that differ in one turn.
struct Watch {
    sightings: Sightings,
    trials: Vec<Trial>,
    /// What the latest replies were, if they were no label, and how many.
    streak: (PassReason, u32),
    /// The longest field of the latest reply, and whether the one before had the same.
    field: (Option<String>, bool),
    bytes: usize,
    last: Instant,
}

impl Default for Lookout {
    fn default() -> Self {
        Self { first_sights: vec![0; FIRST_SIGHTS], watches: HashMap::new() }
    }
}

impl Lookout {
    /// Why such requests are no task so far.
    pub fn why(&self, sight: Sight<'_>) -> Passed {
        let watched =
            sight.slots.iter().filter_map(|(key, turn)| Some((self.watches.get(key)?, turn)));
        let mut reasons = watched.map(|(watch, turn)| watch.why(turn));
        reasons.find(|it| it.reason != PassReason::NoTask).unwrap_or(PassReason::NoTask.into())
    }

    /// Gives a task once, as soon as it is plain.
    pub fn hear(&mut self, sight: Sight<'_>, heard: &Heard) -> Option<Found> {
        if heard.outcome == Outcome::Failed {
            return None;
        }
        let mut found = None;
        for &(key, turn) in sight.slots.iter().filter(|(_, turn)| turn.len() <= MOST_TURN_BYTES) {
            let (place, tag) = (key.number() as usize % FIRST_SIGHTS, (key.number() >> 64) as u64);
            let is_first = std::mem::replace(&mut self.first_sights[place], tag) != tag;
            if found.is_some() || (is_first && !self.watches.contains_key(&key)) {
                continue;
            }
            let watch = self.watches.entry(key).or_insert_with(Watch::new);
            found = watch.hear(sight.request, turn, heard).map(|trial| {
                let (texts, Request { api, model, .. }) = (trial.texts(), sight.request);
                let Trial { template, classes, lessons, .. } = trial;
                let model = model.chars().filter(|c| !c.is_control()).take(100).collect();
                let task =
                    TaskFile { api: *api, model, key, template, classes, is_followed_up: false };
                Found { task, lessons, texts }
            });
            watch.bytes =
                watch.sightings.bytes() + watch.trials.iter().map(Trial::bytes).sum::<usize>();
            self.make_room();
        }
        found
    }

    /// Drops the texts of what has not been seen for a day.
    pub fn tidy(&mut self) {
        self.watches.retain(|_, watch| watch.last.elapsed() < FORGET_AFTER);
    }

    pub fn bytes(&self) -> usize {
        self.watches.values().map(|watch| watch.bytes).sum()
    }

    fn make_room(&mut self) {
        while self.watches.len() > MOST_WATCHES || self.bytes() > MOST_BYTES {
            let stalest = self.watches.iter().min_by_key(|(_, watch)| watch.last);
            let key = *stalest.expect("there are too many").0;
            self.watches.remove(&key);
        }
    }
}

impl Watch {
    fn new() -> Self {
        let (sightings, trials, field) = Default::default();
        Self {
            sightings,
            trials,
            streak: (PassReason::NoTask, 0),
            field,
            bytes: 0,
            last: Instant::now(),
        }
    }

    /// The one with the most of its template.
    fn trial_of(&self, turn: &str) -> Option<usize> {
        let fitting =
            (0..self.trials.len()).filter(|&at| self.trials[at].template.text_in(turn).is_some());
        fitting.max_by_key(|&at| self.trials[at].template.bytes())
    }

    fn why(&self, turn: &str) -> Passed {
        let reason = match self.trial_of(turn) {
            Some(at) => self.trials[at].reason,
            None if self.streak.1 >= TELLING => self.streak.0,
            None => PassReason::NoTask,
        };
        let field = self.field.0.clone().filter(|_| self.field.1 && reason == PassReason::FreeText);
        Passed { reason, field }
    }

    fn hear(&mut self, request: &Request, turn: &str, heard: &Heard) -> Option<Trial> {
        self.last = Instant::now();
        let said = heard.outcome.said();
        let field = said.and_then(|said| match said.beside.is_array() {
            true => Some("logprobs".to_owned()),
            false => longest_field(said),
        });
        self.field = (field.clone(), field == self.field.0);
        let said = said.filter(|said| Naming::default().label(said).is_some());
        self.streak = match heard.outcome {
            _ if said.is_some() => (PassReason::NoTask, 0),
            Outcome::CutOff => (PassReason::CutOff, self.streak.1.saturating_add(1)),
            _ => (PassReason::FreeText, self.streak.1.saturating_add(1)),
        };
        let (limit, usage) = (request.limit, heard.usage);
        if let Some(at) = self.trial_of(turn)
            && self.trials[at].hear(turn, said, limit, usage)
        {
            self.sightings.take(&self.trials[at].template);
            return Some(self.trials.remove(at));
        }
        // Even within a trial's template there may be a narrower one, which is a task of its own.
        let exchange = Exchange { turn: turn.to_owned(), said: said?.clone(), limit, usage };
        let cluster = self.sightings.add(exchange, request.turns.len() == 1)?;
        self.try_out(cluster);
        None
    }

    fn try_out(&mut self, Cluster { mark, mut members }: Cluster) {
        let count = members.len();
        let is_on_trial = |one: &Exchange| {
            let mut alike = self.trials.iter().filter(|trial| mark.is_none() || trial.mark == mark);
            alike.any(|trial| trial.template.text_in(&one.turn).is_some())
        };
        members.retain(|one| !is_on_trial(one));
        if 2 * members.len() < count {
            return;
        }
        let template = Template::around(members.iter().map(|one| &*one.turn));
        if self.trials.iter().any(|trial| trial.template == template) {
            return;
        }
        if self.trials.len() >= MOST_TRIALS {
            self.trials.remove(0);
        }
        self.trials.push(Trial::new(mark, template, &members));
    }
}
