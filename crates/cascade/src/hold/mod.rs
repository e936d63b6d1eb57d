//! Holds a promise on live traffic.
//!
//! Each bound, the budget and every class's, has an alarm that listens to the audits. When one
//! rings, every text goes to the teacher, whose answers soon show the loosest threshold that fits.
//! The hold follows that threshold until the certified one fits again.

mod alarm;
mod evidence;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use emb_gam_core::curve::answers;
use emb_gam_core::head::Head;

use self::alarm::Alarm;
use self::evidence::Evidence;
use crate::buckets::bucket_of;
use crate::cascade::{Bar, Cascade, Guess};
use crate::promise::{MissBound, Promise};

/// The chance of ever ringing while the promise holds: half for the budget, and half for the classes.
const FALSE_ALARM_RISK: f64 = 0.02;
/// A class's usual bound is on its average over samples, so one cascade may pass it by chance.
const USUAL_LEEWAY: f64 = 2.0;
/// The shares of the labels and of the cheap answers are of about this many latest texts.
const RECENT_TEXTS: f64 = 4000.0;
/// An estimate goes by enough comparisons to hold this many losses within the bound.
const LOSSES_REMEMBERED: f64 = 20.0;
/// A smaller share of all texts cannot be told from none, so a class that has gone would hold the
/// threshold for ever.
const LEAST_MEASURABLE: f64 = 2e-4;
/// While a bound is broken, all texts go to the teacher again after this share of a window, since
/// audits alone would take long to show that the losses have gone.
const WINDOWS_BETWEEN_LOOKS: f64 = 0.4;
/// Degraded answers are paid back with at most this share of the budget, once this share of a
/// window has passed without one. Tightening sooner would only give the teacher more to refuse.
const MOST_REPAID: f64 = 0.5;
const CALM_WINDOW: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HoldSettings {
    /// With these, the threshold follows the evidence all the time, between the two, and not only
    /// after an alarm. It may then be looser than the cascade's own.
    pub steering: Option<(f32, f32)>,
    /// The traffic that the estimates go by, in texts and in audits.
    pub window_texts: f64,
    pub window_audits: f64,
}

/// One text, as far as the hold cares.
#[derive(Clone, Copy)]
pub struct Observed {
    /// The one that would be given as the threshold falls; see [`Hold::guess`].
    pub guess: Guess,
    pub given: Given,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Given {
    Cheaply,
    ByTeacher(Option<usize>),
    /// The teacher could not be heard.
    Otherwise,
}

/// For the log. A class is `None` where it is the budget.
#[derive(Debug, PartialEq)]
pub enum News {
    Broken(Option<usize>),
    Mended(Option<usize>),
}

pub struct Hold {
    head: Head,
    settings: HoldSettings,
    /// The loosest and the strictest threshold.
    range: (f32, f32),
    /// An `f32`'s bits. Requests read these three without the lock.
    threshold: AtomicU32,
    is_broken: AtomicBool,
    is_suspicious: AtomicBool,
    state: Mutex<State>,
}

struct State {
    watches: Vec<Watch>,
    /// Recent texts: all, those with a cheap answer, and those that were given each label.
    texts: f64,
    cheap: f64,
    labelled: Vec<f64>,
    /// Estimated losses among degraded answers, and the texts since the last such answer.
    debt: f64,
    calm_texts: f64,
}

struct Watch {
    class: Option<usize>,
    bound: f64,
    leeway: f64,
    alarm: Alarm,
    is_broken: bool,
    /// While it moves the threshold: what it goes by, and where it has it.
    control: Option<(Evidence, f32)>,
}

impl Hold {
    pub fn new(promise: &Promise, cascade: &Cascade, settings: HoldSettings) -> Self {
        let labels = cascade.labels();
        let watch = |class, bound, leeway, risk| Watch {
            class,
            bound,
            leeway,
            alarm: Alarm::new(risk),
            is_broken: false,
            control: None,
        };
        let mut watches = vec![watch(None, promise.max_disagreement, 1.0, FALSE_ALARM_RISK / 2.0)];
        let risk = FALSE_ALARM_RISK / 2.0 / labels.len() as f64;
        for (class, bound) in promise.miss_bounds(labels).into_iter().enumerate() {
            watches.extend(match bound {
                MissBound::Stated(bound) => Some(watch(Some(class), bound, 1.0, risk)),
                MissBound::Usual(bound) => Some(watch(Some(class), bound, USUAL_LEEWAY, risk)),
                MissBound::Lifted => None,
            });
        }
        let range = settings.steering.unwrap_or((0.0, 1.0));
        let start =
            settings.steering.map(|(least, most)| (cascade.threshold() as f32).clamp(least, most));
        watches[0].control =
            start.map(|start| (Evidence::new(2.0 * settings.window_audits), start));
        let labelled = vec![0.0; labels.len()];
        let state = State { watches, texts: 0.0, cheap: 0.0, labelled, debt: 0.0, calm_texts: 0.0 };
        Self {
            head: cascade.head(),
            settings,
            range,
            threshold: start.unwrap_or(0.0).to_bits().into(),
            is_broken: false.into(),
            is_suspicious: false.into(),
            state: Mutex::new(state),
        }
    }

