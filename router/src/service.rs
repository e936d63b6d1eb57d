//! All of a router's classifiers, and the files that they are loaded from.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use emb_gam_proto::v1::ClassifyResponse;
use emb_gam_serving::{Lifecycle, Security, ServerTls, Tokens};
use emb_gam_site::config::DEFAULT_CLASSIFIER;
use emb_gam_site::{Assembly, Config, about};
use emb_gam_teachers::LocalModels;

use crate::classifier::{Batch, Classifier};
use crate::limits::{LimitChecks, Limits};
use crate::passes::Passes;
use crate::proxy::Proxy;
use crate::refusal::Refusal;
use crate::threads::blocking;

pub(crate) const PAGE: &str = "/ui";

pub(crate) struct Service {
    classifiers: ArcSwap<BTreeMap<String, Arc<Classifier>>>,
    /// Classifiers that name the same model share it.
    models: tokio::sync::Mutex<LocalModels>,
    pub(crate) limits: Limits,
    pub(crate) security: Security,
    pub(crate) lifecycle: Lifecycle,
    has_rejected_reload: AtomicBool,
    pub(crate) passes: Passes,
    pub(crate) proxy: Option<Proxy>,
}

impl Service {
    /// Reads every dictionary before any model, so that the quick errors come first.
    pub(crate) async fn load(config: &Config, lifecycle: Lifecycle) -> anyhow::Result<Self> {
        let (security, limits) = (load_security(config)?, config.limits);
        let service = Self {
            classifiers: Default::default(),
            models: Default::default(),
            limits,
            security,
            lifecycle,
            has_rejected_reload: false.into(),
            passes: Passes::default(),
            proxy: config.proxy.clone().map(Proxy::new).transpose()?,
        };
        let config = config.clone();
        for (name, assembly) in blocking(move || assemble(&config, |_| None)).await? {
            service.add(service.open(&name, assembly).await?);
        }
        Ok(service)
    }

    pub(crate) async fn open(
        &self,
        name: &str,
        assembly: Assembly,
    ) -> anyhow::Result<Arc<Classifier>> {
        let models = &mut *self.models.lock().await;
        let opened = Classifier::open(name, assembly, models, self.limits, &self.lifecycle);
        opened.await.map(Arc::new).map_err(about(name))
    }

    /// In place of any with its name.
    pub(crate) fn add(&self, classifier: Arc<Classifier>) {
        let audits =
            classifier.retired.clone().run_until_cancelled_owned(classifier.clone().run_audits());
        self.lifecycle.spawn(async { audits.await.unwrap_or_default() });
        let mut all = BTreeMap::clone(&self.classifiers.load());
        if let Some(replaced) = all.insert(classifier.name().to_owned(), classifier.clone()) {
            if classifier.is_task() {
                classifier.carry_on_from(&replaced);
            }
            replaced.retired.cancel();
        }
        self.classifiers.store(all.into());
    }

    pub(crate) fn classifiers(&self) -> Vec<Arc<Classifier>> {
        self.classifiers.load().values().cloned().collect()
    }

    /// Drops those that the configuration no longer has, which only tasks may be.
    pub(crate) fn follow(&self, config: &Config) {
        let mut all = BTreeMap::clone(&self.classifiers.load());
        let gone = all.extract_if(.., |name, _| !config.classifiers.contains_key(name));
        gone.for_each(|(_, classifier)| classifier.retired.cancel());
        self.classifiers.store(all.into());
        self.proxy.iter().zip(&config.proxy).for_each(|(proxy, new)| proxy.follow(new.clone()));
    }

    /// Even a task.
    pub(crate) fn named(&self, name: &str) -> Option<Arc<Classifier>> {
        self.classifiers.load().get(name).cloned()
    }

    /// One that callers may ask for. An empty name means the top-level one, or the only one.
    pub(crate) fn classifier(&self, name: &str) -> Result<Arc<Classifier>, Refusal> {
        let all = self.classifiers.load();
        let mut callable = all.values().filter(|it| !it.is_task());
        let found = match name {
            "" => all
                .get(DEFAULT_CLASSIFIER)
                .or_else(|| callable.next().filter(|_| callable.next().is_none())),
            name => all.get(name).filter(|it| !it.is_task()),
        };
        found.cloned().ok_or_else(|| Refusal::UnknownClassifier(self.names().join(", ")))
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

    /// Whether the files on disk are not in force.
    pub(crate) fn has_rejected_reload(&self) -> bool {
        self.has_rejected_reload.load(Relaxed)
    }

    pub(crate) fn note_reload(&self, is_rejected: bool) {
        self.has_rejected_reload.store(is_rejected, Relaxed);
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let all = self.classifiers();
        all.iter().filter(|it| !it.is_task()).map(|it| it.name().to_owned()).collect()
    }

    /// Puts in force each token file, and the TLS files, that can be read. Fails if any cannot.
    pub(crate) fn reread_credentials(&self, config: &Config) -> anyhow::Result<()> {
        let of_teachers = self.classifiers().into_iter().filter_map(|classifier| {
            let file = classifier.snapshot().teacher.as_ref()?.token_file()?.clone();
            Some((file, classifier.fallback().tokens()?))
        });
        let tokens = of_teachers.chain(config.token_file.clone().zip(self.security.tokens.clone()));
        let tokens =
            tokens.map(|(file, in_force)| Tokens::load(&file).map(|new| in_force.replace(&new)));
        let tls = self.security.tls.iter().map(|tls| tls.reread().context("tls"));
        tokens.chain(tls).reduce(Result::and).unwrap_or(Ok(()))
    }
}

pub(crate) fn load_security(config: &Config) -> anyhow::Result<Security> {
    let tls = config.tls.as_ref();
    let tls = tls.map(|files| ServerTls::load(&files.cert, &files.key, files.client_ca.as_deref()));
    let (tls, tokens) = (
        tls.transpose().context("tls")?,
        config.token_file.as_deref().map(Tokens::load).transpose()?,
    );
    let operators =
        config.operator_token_file.as_deref().map(|file| load_operators(file, tokens.as_ref()));
    let operators = operators.transpose().context("operator_token_file")?.unwrap_or_default();
    Ok(Security { tls, tokens, operators, sign_in_path: Some(PAGE) })
}

/// Fails if a caller has any of them.
pub(crate) fn load_operators(path: &Path, callers: Option<&Tokens>) -> anyhow::Result<Tokens> {
    let tokens = Tokens::load(path)?;
    ensure!(
        !callers.is_some_and(|callers| callers.shares_any_with(&tokens)),
        "{} has a token that token_file has too; an operator needs one of their own",
        path.display()
    );
    Ok(tokens)
}

/// `served` finds a classifier that is running, whose tiers need not be opened again.
pub(crate) fn assemble(
    config: &Config,
    served: impl Fn(&str) -> Option<Arc<Classifier>>,
) -> anyhow::Result<Vec<(String, Assembly)>> {
    let assemble = |name: &String| {
        let previous = served(name).map(|classifier| classifier.snapshot());
        let assembly = Assembly::load(config, name, previous.as_deref().map(|it| &**it))?;
        if !config.classifiers[name].is_task() {
            config.limits.check_responses_fit(&assembly.labels, assembly.cascade.head())?;
        }
        Ok((name.clone(), assembly))
    };
    config.classifiers.keys().map(|name| assemble(name).map_err(about(name))).collect()
}
