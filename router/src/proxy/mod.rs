//! What a proxy knows beside its tasks' classifiers: its callers' keys, and the tasks to come.

mod account;
mod newcomer;
mod recent;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Context;
use arc_swap::ArcSwap;
use emb_gam_llm::tasks::{Lookout, Sight};
use emb_gam_llm::{Digest, Heard, Passed};
use emb_gam_site::config::ProxyConfig;
use emb_gam_teachers::{Endpoint, Meter};
use tokio::sync::{Notify, Semaphore};

pub(crate) use self::account::Account;
pub(crate) use self::newcomer::Newcomer;
use self::recent::Recent;
use crate::threads::locked;

/// A key gets cheap answers for this long after the endpoint has answered it in the same task.
const KEY_TRUSTED_FOR: Duration = Duration::from_secs(300);
/// For the requests that are held to be read. Beyond it, they pass unread.
const HELD_BYTES: usize = 256 << 20;
const MOST_NEWCOMERS: usize = 64;

pub(crate) struct Proxy {
    pub(crate) endpoint: Endpoint,
    config: ArcSwap<ProxyConfig>,
    /// For the requests that belong to no task.
    pub(crate) meter: Meter,
    pub(crate) room: Arc<Semaphore>,
    /// Told of each newcomer.
    pub(crate) news: Notify,
    search: Mutex<Search>,
    /// By a key: when it was last accepted in each task.
    keys: Mutex<Recent<Vec<(String, Instant)>>>,
    /// By the id of a stored response: its task.
    responses: Mutex<Recent<String>>,
}

#[derive(Default)]
pub(crate) struct Search {
    pub(crate) lookout: Lookout,
    /// Tasks that have no classifier yet.
    pub(crate) newcomers: Vec<Newcomer>,
}

impl Proxy {
    pub(crate) fn new(config: ProxyConfig) -> anyhow::Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(config.url.clone(), config.ca.as_deref()).context("proxy")?,
            config: ArcSwap::from_pointee(config),
            meter: Meter::new(""),
            room: Semaphore::new(HELD_BYTES).into(),
            news: Notify::new(),
            search: Mutex::default(),
            keys: Mutex::default(),
            responses: Mutex::default(),
        })
    }

    pub(crate) fn config(&self) -> Arc<ProxyConfig> {
        self.config.load_full()
    }

    pub(crate) fn follow(&self, config: ProxyConfig) {
        self.config.store(config.into());
    }

    pub(crate) fn search(&self) -> MutexGuard<'_, Search> {
        locked(&self.search)
    }

    /// For a request that no classifier has.
    pub(crate) fn why_no_task(&self, sight: Sight<'_>) -> Passed {
        let search = self.search();
        let newcomer = search.newcomers.iter().find(|it| it.task.text_in(sight.slots).is_some());
        newcomer.map_or_else(|| search.lookout.why(sight), |it| it.reason.into())
    }

    /// Takes the reply to such a request.
    pub(crate) fn look_for_task(&self, sight: Sight<'_>, heard: &Heard) {
        let Search { lookout, newcomers } = &mut *self.search();
        if newcomers.iter_mut().any(|newcomer| newcomer.hear(sight, heard)) {
            return;
        }
        if let Some(found) = lookout.hear(sight, heard) {
            newcomers.drain(..newcomers.len().saturating_sub(MOST_NEWCOMERS - 1));
            newcomers.push(found.into());
            self.news.notify_one();
        }
    }

    pub(crate) fn trusts(&self, account: &Account, task: &str) -> bool {
        let keys = locked(&self.keys);
        let mut accepted = keys.get(account.key).into_iter().flatten();
        accepted.any(|(name, at)| name == task && at.elapsed() < KEY_TRUSTED_FOR)
    }

    pub(crate) fn trust(&self, account: &Account, task: &str) {
        let mut keys = locked(&self.keys);
        let mut tasks = keys.remove(account.key).unwrap_or_default();
        tasks.retain(|(name, at)| name != task && at.elapsed() < KEY_TRUSTED_FOR);
        tasks.push((task.to_owned(), Instant::now()));
        keys.insert(account.key, tasks);
    }

    pub(crate) fn distrust(&self, account: &Account) {
        locked(&self.keys).remove(account.key);
    }

    pub(crate) fn note_response(&self, account: &Account, id: &str, task: &str) {
        locked(&self.responses).insert(response_key(account, id), task.to_owned());
    }

    pub(crate) fn task_of_response(&self, account: &Account, id: &str) -> Option<String> {
        locked(&self.responses).remove(response_key(account, id))
    }
}

fn response_key(account: &Account, id: &str) -> Digest {
    Digest::of([account.holder.as_ref(), id.as_bytes()])
}
