//! Remote replicas: finding them, choosing one, and trying a second.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use emb_gam_cascade::teacher::{
    Call, Expected, Facts, Failure, Priority, Replies, Status, Teacher,
};
use emb_gam_core::calls::without_repeats;
use emb_gam_core::model::TextSaliency;
use emb_gam_serving::dial::Url;
use futures_util::future::{BoxFuture, Either, join_all, select};
use metrics::{Counter, counter};
use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};

use crate::isolate::isolating;
use crate::replica::{Connector, Health, OTHER_PROTOCOL, RemoteConfig, Replica};
use crate::watch::{News, keep_looking};
use crate::{Kind, LocalModels, Opened};

const RESOLVE_EVERY: Duration = Duration::from_secs(2);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);

/// How often a call stuck on a slow replica looks for a healthy one.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// Finds the addresses of a host and port.
type Lookup = Box<dyn Fn(&Url) -> BoxFuture<'_, io::Result<BTreeSet<SocketAddr>>> + Send + Sync>;

struct Pool {
    connector: Arc<Connector>,
    lookup: Lookup,
    endpoints: Vec<Endpoint>,
    retries: Counter,
}

/// A name from the configuration, and a replica for each of its addresses.
struct Endpoint {
    url: Url,
    replicas: ArcSwap<Vec<Arc<Replica>>>,
    news: News,
}

impl Endpoint {
    /// A name such as `localhost` has an address in each IP family for one server, which may listen
    /// on only one. So a family in which nothing has ever answered gives way to the other.
    fn in_use(&self) -> Vec<Arc<Replica>> {
        let all = self.replicas.load();
        let answers = |on_ipv4| {
            all.iter().any(|one| one.address.is_ipv4() == on_ipv4 && one.has_ever_answered())
        };
        let families = [answers(false), answers(true)];
        let is_used = |one: &&Arc<Replica>| {
            families[usize::from(one.address.is_ipv4())] || families == [false; 2]
        };
        all.iter().filter(is_used).cloned().collect()
    }
}

#[async_trait::async_trait]
impl Kind for RemoteConfig {
    async fn open(
        &self,
        classifier: &str,
        expected: Option<Expected>,
        _: &mut LocalModels,
    ) -> anyhow::Result<Opened> {
        let connector = Connector::load(self, expected).context("fallback")?;
        let tokens = connector.tokens.clone();
        let system: Lookup = Box::new(|url| {
            Box::pin(async { Ok(lookup_host((&*url.host, url.port)).await?.collect()) })
        });
        let teacher = Pool::start(classifier, &self.endpoints, connector, system).await;
        Ok(Opened { tokens, ..Opened::of(teacher) })
    }

    fn check_files(&self) -> anyhow::Result<()> {
        Connector::load(self, None).map(drop).context("fallback")
    }

    fn token_file(&self) -> Option<&PathBuf> {
        self.token_file.as_ref()
    }
}

impl Pool {
    /// Looks the endpoints up now, and again and again for as long as the pool lives.
    async fn start(name: &str, urls: &[Url], connector: Connector, lookup: Lookup) -> Arc<Self> {
        let endpoint = |url: &Url| Endpoint {
            url: url.clone(),
            replicas: ArcSwap::default(),
            news: News::default(),
        };
        let pool = Arc::new(Self {
            connector: Arc::new(connector),
            lookup,
            endpoints: urls.iter().map(endpoint).collect(),
            retries: counter!("embgam_fallback_retries_total", "classifier" => name.to_owned()),
        });
        join_all(pool.endpoints.iter().map(|endpoint| pool.resolve(endpoint))).await;
        for endpoint in 0..urls.len() {
            keep_looking("the lookup of replicas", &pool, move |pool| async move {
                pool.resolve(&pool.endpoints[endpoint]).await;
                RESOLVE_EVERY
            });
        }
        pool
    }

    /// The model found instead of the expected one, if every endpoint has shown another.
    fn unfit(&self) -> Option<Facts> {
        let is_unfit =
            |one: &&Arc<Replica>| matches!(one.health(), Health::WrongLabels | Health::WrongModel);
        let shown = self
            .endpoints
            .iter()
            .map(|endpoint| endpoint.replicas.load().iter().find(is_unfit)?.facts());
        shown.collect::<Option<Vec<_>>>()?.into_iter().next()
    }

