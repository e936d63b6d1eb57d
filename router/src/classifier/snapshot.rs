//! One version of a classifier's cascade, with what lives as long as it does.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use emb_gam_cascade::hold::Hold;
use emb_gam_cascade::teacher::{Facts, Reply};
use emb_gam_cascade::{Bar, Cascade, Sifter, Thresholds};
use emb_gam_core::calls::runs;
use emb_gam_site::Assembly;
use emb_gam_site::review::Corrections;
use tokio::sync::Semaphore;

use super::memory::Memory;
use super::recorder::Recorder;
use super::standing::Standing;
use crate::threads::{blocking, locked};

/// Scoring gives other requests a turn after this many seconds, by the tiers' own estimates.
const TURN_SECONDS: f64 = 1e-3;
const BYTES_PER_WORD: f64 = 6.0;
/// Enough for an encoder to share a pass among short texts.
const LEAST_BYTES_PER_TURN: usize = 768;
/// Tiers this slow would hold an async worker for a whole turn with one short text.
const COSTLY_SECONDS_PER_WORD: f64 = 2e-5;

/// Turns of costly tiers queue here, so that they take no more threads than there are cores.
static CORES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, Into::into)));

pub(crate) struct Snapshot {
    assembly: Assembly,
    pub(super) hold: Option<Arc<Hold>>,
    pub(super) standing: Arc<Mutex<Standing>>,
    pub(super) recorder: Option<Arc<Recorder>>,
    pub(super) memory: Option<Arc<Memory>>,
    pub(super) corrections: Option<Arc<Corrections>>,
    cannot_read_corrections: AtomicBool,
}

impl Deref for Snapshot {
    type Target = Assembly;

    fn deref(&self) -> &Assembly {
        &self.assembly
    }
}

impl Snapshot {
    /// What was seen of the `previous` cascade counts only if this one answers just as it does.
    pub(super) fn new(name: &str, assembly: Assembly, previous: Option<&Self>) -> Self {
        let holding = |it: &Assembly| {
            let promise = it.promise.clone()?;
            Some((it.settings.hold(&promise)?, promise, it.cascade.identity(Bar::default())))
        };
        let hold = match previous.filter(|old| holding(old) == holding(&assembly)) {
            Some(old) => old.hold.clone(),
            None => holding(&assembly)
                .map(|(how, promise, _)| Hold::new(&promise, &assembly.cascade, how).into()),
        };
        let answering = |it: &Assembly| (it.cascade.identity(Bar::default()), it.settings.shadow);
        let standing = match previous.filter(|old| answering(old) == answering(&assembly)) {
            Some(old) => old.standing.clone(),
            None => Mutex::new(Standing::new(assembly.cascade.labels().len())).into(),
        };
        // The teacher's logits come in the cascade's order.
        let teacher_of = |it: &Assembly| Facts {
            fingerprint: it
                .teacher_facts
                .as_ref()
                .map(|it| it.fingerprint.clone())
                .unwrap_or_default(),
            labels: it.cascade.labels().to_vec(),
            head: it.cascade.head(),
            ..Facts::default()
        };
        let keeping = |it: &Assembly| {
            (it.settings.capture.clone(), it.settings.keep_learning, teacher_of(it))
        };
        if let Some(why) = assembly
            .set_aside
            .as_ref()
            .filter(|_| previous.is_none_or(|old| old.set_aside != assembly.set_aside))
        {
            tracing::warn!(
                classifier = name,
                "it starts again, and the teacher answers every text until a new cascade is learned: {why}"
            );
        }
        if let Some(old) = previous.filter(|old| keeping(old) == keeping(&assembly)) {
            return Self {
                assembly,
                hold,
                standing,
                recorder: old.recorder.clone(),
                memory: old.memory.clone(),
                corrections: old.corrections.clone(),
                cannot_read_corrections: false.into(),
            };
        }
        let capture = assembly.settings.capture.as_ref();
        let recorder =
            capture.map(|config| Arc::new(Recorder::new(name, config, teacher_of(&assembly))));
        let memory = recorder
            .as_ref()
            .filter(|_| assembly.settings.keep_learning)
            .map(|it| Arc::new(it.restore_memory()));
        let (labels, head) = (assembly.cascade.labels(), assembly.cascade.head());
        let corrections = capture.map(|config| Corrections::new(config, name, labels, head).into());
        let cannot_read_corrections = false.into();
        let new = Self {
            assembly,
            hold,
            standing,
            recorder,
            memory,
            corrections,
            cannot_read_corrections,
        };
        new.refresh_corrections();
        new
    }

