//! The teacher and the encoders that a learner works with.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use emb_gam_cascade::learn::{Encoders, Learner};
use emb_gam_cascade::teacher::Facts;
use emb_gam_cascade::{Head, PatientTeacher, Promise};
use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::fit::{Encoder, Progress};
use emb_gam_teachers::{
    ENGLISH_ENCODER, LoadedEncoder, ModelOptions, Pooling, TeacherConfig, general_encoder,
    student_encoder, token_encoder,
};

/// How to learn, apart from what is promised.
#[derive(Clone)]
pub struct Recipe {
    /// Embeds words and n-grams, in place of the teacher or the general encoder.
    pub embedder: Option<String>,
    /// For embeddings and the teacher's answers.
    pub cache_folder: PathBuf,
    pub options: ModelOptions,
    pub wants_student: bool,
    /// How many texts to make for each one that is learned from; `None` for as many as pay.
    pub made_texts: Option<f64>,
}

/// Follows the learning, and may cancel it.
pub trait Observer: Progress {
    /// Hears of the texts that the teacher is about to be asked about, and may refuse.
    fn approve(&self, _teacher: &Facts, _texts: &[&str]) -> anyhow::Result<()> {
        Ok(())
    }
}

pub struct Workshop {
    /// Of the teacher, or of whoever gave the logged labels.
    pub facts: Facts,
    /// `None` if it must not be called.
    pub teacher: Option<PatientTeacher>,
    encoder: LoadedEncoder,
    /// Takes the place of the English one, once texts have needed it.
    multilingual: OnceLock<LoadedEncoder>,
    recipe: Recipe,
}

impl Default for Recipe {
    fn default() -> Self {
        let (cache_folder, options) = (emb_gam_core::cache_folder("fit"), ModelOptions::default());
        Self { embedder: None, cache_folder, options, wants_student: true, made_texts: Some(0.0) }
    }
}

impl Workshop {
    /// Loads or reaches the teacher.
    pub fn open(config: &TeacherConfig, recipe: Recipe) -> anyhow::Result<Self> {
        match config {
            TeacherConfig::Task(_) => Self::for_logged(config, recipe),
            _ => Self::with_teacher(config, config.open_patient(None)?, recipe),
        }
    }

    pub fn with_teacher(
        config: &TeacherConfig,
        teacher: PatientTeacher,
        recipe: Recipe,
    ) -> anyhow::Result<Self> {
        Self::new(Some(config), teacher.facts().clone(), Some(teacher), recipe)
    }

    /// For a teacher's past answers. It is reached only if nothing else can say what it is.
    pub fn for_logged(config: &TeacherConfig, recipe: Recipe) -> anyhow::Result<Self> {
        let reached = || anyhow::Ok(config.open_patient(None)?.facts().clone());
        Self::new(Some(config), config.facts(true)?.map_or_else(reached, Ok)?, None, recipe)
    }

    /// For a file's own labels, with no teacher behind them.
    pub fn for_labels((labels, head): (Vec<String>, Head), recipe: Recipe) -> anyhow::Result<Self> {
        Self::new(
            None,
            Facts { name: "the file".into(), labels, head, ..Facts::default() },
            None,
            recipe,
        )
    }

    /// For labels that come unasked: from people who review, or from a proxy's LLM.
    pub fn without_teacher(labeller: Facts, recipe: Recipe) -> anyhow::Result<Self> {
        Self::new(None, labeller, None, recipe)
    }

    fn new(
        config: Option<&TeacherConfig>,
        facts: Facts,
        teacher: Option<PatientTeacher>,
        mut recipe: Recipe,
    ) -> anyhow::Result<Self> {
        if config.and_then(TeacherConfig::local).is_none() {
            // Its time is not ours to spend.
            recipe.made_texts.get_or_insert(0.0);
        }
        let (folder, options) = (recipe.cache_folder.clone(), &recipe.options);
        let encoder = match &recipe.embedder {
            Some(name) => LoadedEncoder::load(name, Pooling::Mean, folder, &options.unpinned()),
            None => LoadedEncoder::for_teacher(config, &facts, folder, options),
        };
        let encoder = encoder.context("cannot load the embedder")?;
        Ok(Self { facts, teacher, encoder, multilingual: OnceLock::new(), recipe })
    }

    /// `work` runs on the rayon pool that this is called in.
    pub fn with_learner<T>(
        &self,
        promise: &Promise,
        observer: &dyn Observer,
        work: impl FnOnce(Learner<'_>) -> T,
    ) -> T {
        work(Learner {
            facts: &self.facts,
            teacher: self.teacher.as_ref(),
            approve: &|texts| observer.approve(&self.facts, texts),
            encoders: self,
            cache_folder: &self.recipe.cache_folder,
            promise,
            attempt: None,
            earlier: None,
            wants_student: self.recipe.wants_student,
            made_texts: self.recipe.made_texts,
            progress: observer,
        })
    }
}

impl Encoders for Workshop {
    fn is_teacher(&self) -> bool {
        self.encoder.encoder().ends_with_logits
    }

    fn of_ngrams(&self, texts: &[&str]) -> anyhow::Result<Encoder<'_>> {
        if self.recipe.embedder.is_some() || self.is_teacher() {
            return Ok(self.encoder.encoder());
        }
        let encoder = match (general_encoder(texts)?, self.multilingual.get()) {
            (ENGLISH_ENCODER, _) => &self.encoder,
            (_, Some(loaded)) => loaded,
            (name, None) => {
                let Recipe { cache_folder, options, .. } = &self.recipe;
                let (folder, options) = (cache_folder.clone(), options.unpinned());
                let loaded = LoadedEncoder::load(name, Pooling::Mean, folder, &options)?;
                self.multilingual.get_or_init(|| loaded)
            }
        };
        Ok(encoder.encoder())
    }

    fn of_tokens(&self, texts: &[&str]) -> anyhow::Result<Arc<dyn TokenEncoder>> {
        let Some(name) = &self.recipe.embedder else {
            return token_encoder(student_encoder(texts, &self.facts)?);
        };
        // A student names its encoder, and is loaded from other folders than this.
        let folder = Path::new(name).canonicalize();
        token_encoder(folder.as_ref().ok().and_then(|folder| folder.to_str()).unwrap_or(name))
    }
}
