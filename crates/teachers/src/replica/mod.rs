//! One `bert-fallback` process: its probes, its load and the calls to it.

mod calls;
mod connector;
mod health;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use emb_gam_cascade::Head;
use emb_gam_cascade::teacher::{Facts, Failure};
use emb_gam_core::labels::ClassOrder;
use emb_gam_proto::fallback::fallback_service_client::FallbackServiceClient;
use emb_gam_proto::fallback::{DescribeRequest, DescribeResponse};
use emb_gam_serving::dial::{Url, status_text};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tonic::Code;
use tonic::transport::Channel;

pub(crate) use self::connector::Connector;
use self::connector::Dialled;
pub use self::connector::RemoteConfig;
use self::health::Event;
pub(crate) use self::health::Health;
use crate::watch::{News, keep_looking};

pub(crate) const OTHER_PROTOCOL: &str = "it speaks another protocol than `bert-fallback serve`; for \
    another server, use fallback.tei, fallback.kserve or fallback.llm";

const PROBE_EVERY: Duration = Duration::from_millis(250);
/// The importances of many long texts are far larger than gRPC's usual limit.
const MAX_REPLY_BYTES: usize = 256 << 20;
const LATE_AFTER: Duration = Duration::from_millis(400);

pub(crate) struct Replica {
    pub(crate) address: SocketAddr,
    url: Url,
    channel: ArcSwap<Dialled>,
    connector: Arc<Connector>,
    health: watch::Sender<Health>,
    news: News,
    described: ArcSwapOption<DescribeResponse>,
    our_texts: AtomicUsize,
    /// Other routers' texts in its queue, at the last probe.
    their_texts: AtomicUsize,
}

/// Counts a call's texts toward its replica's load for as long as it lives.
struct Loading<'a>(&'a Replica, usize);

impl Replica {
    /// The replica is probed until the pool and the last call to it have let go.
    pub(crate) fn start(
        connector: &Arc<Connector>,
        url: &Url,
        address: SocketAddr,
    ) -> anyhow::Result<Arc<Self>> {
        let replica = Arc::new(Self {
            address,
            url: url.clone(),
            channel: ArcSwap::from_pointee(connector.dial(url, address)?),
            connector: connector.clone(),
            health: watch::Sender::new(Health::Down),
            news: News::default(),
            described: ArcSwapOption::empty(),
            our_texts: 0.into(),
            their_texts: 0.into(),
        });
        keep_looking("the probing of a replica", &replica, |replica| async move {
            replica.probe().await;
            PROBE_EVERY
        });
        Ok(replica)
    }

    pub(crate) fn health(&self) -> Health {
        *self.health.borrow()
    }

    pub(crate) fn has_ever_answered(&self) -> bool {
        self.described.load().is_some()
    }

    fn head(&self) -> Head {
        Head::of(self.described.load().as_ref().is_some_and(|described| described.multi_label))
    }

    fn client(&self) -> FallbackServiceClient<Channel> {
        FallbackServiceClient::new(self.channel.load().channel.clone())
            .max_decoding_message_size(MAX_REPLY_BYTES)
    }

    pub(crate) fn load(&self) -> usize {
        self.our_texts.load(Relaxed) + self.their_texts.load(Relaxed)
    }

    /// As of its last answer to a probe.
    pub(crate) fn facts(&self) -> Option<Facts> {
        self.described.load().as_ref().map(|described| Facts {
            name: described.model.clone(),
            fingerprint: described.fingerprint.clone(),
            labels: described.labels.clone(),
            head: self.head(),
            max_tokens: described.max_tokens as usize,
            cores: described.cores.max(1) as usize,
            is_dear: false,
            is_overheard: false,
            metered: None,
            is_pinned: true,
        })
    }

    /// Lower is better; `None` is never called.
    pub(crate) fn preference(&self) -> Option<u8> {
        let (health, expected) = (self.health(), self.connector.expected.load());
        let Some(pinned) = expected.as_ref().filter(|expected| expected.fingerprints.is_some())
        else {
            return health.preference();
        };
        // One that was down may come back as another model, so it must be probed first.
        let is_known = self
            .described
            .load()
            .as_ref()
            .is_some_and(|d| pinned.allows(&d.fingerprint, self.head()));
        health.preference().filter(|_| is_known && health != Health::Down)
    }