    /// Takes up those that another router or a command has stored.
    pub(crate) fn refresh_corrections(&self) {
        let failure = self.corrections.as_ref().and_then(|it| it.refresh().err());
        let had_failed = self.cannot_read_corrections.swap(failure.is_some(), Relaxed);
        if let Some(error) = failure.filter(|_| !had_failed) {
            tracing::error!("cannot read the corrections: {error:#}");
        }
    }

    /// Keeps the teacher's answers, if it has a capture. It takes whether each text is in the sample.
    pub(super) fn capture<'a>(&self, replies: impl Iterator<Item = (&'a str, &'a Reply, bool)>) {
        let Some(files) = &self.recorder else { return };
        let answers = replies
            .filter_map(|(text, reply, is_sampled)| Some((text, reply.answer()?, is_sampled)));
        files.label(&Vec::from_iter(answers), self.memory.as_deref());
    }

    /// The share of the texts that go into the sample.
    pub(super) fn sample_share(&self) -> f64 {
        let holding = self.cover.newest().ok().filter(|it| it.coverage > 0.0 && !self.is_broken());
        // Only a part of it is drawn for people, so a large one costs nothing.
        let holding = holding.filter(|_| !self.cascade.abstains());
        let Some(capture) = &self.settings.capture else { return 0.0 };
        // An expensive teacher's sample is learned from too, so at first it is all of the traffic.
        let is_expensive = self.teacher_facts.as_ref().is_some_and(Facts::is_expensive);
        match capture.sample_share {
            None if is_expensive && self.dictionary.is_none() => 1.0,
            _ => capture.share_to_sample(holding),
        }
    }

    /// The share of the cheap answers that the teacher checks.
    pub(super) fn audit_share(&self) -> f64 {
        let audit = self.settings.audit;
        if self.is_in_doubt() { audit.close_share } else { audit.share }
    }

    /// Where the hold has the thresholds now.
    pub(crate) fn bar(&self) -> Bar {
        self.hold.as_ref().map(|hold| hold.bar()).unwrap_or_default()
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.is_broken())
    }

    pub(crate) fn is_in_doubt(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.is_suspicious())
    }

    pub(crate) fn broken_classes(&self) -> Vec<usize> {
        self.hold.iter().flat_map(|hold| hold.broken_bounds()).flatten().collect()
    }

    pub(crate) fn standing(&self) -> MutexGuard<'_, Standing> {
        locked(&self.standing)
    }

    /// For when what was seen so far says nothing of what comes.
    pub(super) fn start_standing_anew(&self) {
        *self.standing() = Standing::new(self.cascade.labels().len());
    }

    /// The dictionary's, in force for classes that have none of their own.
    pub(crate) fn threshold(&self) -> f32 {
        self.cascade.needed(0, None, self.bar()) as f32
    }

    pub(crate) fn thresholds(&self, tier: usize) -> Option<Thresholds> {
        (tier < self.cascade.stages().len()).then(|| self.cascade.thresholds(tier, self.bar()))
    }

    /// Gives `work` the items a turn at a time, so that neither a large batch nor a costly tier
    /// holds up other requests. A text's bytes say how much work it is.
    pub(super) async fn in_turns<I, T>(
        self: &Arc<Self>,
        items: &[I],
        work: impl Fn(&mut Sifter<'_>, &[I]) -> T + Copy + Send + 'static,
        mut take: impl FnMut(T),
    ) where
        I: AsRef<str> + Clone + Send + 'static,
        T: Send + 'static,
    {
        let per_word = self.cascade.seconds_per_word();
        let bytes = ((BYTES_PER_WORD * TURN_SECONDS / per_word) as usize).max(LEAST_BYTES_PER_TURN);
        if per_word < COSTLY_SECONDS_PER_WORD {
            let mut sifter = self.cascade.sifter();
            for (turn, items) in runs(items, bytes).enumerate() {
                if turn > 0 {
                    tokio::task::yield_now().await;
                }
                take(work(&mut sifter, items));
            }
            return;
        }
        for items in runs(items, bytes) {
            let (core, snapshot, items) = (CORES.acquire().await, self.clone(), items.to_vec());
            let turn = move || {
                let _core = core;
                Ok(work(&mut Cascade::sifter(&snapshot.cascade), &items))
            };
            take(blocking(turn).await.expect("a tier returns its failures"));
        }
    }
}
