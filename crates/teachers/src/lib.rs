//! The teachers that a cascade can stand in front of.
//!
//! A new kind is a module whose settings implement [`Kind`], and a variant of [`TeacherConfig`].

mod encoder;
mod function;
mod isolate;
mod language;
mod local;
mod pool;
mod proxied;
mod replica;
mod watch;
mod web;

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

pub use bert_fallback::server::MAX_EXPLAINED_TEXTS;
pub use bert_fallback::{Device, ModelOptions, Pooling, Precision, ZeroShot};
use emb_gam_cascade::PatientTeacher;
use emb_gam_cascade::teacher::{Expected, Facts, Teacher};
use emb_gam_serving::Tokens;
pub use encoder::{LoadedEncoder, shared_encoder, token_encoder};
pub use function::{Function, FunctionConfig};
pub use language::{ENGLISH_ENCODER, general_encoder, student_encoder};
pub use local::{LocalConfig, LocalModels, labels_and_head};
pub use proxied::{Endpoint, Task, TaskConfig, Upload};
pub use replica::RemoteConfig;
pub use reqwest::Url as WebUrl;
use tokio::runtime::{Builder, Runtime};
pub use web::llm::{Chat, Meter, Relayed};
pub use web::{LlmConfig, ProtocolConfig, WebConfig};

#[derive(Clone, Debug, PartialEq)]
pub enum TeacherConfig {
    Local(LocalConfig),
    Remote(RemoteConfig),
    Web(WebConfig),
    Function(FunctionConfig),
    Task(TaskConfig),
}

/// What the settings of any kind of teacher can do.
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
    /// If it is a proxy's task.
    pub task: Option<Arc<Task>>,
}

impl Opened {
    fn of(teacher: Arc<dyn Teacher>) -> Self {
        Self { teacher, tokens: None, chat: None, task: None }
    }
}

impl Deref for TeacherConfig {
    type Target = dyn Kind;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Local(kind) => kind,
            Self::Remote(kind) => kind,
            Self::Web(kind) => kind,
            Self::Function(kind) => kind,
            Self::Task(kind) => kind,
        }
    }
}

impl TeacherConfig {
    /// The model in this process, if that is what it is.
    pub fn local(&self) -> Option<&LocalConfig> {
        if let Self::Local(local) = self { Some(local) } else { None }
    }

    /// Gives a model in this process those of `options` that are not the default.
    pub fn override_options(&mut self, options: &ModelOptions) {
        let Self::Local(LocalConfig { options: own, .. }) = self else { return };
        let ModelOptions { revision, precision, device, threads, ort_library, zero_shot } =
            options.clone();
        own.revision = revision.or(own.revision.take());
        own.precision = if precision == Precision::default() { own.precision } else { precision };
        own.device = if device == Device::default() { own.device } else { device };
        if zero_shot != ZeroShot::default() {
            own.zero_shot = zero_shot;
        }
        own.threads = threads.or(own.threads);
        own.ort_library = ort_library.or(own.ort_library.take());
    }

    /// For a program that has no runtime of its own, and serves nobody.
    pub fn open_patient(&self, expected: Option<Expected>) -> anyhow::Result<PatientTeacher> {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
            let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
            runtime.expect("a thread can be started")
        });
        anyhow::ensure!(
            !matches!(self, Self::Task(_)),
            "this is a proxy's task, whose LLM only its own clients can ask"
        );
        let mut config = self.clone();
        if let Self::Local(local) = &mut config {
            local.max_queued_texts = None;
        }
        let opened = RUNTIME.block_on(config.open("", expected, &mut LocalModels::default()))?;
        PatientTeacher::new(opened.teacher, RUNTIME.handle().clone())
    }
}
