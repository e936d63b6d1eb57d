//! A task that has been found, until a classifier serves it.

use std::time::Instant;

use emb_gam_llm::tasks::{Found, Sight, TaskFile};
use emb_gam_llm::{Heard, PassReason};

const MOST_LESSON_BYTES: usize = 2 << 20;

pub(crate) struct Newcomer {
    pub(crate) task: TaskFile,
    /// Each text with its label.
    pub(crate) lessons: Vec<(String, Option<String>)>,
    lesson_bytes: usize,
    pub(crate) reason: PassReason,
    /// When it was last offered to the configuration.
    pub(crate) offered: Option<Instant>,
}

impl From<Found> for Newcomer {
    fn from(Found { task, lessons, .. }: Found) -> Self {
        let lessons = lessons.into_iter().map(|(text, label)| (text, Some(label))).collect();
        Self { task, lessons, lesson_bytes: 0, reason: PassReason::Learning, offered: None }
    }
}

impl Newcomer {
    /// Says whether the request is its own.
    pub(super) fn hear(&mut self, Sight { request, slots }: Sight<'_>, heard: &Heard) -> bool {
        let Some(text) = self.task.text_in(slots) else { return false };
        let label = self.task.hear(text, request, heard);
        let counts = heard.outcome.teaches();
        if counts && self.reason == PassReason::Learning && self.lesson_bytes < MOST_LESSON_BYTES {
            self.lesson_bytes += text.len() + size_of::<[String; 2]>();
            self.lessons.push((text.to_owned(), label));
        }
        true
    }
}
