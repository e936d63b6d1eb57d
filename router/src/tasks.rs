//! Gives each task that a proxy finds an entry in the YAML, from which a reload makes its classifier.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use emb_gam_llm::PassReason;
use tokio::sync::Notify;

use crate::proxy::{Newcomer, Proxy};
use crate::service::Service;
use crate::threads::blocking;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// For one that had no room, or could not be written.
const OFFER_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// `reload` is told of each new entry.
pub(crate) async fn keep(service: Arc<Service>, config: Option<PathBuf>, reload: Arc<Notify>) {
    let Some(proxy) = &service.proxy else { return };
    let mut had_failed = false;
    loop {
        let _ = tokio::time::timeout(LOOK_EVERY, proxy.news.notified()).await;
        proxy.search().lookout.tidy();
        hand_over(&service, proxy).await;
        if store(proxy, config.as_ref()).await {
            reload.notify_one();
        }
        let tasks =
            service.classifiers().into_iter().filter_map(|it| it.fallback().task().cloned());
        let shared =
            blocking(move || tasks.map(|task| task.share()).fold(Ok(()), Result::and)).await;
        if let (false, Err(error)) = (std::mem::replace(&mut had_failed, shared.is_err()), shared) {
            tracing::error!("cannot store a task's new replies: {error:#}");
        }
    }
}

/// Gives the classifiers that have come what was heard while they were awaited.
async fn hand_over(service: &Service, proxy: &Proxy) {
    let has_come = |it: &mut Newcomer| service.named(&it.task.name()).is_some();
    let served = Vec::from_iter(proxy.search().newcomers.extract_if(.., has_come));
    for Newcomer { task, lessons, .. } in served {
        let Some(classifier) = service.named(&task.name()) else { continue };
        classifier.fallback().task().inspect(|it| it.known().classes.merge(task.classes));
        for (text, label) in lessons {
            if let Ok(look) = classifier.look_at(&text).await {
                classifier.overhear(look, label.as_deref());
            }
        }
    }
}

/// Says whether the YAML has a task that is not served.
async fn store(proxy: &Proxy, config: Option<&PathBuf>) -> bool {
    let is_due = |it: &&mut Newcomer| match it.offered {
        Some(at) => it.reason != PassReason::Learning && at.elapsed() > OFFER_AGAIN_AFTER,
        None => true,
    };
    let due = Vec::from_iter(proxy.search().newcomers.iter_mut().filter(is_due).map(|it| {
        it.offered = Some(Instant::now());
        (it.task.clone(), it.reason)
    }));
    let mut has_news = false;
    for (task, before) in due {
        let (name, model, config) = (task.name(), task.model.clone(), config.cloned());
        let add = move || {
            emb_gam_site::proxy::add_task(&config.context("this router has no YAML file")?, &task)
        };
        let (reason, why) = match blocking(add).await {
            Ok(true) => (PassReason::Learning, String::new()),
            Ok(false) => (PassReason::TooManyTasks, "proxy.max_tasks leaves no room for it".into()),
            Err(error) => (PassReason::CannotStore, format!("{error:#}")),
        };
        if reason == PassReason::Learning {
            has_news = true;
            tracing::info!(classifier = name, model, "found a classification task in the traffic");
        } else if reason != before {
            tracing::warn!(classifier = name, model, "found a task, but cannot learn it: {why}");
        }
        for newcomer in proxy.search().newcomers.iter_mut().filter(|it| it.task.name() == name) {
            newcomer.reason = reason;
            newcomer.lessons.retain(|_| reason == PassReason::Learning);
        }
    }
    has_news
}
