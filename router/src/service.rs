//! All of a router's classifiers, and the files that they are loaded from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use emb_gam_proto::v1::ClassifyResponse;
use emb_gam_serving::{Lifecycle, Security, ServerTls, Tokens};

use crate::classifier::{Batch, Classifier, Tuning};
use crate::config::{Config, DEFAULT_CLASSIFIER, FallbackConfig, LocalConfig};
use crate::fallback::{Backend, Connector, Fallback, LocalModel, Pool};
use crate::labels::ClassOrder;
use crate::limits::Limits;
use crate::refusal::Refusal;

pub(crate) struct Service {
    classifiers: BTreeMap<String, Arc<Classifier>>,
    pub(crate) limits: Limits,
    pub(crate) security: Security,
    pub(crate) lifecycle: Lifecycle,
}

impl Service {
    /// Reads every dictionary before any model, so that the quick errors come first.
    pub(crate) async fn load(config: &Config, lifecycle: Lifecycle) -> anyhow::Result<Self> {
        let security = load_security(config)?;
        let tunings = blocking({
            let config = config.clone();
            move || load_tunings(&config, |_| None)
        })
        .await?;
        let mut models = Vec::new();
        let mut classifiers = BTreeMap::new();
        for (name, tuning) in tunings {
            let backend = async {
                tuning.prepare_capture()?;
                load_backend(config, &name, &tuning, &mut models).await
            };
            let backend = backend.await.map_err(about(&name))?;
            let fallback = Fallback::new(backend, tuning.sorted_labels(), config.limits);
            let classifier = Classifier::new(&name, tuning, fallback, config.limits);
            classifiers.insert(name, Arc::new(classifier));
        }
        Ok(Self { classifiers, limits: config.limits, security, lifecycle })
    }

    pub(crate) fn classifiers(&self) -> impl Iterator<Item = &Arc<Classifier>> {
        self.classifiers.values()
    }

    /// An empty name means the top-level classifier, or the only one.
    pub(crate) fn classifier(&self, name: &str) -> Result<&Classifier, Refusal> {
        let found = match name {
            "" if self.classifiers.len() == 1 => self.classifiers().next(),
            "" => self.classifiers.get(DEFAULT_CLASSIFIER),
            name => self.classifiers.get(name),
        };
        found.map(Arc::as_ref).ok_or_else(|| Refusal::UnknownClassifier(self.names().join(", ")))
    }

    /// The way in for every protocol.
    pub(crate) async fn classify(
        &self,
        name: &str,
        batch: Batch,
    ) -> Result<ClassifyResponse, Refusal> {
        let _working = self.lifecycle.working();
        self.classifier(name)?.classify(batch).await
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.classifiers.keys().cloned().collect()
    }

    /// The tokens in force, each with the file that it came from.
    pub(crate) fn token_files(&self, config: &Config) -> Vec<(PathBuf, Tokens)> {
        let of_pools = self.classifiers.iter().filter_map(|(name, classifier)| {
            match (&config.classifiers[name].fallback, classifier.fallback().backend()) {
                (FallbackConfig::Remote(remote), Backend::Remote(pool)) => {
                    remote.token_file.clone().zip(pool.connector().tokens.clone())
                }
                _ => None,
            }
        });
        of_pools.chain(config.token_file.clone().zip(self.security.tokens.clone())).collect()
    }
}

pub(crate) fn load_security(config: &Config) -> anyhow::Result<Security> {
    let tls = config.tls.as_ref();
    let tls = tls.map(|files| ServerTls::load(&files.cert, &files.key, files.client_ca.as_deref()));
    Ok(Security {
        tls: tls.transpose().context("tls")?,
        tokens: config.token_file.as_deref().map(Tokens::load).transpose()?,
    })
}

pub(crate) fn load_tunings(
    config: &Config,
    previous: impl Fn(&str) -> Option<Arc<Tuning>>,
) -> anyhow::Result<Vec<(String, Tuning)>> {
    let load = |name: &String| {
        let tuning = Tuning::load(config, name, previous(name).as_deref()).map_err(about(name))?;
        Ok((name.clone(), tuning))
    };
    config.classifiers.keys().map(load).collect()
}

/// Classifiers that name the same model with the same options share it through `models`.
async fn load_backend(
    config: &Config,
    name: &str,
    tuning: &Tuning,
    models: &mut Vec<(LocalConfig, Arc<LocalModel>)>,
) -> anyhow::Result<Backend> {
    match &config.classifiers[name].fallback {
        FallbackConfig::None => Ok(Backend::None),
        FallbackConfig::Remote(remote) => {
            let connector = Connector::load(remote, tuning.sorted_labels()).context("fallback")?;
            Ok(Backend::Remote(Pool::start(name, &remote.endpoints, connector).await))
        }
        FallbackConfig::Local(local) => {
            let model = match models.iter().find(|(loaded, _)| loaded == local) {
                Some((_, model)) => model.clone(),
                None => {
                    tracing::info!("loading {}", local.model);
                    let (wanted, precision) = (local.clone(), config.precision);
                    Arc::new(blocking(move || LocalModel::load(&wanted, precision)).await?)
                }
            };
            check_labels(tuning, &local.model, model.labels())?;
            models.push((local.clone(), model.clone()));
            Ok(Backend::Local(model))
        }
    }
}

pub(crate) fn check_labels(tuning: &Tuning, model: &str, labels: &[String]) -> anyhow::Result<()> {
    let (file, ours): (&Path, _) = (&tuning.settings.dictionary, tuning.dictionary.labels());
    ClassOrder::between(labels, ours).map(drop).ok_or_else(|| {
        anyhow!(
            "the dictionary {} has the labels {ours:?}, but {model} has {labels:?}: fit a \
             dictionary with this model",
            file.display()
        )
    })
}

/// Says which classifier an error is about, where there can be any doubt.
pub(crate) fn about(name: &str) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| match name {
        DEFAULT_CLASSIFIER => error,
        name => error.context(format!("classifiers.{name}")),
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