    /// Tries a second replica when the first fails or stops answering probes. In the second case
    /// both calls run, since the first may only have paused; the first success wins.
    async fn try_two<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        priority: Priority,
        attempt: impl Fn(Arc<Replica>) -> F,
    ) -> Result<T, Failure> {
        let chosen = self.choose(None).ok_or(Failure::Unavailable)?;
        let first = pin!(attempt(chosen.clone()));
        let (failure, last_hope) = match select(first, pin!(self.stand_in_for(&chosen))).await {
            Either::Left((Ok(answer), _)) => return Ok(answer),
            // Audits wait and come back by themselves.
            Either::Left((Err(failure), _)) if matches!(priority, Priority::Background) => {
                return Err(failure);
            }
            Either::Left((Err(failure), _)) => {
                let other = self.choose(Some(&chosen)).ok_or(failure)?;
                self.retries.increment(1);
                (failure, attempt(other).await)
            }
            Either::Right((other, first)) => {
                self.retries.increment(1);
                match select(first, pin!(attempt(other))).await.factor_first() {
                    (Ok(answer), _) => return Ok(answer),
                    (Err(failure), remaining) => (failure, remaining.await),
                }
            }
        };
        // What a live replica said tells the caller more than that another was down.
        last_hope.map_err(|last| if last == Failure::Unavailable { failure } else { last })
    }

    async fn stand_in_for(&self, replica: &Replica) -> Arc<Replica> {
        loop {
            replica.becomes(Health::Slow).await;
            match self.choose(Some(replica)).filter(|other| other.health() == Health::Healthy) {
                Some(other) => return other,
                None => sleep(LOOK_AGAIN).await,
            }
        }
    }

    /// The healthiest, then the least loaded, then any: routers must not all pick the same.
    fn choose(&self, except: Option<&Replica>) -> Option<Arc<Replica>> {
        self.replicas()
            .filter(|replica| except.is_none_or(|except| except.address != replica.address))
            .filter_map(|replica| Some((replica.preference()?, replica)))
            .min_by_key(|(preference, replica)| (*preference, replica.load(), fastrand::u32(..)))
            .map(|(_, replica)| replica)
    }

    fn replicas(&self) -> impl Iterator<Item = Arc<Replica>> {
        self.endpoints.iter().flat_map(Endpoint::in_use)
    }

    /// If the lookup fails, the replicas stay, since they may be better than DNS.
    async fn resolve(&self, endpoint: &Endpoint) {
        let (url, host) = (&endpoint.url, &endpoint.url.host);
        let lookup = async {
            self.set_addresses(endpoint, timeout(RESOLVE_TIMEOUT, (self.lookup)(url)).await??)
        };
        match lookup.await {
            Ok(()) => endpoint.news.tell(&format!("{host} is found"), true),
            Err(error) => endpoint
                .news
                .tell(&format!("cannot look up {host}, and will keep trying: {error:#}"), false),
        }
    }

    fn set_addresses(
        &self,
        endpoint: &Endpoint,
        addresses: BTreeSet<SocketAddr>,
    ) -> anyhow::Result<()> {
        let Endpoint { url, replicas, .. } = endpoint;
        let known = replicas.load();
        let current = addresses.into_iter().map(|address| {
            match known.iter().find(|replica| replica.address == address) {
                Some(replica) => Ok(replica.clone()),
                None => Replica::start(&self.connector, url, address),
            }
        });
        replicas.store(Arc::new(current.collect::<anyhow::Result<_>>()?));
        Ok(())
    }
}

#[async_trait::async_trait]
impl Teacher for Pool {
    fn status(&self) -> Status {
        let healthy =
            self.replicas().filter(|one| one.preference() == Health::Healthy.preference());
        let servers: Vec<Facts> = healthy.filter_map(|replica| replica.facts()).collect();
        let foreign = self.replicas().find(|replica| replica.health() == Health::WrongProtocol);
        if let Some(replica) = foreign.filter(|_| servers.is_empty()) {
            return Status::Misconfigured(format!(
                "{} is among fallback.endpoints, but {OTHER_PROTOCOL}",
                replica.address
            ));
        }
        match servers.is_empty() {
            true => self.unfit().map_or(Status::Waiting, Status::Unfit),
            false => Status::Ready(servers),
        }
    }

    fn seen(&self) -> Vec<Facts> {
        let live =
            self.replicas().filter(|one| !matches!(one.health(), Health::Down | Health::Hung));
        live.filter_map(|replica| replica.facts()).collect()
    }

    fn expect(&self, expected: Expected) {
        self.connector.expected.store(Some(Arc::new(expected)));
    }

    /// A text that a call repeats is sent only once.
    async fn classify(&self, call: Call<'_>) -> Result<Replies, Failure> {
        let (distinct, positions) = without_repeats(call.texts.iter().copied());
        let (priority, call) = (call.priority, Call { texts: &distinct, ..call });
        let ask = |call| {
            self.try_two(priority, move |replica| async move { replica.classify(call).await })
        };
        let answers = isolating(call, ask).await?;
        Ok(positions.into_iter().map(|position| answers[position].clone()).collect())
    }

    async fn explain(&self, call: Call<'_>) -> Result<Vec<TextSaliency>, Failure> {
        self.try_two(call.priority, |replica| async move { replica.explain(call).await }).await
    }

    fn replica_counts(&self) -> Vec<(&'static str, usize)> {
        let count = |health| self.replicas().filter(|replica| replica.health() == health).count();
        Health::ALL.map(|health| (health.name(), count(health))).to_vec()
    }
}

#[cfg(test)]
mod tests;