    /// Where the thresholds stand now.
    pub fn bar(&self) -> Bar {
        self.bar_at(f32::from_bits(self.threshold.load(Relaxed)))
    }

    /// Of the tiers' guesses about a text, the one that would be given as the threshold falls.
    pub fn guess(&self, cascade: &Cascade, guesses: &[Guess]) -> Guess {
        cascade.surest(guesses, self.bar_at(0.0)).1
    }

    /// From an alarm until the cascade's own thresholds fit again.
    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Relaxed)
    }

    /// Each is a class's, or `None` for the budget.
    pub fn broken_bounds(&self) -> Vec<Option<usize>> {
        self.state().watches.iter().filter(|it| it.is_broken).map(|it| it.class).collect()
    }

    /// Goes on as if audits had just shown these bounds to be broken.
    pub fn ring(&self, bounds: &[Option<usize>]) {
        let mut state = self.state();
        for watch in state.watches.iter_mut().filter(|it| bounds.contains(&it.class)) {
            (watch.is_broken, watch.control) = (true, Some((Evidence::new(0.0), self.range.1)));
            self.threshold.store(self.range.1.to_bits(), Relaxed);
            self.is_broken.store(true, Relaxed);
        }
    }

    /// Whether more audits would soon tell.
    pub fn is_suspicious(&self) -> bool {
        self.is_suspicious.load(Relaxed)
    }

    /// `degraded` is the estimated loss among the batch's degraded answers, if it has any.
    pub fn add_batch(
        &self,
        texts: impl Iterator<Item = Observed> + Clone,
        degraded: Option<f64>,
    ) -> Vec<News> {
        let (mut state, mut count) = (self.state(), 0.0);
        for Observed { guess, given } in texts.clone() {
            count += 1.0;
            state.cheap += f64::from(given == Given::Cheaply);
            let answer =
                if let Given::ByTeacher(answer) = given { answer } else { Some(guess.answer) };
            let classes = answer.into_iter().flat_map(|answer| self.head.classes(answer));
            classes.for_each(|class| state.labelled[class] += 1.0);
        }
        state.add_texts(count, degraded, self.settings.window_texts);
        let mut has_learned = false;
        for Watch { class, control, .. } in &mut state.watches {
            let Some((evidence, _)) = control else { continue };
            for Observed { guess, given } in texts.clone() {
                let bucket = (guess.sureness > 0.0).then(|| bucket_of(guess.sureness));
                evidence.add_text(bucket);
                if let (Some(bucket), Given::ByTeacher(answer)) = (bucket, given) {
                    evidence.compare(bucket, is_lost(self.head, *class, guess, answer));
                    has_learned = true;
                }
            }
        }
        if has_learned { self.adjust(&mut state) } else { Vec::new() }
    }

    /// `answer` is the teacher's, to a text that was given `guess`.
    pub fn add_audit(&self, guess: Guess, answer: Option<usize>) -> Vec<News> {
        let (mut state, mut news) = (self.state(), Vec::new());
        // An audit may wait so long that its text would no longer get a cheap answer.
        let is_current =
            answers(guess.sureness, f32::from_bits(self.threshold.load(Relaxed)).into());
        let coverage = (state.cheap + 1.0) / (state.texts + 1.0);
        for at in 0..state.watches.len() {
            let (allowed, generous) = state.allowed(&state.watches[at]);
            let watch = &mut state.watches[at];
            let is_lost = is_lost(self.head, watch.class, guess, answer);
            if is_current && watch.alarm.hear(is_lost, generous / coverage) {
                watch.control = Some((Evidence::new(self.memory(allowed)), self.range.1));
                if !std::mem::replace(&mut watch.is_broken, true) {
                    news.push(News::Broken(watch.class));
                }
            } else if let Some((evidence, _)) = &mut watch.control {
                evidence.compare(bucket_of(guess.sureness), is_lost);
            }
        }
        let is_suspicious = state.watches.iter().any(|watch| watch.alarm.is_suspicious());
        self.is_suspicious.store(is_suspicious, Relaxed);
        news.extend(self.adjust(&mut state));
        news
    }

    fn adjust(&self, state: &mut State) -> Vec<News> {
        let (mut threshold, mut news) = (self.range.0, Vec::new());
        let is_repaying = state.calm_texts > CALM_WINDOW * self.settings.window_texts;
        let debt = if is_repaying { state.debt / self.settings.window_texts } else { 0.0 };
        for at in 0..state.watches.len() {
            let allowed = state.allowed(&state.watches[at]).0;
            let Watch { class, is_broken, control, .. } = &mut state.watches[at];
            let Some((evidence, own)) = control else { continue };
            let repaid = if class.is_none() { debt.min(MOST_REPAID * allowed) } else { 0.0 };
            let between_looks = WINDOWS_BETWEEN_LOOKS * self.settings.window_texts;
            if *is_broken && evidence.is_older(between_looks, allowed) {
                (*evidence, *own) = (Evidence::new(0.0), self.range.1);
            }
            evidence.memory = self.memory(allowed);
            *own = evidence.choose(*own, self.range, allowed - repaid);
            threshold = threshold.max(*own);
            // What steers has no threshold of its own to return to, so any that fits will do.
            let steers = class.is_none() && self.settings.steering.is_some();
            let is_mended = if steers { *own < self.range.1 } else { *own == self.range.0 };
            if is_mended && std::mem::take(is_broken) {
                news.push(News::Mended(*class));
                control.take_if(|_| !steers);
            }
        }
        self.threshold.store(threshold.to_bits(), Relaxed);
        self.is_broken.store(state.watches.iter().any(|watch| watch.is_broken), Relaxed);
        news
    }

    fn memory(&self, allowed: f64) -> f64 {
        (2.0 * self.settings.window_audits).max(LOSSES_REMEMBERED / allowed)
    }

    fn bar_at(&self, threshold: f32) -> Bar {
        match self.settings.steering {
            Some(_) => Bar::moved_to(threshold.into()),
            None => Bar { moved_to: None, at_least: threshold.into() },
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn add_texts(&mut self, count: f64, degraded: Option<f64>, window_texts: f64) {
        self.texts += count;
        while self.texts > 2.0 * RECENT_TEXTS {
            let counts = self.labelled.iter_mut().chain([&mut self.texts, &mut self.cheap]);
            counts.for_each(|count| *count = (*count / 2.0).floor());
        }
        let debt = if self.debt > 1e-9 { self.debt * (-count / window_texts).exp() } else { 0.0 };
        self.debt = debt + degraded.unwrap_or(0.0);
        self.calm_texts = degraded.map_or(self.calm_texts + count, |_| 0.0);
    }

    /// The share of all texts that may be lost under a bound: as estimated, and at the most.
    fn allowed(&self, watch: &Watch) -> (f64, f64) {
        let Some(class) = watch.class else { return (watch.bound, watch.bound) };
        // The texts of a class are those that were missed, and at most those that got its label.
        let share = |bound: f64, labelled: f64| {
            bound / (1.0 - bound).max(0.0) * labelled / (self.texts + 1.0)
        };
        let labelled = self.labelled[class];
        let at_most = labelled + 2.0 * labelled.sqrt() + 3.0;
        (
            share(watch.bound, labelled).max(LEAST_MEASURABLE),
            share(watch.leeway * watch.bound, at_most),
        )
    }
}

fn is_lost(head: Head, class: Option<usize>, guess: Guess, answer: Option<usize>) -> bool {
    match class {
        None => answer != Some(guess.answer),
        Some(class) => {
            answer.is_some_and(|it| head.has(it, class)) && !head.has(guess.answer, class)
        }
    }
}
