//! All of a router's classifiers, and the files that they are loaded from.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use emb_gam_proto::v1::ClassifyResponse;
use emb_gam_serving::{Lifecycle, Security, ServerTls, Tokens};
use emb_gam_teachers::{LocalModels, Opened};

use crate::classifier::{Batch, Classifier, Tuning};
use crate::config::{Config, DEFAULT_CLASSIFIER};
use crate::fallback::Fallback;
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
        let mut models = LocalModels::default();
        let mut classifiers = BTreeMap::new();
        for (name, tuning) in tunings {
            let opened = open_teacher(config, &name, &tuning, &mut models).await;
            let fallback =
                Fallback::new(opened.map_err(about(&name))?, config.limits, lifecycle.clone());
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

    /// Puts in force each token file, and the TLS files, that can be read. Fails if any cannot.
    pub(crate) fn reread_credentials(&self, config: &Config) -> anyhow::Result<()> {
        let of_pools = self.classifiers.iter().filter_map(|(name, classifier)| {
            let file = config.classifiers[name].fallback.as_ref()?.token_file()?;
            Some((file, classifier.fallback().tokens()?))
        });
        let tokens = of_pools.chain(config.token_file.as_ref().zip(self.security.tokens.clone()));
        let tokens =
            tokens.map(|(file, in_force)| Tokens::load(file).map(|new| in_force.replace(&new)));
        let tls = self.security.tls.iter().map(|tls| tls.reread().context("tls"));
        tokens.chain(tls).reduce(Result::and).unwrap_or(Ok(()))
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

async fn open_teacher(
    config: &Config,
    name: &str,
    tuning: &Tuning,
    models: &mut LocalModels,
) -> anyhow::Result<Option<Opened>> {
    tuning.prepare_capture()?;
    let Some(teacher) = config.teacher(name) else { return Ok(None) };
    let opened = teacher.open(name, Some(tuning.expected()), models).await?;
    let known = if teacher.local().is_some() {
        opened.teacher.seen().pop()
    } else {
        teacher.facts(true)?
    };
    known.iter().try_for_each(|model| tuning.check_teacher(model))?;
    Ok(Some(opened))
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
