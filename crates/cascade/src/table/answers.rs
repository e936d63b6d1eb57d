//! The teacher's answers about one table. Each is paid for once, and counted.

use std::cell::{Cell, RefCell};
use std::path::Path;

use emb_gam_core::calls::without_repeats;
use emb_gam_core::fit::{AnswerCache, Progress};
use hashbrown::{HashMap, HashSet};

use super::pool::hash_of;
use crate::PatientTeacher;
use crate::teacher::{Facts, Reply};

/// The cache's index is in memory, so a run stops adding to it.
const MOST_KEPT: usize = 250_000;

#[derive(Debug, thiserror::Error)]
#[error("the next step would bring the teacher's calls to {0}")]
pub struct TooManyCalls(pub usize);

pub(super) struct Answers<'a> {
    pub(super) teacher: &'a PatientTeacher,
    cache: RefCell<AnswerCache>,
    /// What the cache does not keep, by the text's hash.
    unanswered: RefCell<HashSet<u64>>,
    truncated: RefCell<HashSet<u64>>,
    calls: Cell<usize>,
    max_calls: Option<usize>,
}

impl<'a> Answers<'a> {
    /// Checks, this once, that the teacher still gives the cached answers to `texts`.
    pub(super) fn open(
        teacher: &'a PatientTeacher,
        (folder, max_calls): (&Path, Option<usize>),
        texts: &[&str],
        progress: &dyn Progress,
    ) -> anyhow::Result<Self> {
        let Facts { fingerprint, labels, head, is_pinned, .. } = teacher.facts();
        let open = || AnswerCache::open(folder, fingerprint, labels, *head);
        let (cache, (unanswered, truncated, calls)) = (open()?.into(), Default::default());
        let answers = Self { teacher, cache, unanswered, truncated, calls, max_calls };
        let mut cached = Vec::new();
        for &text in texts.iter().filter(|_| !is_pinned) {
            cached.extend(answers.known(text)?.map(|_| text));
        }
        if !cached.is_empty() {
            let approve = |all: &[&str]| answers.spend(all.len() - answers.calls());
            teacher.cached_logits(&cached, folder, &approve, progress)?;
            answers.cache.replace(open()?);
        }
        Ok(answers)
    }

    pub(super) fn calls(&self) -> usize {
        self.calls.get()
    }

    /// A reply that costs nothing.
    pub(super) fn known(&self, text: &str) -> anyhow::Result<Option<Reply>> {
        let (hash, mut reply) = (hash_of(text), self.cache.borrow().get(text)?);
        if let Some(Reply::Answer(answer)) = &mut reply {
            answer.truncated = self.truncated.borrow().contains(&hash);
        }
        Ok(reply.or_else(|| self.unanswered.borrow().contains(&hash).then_some(Reply::Refused)))
    }

    /// One for each text. They are read back from the cache, which rounds them, so that a resumed
    /// run learns just what the first did.
    pub(super) fn ask(
        &self,
        texts: &[&str],
        progress: &dyn Progress,
    ) -> anyhow::Result<Vec<Reply>> {
        let mut new = Vec::new();
        for text in without_repeats(texts.iter().copied()).0 {
            new.extend(self.known(text)?.is_none().then_some(text));
        }
        let has_room = self.calls() < MOST_KEPT;
        self.spend(new.len())?;
        progress.start("Asking the teacher", new.len());
        let mut unkept = HashMap::new();
        if has_room {
            let keep = |start: usize, replies: &[Reply]| self.keep(&new[start..], replies);
            self.teacher.ask(&new, progress, keep)?;
        } else {
            unkept.extend(new.iter().copied().zip(self.teacher.replies_with(&new, progress)?));
        }
        let reply = |text: &&str| {
            Ok(self.known(text)?.or_else(|| unkept.get(text).cloned()).unwrap_or(Reply::Refused))
        };
        texts.iter().map(reply).collect()
    }

    fn keep(&self, texts: &[&str], replies: &[Reply]) -> anyhow::Result<()> {
        for (text, reply) in texts.iter().zip(replies) {
            match reply.answer() {
                Some(answer) if !answer.truncated => continue,
                Some(_) => self.truncated.borrow_mut().insert(hash_of(text)),
                None => self.unanswered.borrow_mut().insert(hash_of(text)),
            };
        }
        Ok(self.cache.borrow_mut().put(texts.iter().copied().zip(replies))?)
    }

    fn spend(&self, more: usize) -> anyhow::Result<()> {
        let calls = self.calls() + more;
        anyhow::ensure!(self.max_calls.is_none_or(|most| calls <= most), TooManyCalls(calls));
        self.calls.set(calls);
        Ok(())
    }
}
