//! The teachers that a cascade can stand in front of. Internal to emb-gam: not a stable API.
//!
//! A new kind is a module that implements [`Teacher`], and a variant of [`TeacherConfig`].
#![doc(hidden)]

mod encoder;
mod local;
mod pool;
mod replica;
mod watch;
mod web;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::Context;
pub use bert_fallback::server::MAX_EXPLAINED_TEXTS;
pub use bert_fallback::{Device, ModelOptions, Precision};
use emb_gam_cascade::PatientTeacher;
use emb_gam_cascade::teacher::{Expected, Facts, Teacher};
use emb_gam_serving::Tokens;
pub use encoder::{GENERAL_ENCODER, LoadedEncoder, token_encoder};
pub use local::{LocalConfig, LocalModels, labels_and_head};
pub use replica::RemoteConfig;
pub use reqwest::Url as WebUrl;
use tokio::runtime::{Builder, Runtime};
pub use web::{Chat, LlmConfig, ProtocolConfig, Recognised, Relayed, WebConfig};

use crate::pool::Pool;
use crate::replica::Connector;

#[derive(Clone, Debug, PartialEq)]
pub enum TeacherConfig {
    Local(LocalConfig),
    Remote(RemoteConfig),
    Web(WebConfig),
}

pub struct Opened {
    pub teacher: Arc<dyn Teacher>,
    /// What it presents to its servers, from [`TeacherConfig::token_file`].
    pub tokens: Option<Tokens>,
    /// If it is an LLM.
    pub chat: Option<Arc<Chat>>,
}

impl TeacherConfig {
    /// The model in this process, if that is what it is.
    pub fn local(&self) -> Option<&LocalConfig> {
        match self {
            Self::Local(local) => Some(local),
            Self::Remote(_) | Self::Web(_) => None,
        }
    }

    /// Gives a model in this process those of `options` that are not the default.
    pub fn override_options(&mut self, options: &ModelOptions) {
        let Self::Local(LocalConfig { options: own, .. }) = self else { return };
        let ModelOptions { revision, precision, device, threads, ort_library } = options.clone();
        own.revision = revision.or(own.revision.take());
        own.precision = if precision == Precision::default() { own.precision } else { precision };
        own.device = if device == Device::default() { own.device } else { device };
        own.threads = threads.or(own.threads);
        own.ort_library = ort_library.or(own.ort_library.take());
    }

    pub fn token_file(&self) -> Option<&PathBuf> {
        match self {
            Self::Local(_) => None,
            Self::Remote(remote) => remote.token_file.as_ref(),
            Self::Web(web) => web.token_file.as_ref(),
        }
    }

    /// What is known of it without running or calling it. A model's weights are read only if
    /// `with_fingerprint`.
    pub fn facts(&self, with_fingerprint: bool) -> anyhow::Result<Option<Facts>> {
        match self {
            Self::Local(LocalConfig { model, options, .. }) => {
                let (labels, head) = labels_and_head(model, options)?;
                let fingerprint =
                    with_fingerprint.then(|| bert_fallback::model_fingerprint(model, options));
                let fingerprint = fingerprint.transpose()?.unwrap_or_default();
                Ok(Some(Facts {
                    name: model.clone(),
                    fingerprint,
                    labels,
                    head,
                    ..Facts::default()
                }))
            }
            Self::Remote(_) => Ok(None),
            Self::Web(web) => web.facts(),
        }
    }

    /// Reads its model or its credentials, and calls no teacher.
    pub fn check_files(&self) -> anyhow::Result<()> {
        match self {
            Self::Local(local) => Ok(bert_fallback::check_model(&local.model, &local.options)?),
            Self::Remote(remote) => Connector::load(remote, None).map(drop).context("fallback"),
            Self::Web(web) => web.check_files().context("fallback"),
        }
    }

    /// `classifier` names its metrics. Without `expected`, any model will do.
    pub async fn open(
        &self,
        classifier: &str,
        expected: Option<Expected>,
        models: &mut LocalModels,
    ) -> anyhow::Result<Opened> {
        match self {
            Self::Local(local) => Ok(Opened {
                teacher: Arc::new(models.teacher(local, expected).await?),
                tokens: None,
                chat: None,
            }),
            Self::Remote(remote) => {
                let connector = Connector::load(remote, expected).context("fallback")?;
                let tokens = connector.tokens.clone();
                let teacher = Pool::start(classifier, &remote.endpoints, connector).await;
                Ok(Opened { teacher, tokens, chat: None })
            }
            Self::Web(web) => web.open(classifier, expected).context("fallback"),
        }
    }

    /// For a program that has no runtime of its own, and serves nobody.
    pub fn open_patient(&self, expected: Option<Expected>) -> anyhow::Result<PatientTeacher> {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
            let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
            runtime.expect("a thread can be started")
        });
        let mut config = self.clone();
        if let Self::Local(local) = &mut config {
            local.max_queued_texts = None;
        }
        let opened = RUNTIME.block_on(config.open("", expected, &mut LocalModels::default()))?;
        PatientTeacher::new(opened.teacher, RUNTIME.handle().clone())
    }
}
