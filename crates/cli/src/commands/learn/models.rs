//! The teacher and the encoders that a learner works with.

use anyhow::{Context, ensure};
use bert_fallback::Pooling;
use emb_gam_cascade::learn::Learner;
use emb_gam_cascade::teacher::Facts;
use emb_gam_cascade::{PatientTeacher, Promise};
use emb_gam_teachers::{GENERAL_ENCODER, LoadedEncoder, TeacherConfig, token_encoder};

use super::Args;
use crate::pages::thousands;
use crate::progress::Stages;
use crate::summary::bill_in_words;

pub(super) struct Models {
    pub(super) facts: Facts,
    teacher: Option<PatientTeacher>,
    encoder: LoadedEncoder,
    stages: Stages,
}

impl Models {
    /// Without a teacher, `own_labels` are the classes.
    pub(super) fn load(
        args: &Args,
        config: Option<&TeacherConfig>,
        own_labels: Vec<String>,
    ) -> anyhow::Result<Self> {
        let known = match config {
            Some(config) if args.logged_labels => config.facts(true)?,
            Some(_) => None,
            None => Some(Facts { name: "the file".into(), labels: own_labels, ..Facts::default() }),
        };
        let teacher = config
            .filter(|_| known.is_none())
            .map(|config| config.open_patient(None))
            .transpose()?;
        let facts = known
            .or(teacher.as_ref().map(|one| one.facts().clone()))
            .expect("it is one or the other");
        let (folder, options) = (args.cache.folder(), &args.options);
        let encoder = match &args.embedder {
            Some(name) => LoadedEncoder::load(name, Pooling::Mean, folder, &options.unpinned()),
            None => LoadedEncoder::for_teacher(config, &facts, folder, options),
        };
        let encoder = encoder.context("cannot load the embedder (name another with --embedder)")?;
        let teacher = teacher.filter(|_| !args.logged_labels);
        Ok(Self { facts, teacher, encoder, stages: Stages::default() })
    }

    pub(super) fn with_learner<T>(
        &self,
        args: &Args,
        promise: &Promise,
        work: impl FnOnce(&Learner<'_>) -> T,
    ) -> T {
        // A student names its encoder, and is loaded from other folders than this.
        let encoder = args.embedder.as_deref().unwrap_or(GENERAL_ENCODER);
        let folder = std::path::Path::new(encoder).canonicalize();
        let encoder = folder.as_ref().ok().and_then(|folder| folder.to_str()).unwrap_or(encoder);
        let result = work(&Learner {
            facts: &self.facts,
            teacher: self.teacher.as_ref(),
            approve: &|texts| self.approve(texts, args.max_calls),
            encoder: &self.encoder.encoder(),
            token_encoder: &|| token_encoder(encoder),
            promise,
            wants_student: !args.no_student,
            made_texts: args.made_texts,
            progress: &self.stages,
        });
        self.stages.finish();
        if let Some(bill) = self.teacher.as_ref().and_then(PatientTeacher::billed) {
            eprintln!("The teacher has reported {}.", bill_in_words(bill));
        }
        result
    }

    fn approve(&self, texts: &[&str], max_calls: Option<usize>) -> anyhow::Result<()> {
        let count = thousands(texts.len());
        if let Some(metered) = self.facts.metered.filter(|_| !texts.is_empty()) {
            self.stages.finish();
            let bill = bill_in_words(metered.bill(texts));
            eprintln!(
                "Labelling will take {count} calls and {bill}. A run that is stopped resumes."
            );
        }
        ensure!(
            max_calls.is_none_or(|most| texts.len() <= most),
            "the model would have to label {count} texts, which is more than --max-calls; raise it, or give fewer texts"
        );
        Ok(())
    }
}