    pub(crate) async fn becomes(&self, wanted: Health) {
        let _ = self.health.subscribe().wait_for(|health| *health == wanted).await;
    }

    /// Runs a call of this many texts, and abandons it if the replica hangs.
    async fn attend<T>(
        &self,
        texts: usize,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.our_texts.fetch_add(texts, Relaxed);
        let _loading = Loading(self, texts);
        tokio::select! {
            result = call => result,
            () = self.becomes(Health::Hung) => Err(Failure::Unavailable),
        }
    }

    async fn probe(&self) {
        // While a renewal is half written, the old files serve.
        if self.connector.is_renewed(&self.channel.load())
            && let Ok(renewed) = self.connector.dial(&self.url, self.address)
        {
            self.channel.store(renewed.into());
        }
        let (mut client, hung_after) = (self.client(), self.connector.hung_after);
        let request = self.connector.request(DescribeRequest {}, &Default::default());
        let mut reply = std::pin::pin!(timeout(hung_after, client.describe(request)));
        let reply = match timeout(LATE_AFTER, &mut reply).await {
            Ok(reply) => reply,
            Err(_) => {
                self.note(Event::ProbeLate, "it does not answer probes");
                reply.await
            }
        };
        match reply {
            Err(_) => self.note(Event::ProbeTimedOut, "it does not answer probes"),
            Ok(Err(status))
                if status.code() == Code::Unimplemented || self.answers_http_1().await =>
            {
                self.note(Event::OtherProtocol, OTHER_PROTOCOL);
            }
            // It has closed its port, and is finishing our calls.
            Ok(Err(_)) if self.health() == Health::Draining && self.our_texts.load(Relaxed) > 0 => {
            }
            Ok(Err(status)) => self.note(Event::ConnectionFailed, &status_text(&status)),
            Ok(Ok(described)) => {
                let described = Arc::new(described.into_inner());
                let ours = self.our_texts.load(Relaxed);
                self.their_texts
                    .store((described.queued_texts as usize).saturating_sub(ours), Relaxed);
                self.described.store(Some(described.clone()));
                if self.class_order(&described.labels, Some(&described.fingerprint)).is_ok() {
                    let serves = format!("it serves {:?}", described.model);
                    self.note(Event::ProbeAnswered { serving: described.serving }, &serves);
                }
            }
        }
    }

    /// A replica speaks only HTTP/2, and a server that does not just breaks the connection.
    async fn answers_http_1(&self) -> bool {
        let ask = async {
            let mut stream = TcpStream::connect(self.address).await?;
            stream.write_all(b"HEAD / HTTP/1.0\r\n\r\n").await?;
            let mut start = [0; 7];
            stream.read_exact(&mut start).await.map(|_| start == *b"HTTP/1.")
        };
        // One that has ever described itself is ours, and only away.
        !self.has_ever_answered() && matches!(timeout(LATE_AFTER, ask).await, Ok(Ok(true)))
    }

    /// Checked on every reply, since another model may start on this address between two probes.
    fn class_order(
        &self,
        labels: &[String],
        fingerprint: Option<&str>,
    ) -> Result<ClassOrder, Failure> {
        let expected = self.connector.expected.load();
        let ours = expected.as_ref().map_or(labels, |expected| &expected.labels);
        let Some(order) = ClassOrder::between(labels, ours) else {
            self.note(Event::OtherLabels, &format!("it has {labels:?}, the dictionary {ours:?}"));
            return Err(Failure::Unavailable);
        };
        match fingerprint
            .filter(|found| expected.as_ref().is_some_and(|one| !one.allows(found, self.head())))
        {
            Some(found) => {
                self.note(
                    Event::OtherModel,
                    &format!("its model, {found:?}, has no certificate or another head"),
                );
                Err(Failure::Unavailable)
            }
            None => Ok(order),
        }
    }

    fn note(&self, event: Event, why: &str) {
        self.health.send_if_modified(|health| {
            let after = health.after(event);
            std::mem::replace(health, after) != after
        });
        let health = self.health();
        if health == Health::Slow {
            return;
        }
        let news = format!("replica {} is {}: {why}", self.address, health.name());
        self.news.tell(&news, matches!(health, Health::Healthy | Health::Draining));
    }
}

impl Drop for Loading<'_> {
    fn drop(&mut self) {
        self.0.our_texts.fetch_sub(self.1, Relaxed);
    }
}
