//! Watches all the replies to one template, to see whether they are a closed set.

use std::collections::{HashMap, HashSet};

use super::classes::Classes;
use super::file::TaskFile;
use super::naming::Naming;
use super::sightings::Exchange;
use super::template::Template;
use crate::digest::Digest;
use crate::reason::PassReason;
use crate::wire::{Said, Usage};

const FEWEST_TEXTS: usize = 32;
/// Then it starts again, in case the replies have changed.
const MOST_TEXTS: usize = 1500;
/// The share of replies that have come before estimates how often the next one will have.
const CLOSED: f64 = 0.85;
/// Even among the most classes, this share repeats within the first texts, and half within this many.
const FREE: (f64, usize) = (0.05, 400);
const MOST_LESSON_BYTES: usize = 1 << 20;

/// A new task, and the texts that showed it, each with its label.
pub struct Found {
    pub task: TaskFile,
    pub lessons: Vec<(String, String)>,
    pub texts: usize,
}

pub(super) struct Trial {
    pub(super) mark: Option<Template>,
    pub(super) template: Template,
    pub(super) classes: Classes,
    pub(super) lessons: Vec<(String, String)>,
    lesson_bytes: usize,
    texts: HashSet<Digest>,
    /// The texts that got each label.
    counts: HashMap<Digest, usize>,
    naming: Naming,
    /// As of the last time that there were enough texts to say.
    pub(super) reason: PassReason,
}

impl Trial {
    pub(super) fn new(mark: Option<Template>, template: Template, first: &[Exchange]) -> Self {
        let mut trial = Self::blank(mark, template, Naming::usual(first.iter().map(|it| &it.said)));
        for Exchange { turn, said, limit, usage } in first {
            trial.hear(turn, Some(said), *limit, *usage);
        }
        trial
    }

    fn blank(mark: Option<Template>, template: Template, naming: Naming) -> Self {
        let (lessons, lesson_bytes, texts, counts) = Default::default();
        let (classes, reason) = (Classes::new(naming.clone()), PassReason::NoTask);
        Self { mark, template, classes, lessons, lesson_bytes, texts, counts, naming, reason }
    }

    /// Says whether it is now a task.
    pub(super) fn hear(
        &mut self,
        turn: &str,
        said: Option<&Said>,
        limit: Option<u64>,
        usage: Option<Usage>,
    ) -> bool {
        if self.texts.len() >= MOST_TEXTS {
            let fresh = Self::blank(self.mark.take(), self.template.clone(), self.naming.clone());
            *self = Self { reason: self.reason, ..fresh };
        }
        let text = self.template.text_in(turn).unwrap_or(turn);
        if !self.texts.insert(Digest::of([text])) {
            return false;
        }
        if let Some(label) = said.and_then(|said| self.classes.hear(text, said, limit, usage)) {
            *self.counts.entry(Digest::of([label.to_lowercase()])).or_default() += 1;
            if self.reason != PassReason::FreeText && self.lesson_bytes < MOST_LESSON_BYTES {
                self.lesson_bytes += text.len() + label.len();
                self.lessons.push((text.to_owned(), label));
            }
        }
        let (texts, classes) = (self.texts.len(), self.classes.labels());
        let count = |label: &String| self.counts.get(&Digest::of([label.to_lowercase()]));
        let closed = classes.iter().filter_map(count).sum::<usize>() as f64 / texts as f64;
        self.reason = match closed >= CLOSED {
            _ if texts < FEWEST_TEXTS => self.reason,
            true if classes.len() >= 2 => return true,
            true => PassReason::OneReply,
            false if closed < FREE.0 || texts >= FREE.1 => PassReason::FreeText,
            false => PassReason::NoTask,
        };
        if self.reason == PassReason::FreeText {
            (self.lessons, self.lesson_bytes) = Default::default();
        }
        false
    }

    pub(super) fn texts(&self) -> usize {
        self.texts.len()
    }

    pub(super) fn bytes(&self) -> usize {
        2 * self.template.bytes()
            + self.lesson_bytes
            + 200 * self.texts.len()
            + 1024 * self.classes.labels().len()
    }
}
