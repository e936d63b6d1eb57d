//! What the settings of any kind of teacher can do.

use std::path::PathBuf;
use std::sync::Arc;

use bert_fallback::ModelOptions;
use bert_fallback::server::Model;
use emb_gam_cascade::teacher::{Expected, Facts, Teacher};
use emb_gam_serving::Tokens;

use crate::web::llm::Chat;

#[async_trait::async_trait]
pub trait Kind: Sync {
    /// `classifier` names its metrics. Without `expected`, any model will do.
    async fn open(
        &self,
        classifier: &str,
        expected: Option<Expected>,
        models: &mut LocalModels,
    ) -> anyhow::Result<Opened>;

    /// Reads its model or its credentials, and calls no teacher.
    fn check_files(&self) -> anyhow::Result<()>;

    /// What is known of it without running or calling it. Weights are read only for a fingerprint.
    fn facts(&self, _with_fingerprint: bool) -> anyhow::Result<Option<Facts>> {
        Ok(None)
    }

    fn token_file(&self) -> Option<&PathBuf> {
        None
    }
}

pub struct Opened {
    pub teacher: Arc<dyn Teacher>,
    /// What it presents to its servers, from [`Kind::token_file`].
    pub tokens: Option<Tokens>,
    /// If it is an LLM.
    pub chat: Option<Arc<Chat>>,
}

/// Lets classifiers that name the same model, options and length of queue share it.
#[derive(Default)]
pub struct LocalModels(pub(crate) Vec<(ModelKey, Arc<Model>)>);

type ModelKey = (String, ModelOptions, Option<usize>);
