//! Shows the learning, and what it is about to spend.

use anyhow::ensure;
use emb_gam_cascade::PatientTeacher;
use emb_gam_cascade::teacher::Facts;
use emb_gam_core::fit::Progress;
use emb_gam_site::learning::{Observer, Workshop};

use crate::output::thousands;
use crate::progress::Stages;
use crate::summary::bill_in_words;

pub(super) struct Watch {
    stages: Stages,
    max_calls: Option<usize>,
}

impl Watch {
    pub(super) fn new(max_calls: Option<usize>) -> Self {
        Self { stages: Stages::default(), max_calls }
    }

    pub(super) fn finish(&self, workshop: &Workshop) {
        self.stages.finish();
        if let Some(bill) = workshop.teacher.as_ref().and_then(PatientTeacher::billed) {
            eprintln!("The teacher has reported {}.", bill_in_words(bill));
        }
    }
}

impl Progress for Watch {
    fn start(&self, stage: &str, steps: usize) {
        self.stages.start(stage, steps);
    }

    fn advance(&self, steps: usize) {
        self.stages.advance(steps);
    }
}

impl Observer for Watch {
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
            "the model would have to label {count} texts, which is more than --max-calls; raise it, or give fewer texts"
        );
        Ok(())
    }
}
