//! Shows the learning, and what it is about to spend.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use emb_gam_cascade::PatientTeacher;
use emb_gam_cascade::teacher::Facts;
use emb_gam_core::fit::Progress;
use emb_gam_site::learning::Observer;

use crate::output::thousands;
use crate::progress::Stages;
use crate::summary::bill_in_words;

pub(crate) struct Watch<'a> {
    is_cancelled: &'a AtomicBool,
    stages: Stages,
    max_calls: Option<usize>,
}

impl<'a> Watch<'a> {
    pub(crate) fn new(max_calls: Option<usize>, is_cancelled: &'a AtomicBool) -> Self {
        Self { stages: Stages::default(), max_calls, is_cancelled }
    }

    /// Clears the bar, so that something else can be printed.
    pub(crate) fn pause(&self) {
        self.stages.finish();
    }

    pub(crate) fn finish(&self, teacher: Option<&PatientTeacher>) {
        self.pause();
        if let Some(bill) = teacher.and_then(PatientTeacher::billed) {
            eprintln!("The teacher has reported {}.", bill_in_words(bill));
        }
    }
}

impl Progress for Watch<'_> {
    fn start(&self, stage: &str, steps: usize) {
        self.stages.start(stage, steps);
    }

    fn advance(&self, steps: usize) {
        self.stages.advance(steps);
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}

impl Observer for Watch<'_> {
    fn approve(&self, teacher: &Facts, texts: &[&str]) -> anyhow::Result<()> {
        let count = thousands(texts.len());
        if let Some(metered) = teacher.metered.filter(|_| !texts.is_empty()) {
            self.stages.finish();
            let bill = bill_in_words(metered.bill(texts));
            eprintln!(
                "Labelling will take {count} calls and {bill}. A run that is stopped resumes."
            );
        }
        ensure!(
            self.max_calls.is_none_or(|most| texts.len() <= most),
            "the teacher would have to label {count} texts, which is more than --max-calls; raise it, or give fewer texts"
        );
        Ok(())
    }
}
