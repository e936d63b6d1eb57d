//! Teachers behind HTTP: what they share, whichever protocol they speak.

mod client;
mod kserve;
mod line;
mod llm;
mod tei;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use emb_gam_cascade::teacher::{
    Answer, Call, Expected, Facts, Failure, RULED_OUT, Replies, Reply, Status, Teacher,
};
use emb_gam_core::calls::without_repeats;
use emb_gam_core::labels::ClassOrder;
use emb_gam_core::model::TextSaliency;
use emb_gam_serving::Vital;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::HeaderMap;
use sha2::{Digest, Sha256};

pub(crate) use self::client::Client;
use self::client::Fault;
pub use self::llm::{Chat, LlmConfig, Relayed};
use crate::Opened;

/// Of a reply that is no label.
const SHOWN_BYTES: usize = 200;
/// While it cannot be used; and once it can, to notice another model.
const PROBE_EVERY: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));

#[derive(Clone, Debug, PartialEq)]
pub struct WebConfig {
    pub url: reqwest::Url,
    pub protocol: ProtocolConfig,
    /// Who may sign its certificate, in place of the system's authorities.
    pub ca: Option<PathBuf>,
    /// At most one of these holds the bearer token.
    pub token_file: Option<PathBuf>,
    pub api_key_env: Option<String>,
    pub max_concurrent_calls: usize,
    pub max_calls_per_minute: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProtocolConfig {
    Llm(LlmConfig),
    Tei,
    Kserve { model: String, labels: Option<Vec<String>> },
}

/// What a server has said of itself.
struct Served {
    facts: Facts,
    texts_per_call: usize,
    /// The name of its input, where the protocol has one.
    input: String,
}

#[async_trait::async_trait]
trait Protocol: Send + Sync {
    /// For messages.
    fn name(&self) -> &'static str;

    async fn describe(
        &self,
        client: &Client,
        known: Option<&Served>,
    ) -> Result<Option<Served>, Fault>;

    /// In the order of the server's labels.
    async fn classify(
        &self,
        client: &Client,
        served: &Served,
        texts: &[&str],
        headers: &HeaderMap,
    ) -> Result<Vec<Reply>, Fault>;
}

struct Web {
    protocol: Arc<dyn Protocol>,
    client: Arc<Client>,
    served: ArcSwapOption<Served>,
    /// How its last probe failed.
    fault: ArcSwapOption<Fault>,
    expected: ArcSwapOption<Expected>,
    /// The last line logged about it, so that only changes are.
    last_news: ArcSwap<String>,
}

impl WebConfig {
    pub(crate) fn open(
        &self,
        classifier: &str,
        expected: Option<Expected>,
    ) -> anyhow::Result<Opened> {
        let client = Arc::new(Client::new(self, classifier)?);
        let mut chat = None;
        let protocol: Arc<dyn Protocol> = match &self.protocol {
            ProtocolConfig::Llm(llm) => {
                chat.insert(Arc::new(Chat::new(self, llm, client.clone(), classifier)?)).clone()
            }
            ProtocolConfig::Tei => Arc::new(tei::Tei),
            ProtocolConfig::Kserve { model, labels } => {
                Arc::new(kserve::Kserve { model: model.clone(), labels: labels.clone() })
            }
        };
        let tokens = client.tokens.clone().filter(|_| self.token_file.is_some());
        let (served, fault, last_news) = Default::default();
        let web = Arc::new(Web {
            protocol,
            client,
            served,
            fault,
            expected: expected.map(Arc::new).into(),
            last_news,
        });
        tokio::spawn(keep_probing(Arc::downgrade(&web)));
        Ok(Opened { teacher: web, tokens, chat })
    }

    /// What is known of it with no call.
    pub(crate) fn facts(&self) -> anyhow::Result<Option<Facts>> {
        match &self.protocol {
            ProtocolConfig::Llm(llm) => llm.facts(self, &llm.prompt()?).map(Some),
            ProtocolConfig::Tei | ProtocolConfig::Kserve { .. } => Ok(None),
        }
    }
}

impl Web {
    async fn probe(&self) {
        let known = self.served.load_full();
        let found = self.protocol.describe(&self.client, known.as_deref()).await;
        let url = &self.client.url;
        match found {
            Ok(served) => {
                served.into_iter().for_each(|served| self.served.store(Some(served.into())));
                self.fault.store(None);
                if known.is_none() || !self.last_news.swap(Arc::default()).is_empty() {
                    tracing::info!("the fallback at {url} answers");
                }
            }
            Err(fault) => {
                self.warn(&fault);
                self.fault.store(Some(fault.into()));
            }
        }
    }

    /// One call, with its logits in the expected order.
    async fn ask(
        &self,
        served: &Served,
        order: &ClassOrder,
        texts: &[&str],
        headers: &HeaderMap,
    ) -> Result<Vec<Reply>, Fault> {
        let answers = self.protocol.classify(&self.client, served, texts, headers).await?;
        let reordered = |reply| match reply {
            Reply::Answer(answer) => {
                Some(Reply::Answer(Answer { logits: order.apply(&answer.logits)?, ..answer }))
            }
            other => Some(other),
        };
        let answers: Option<Vec<_>> = answers.into_iter().map(reordered).collect();
        answers.filter(|answers| answers.len() == texts.len()).ok_or_else(|| {
            Fault::WrongProtocol("its answers do not fit the texts or the labels".into())
        })
    }

    fn message(&self, fault: &Fault) -> String {
        let (url, protocol) = (&self.client.url, self.protocol.name());
        match fault {
            Fault::WrongProtocol(how) => {
                format!("{url} does not speak the {protocol} protocol: {how}")
            }
            other => format!("the fallback at {url} {other}"),
        }
    }

    fn warn(&self, fault: &Fault) {
        let news = self.message(fault);
        if *self.last_news.swap(Arc::new(news.clone())) != news {
            tracing::warn!("{news}");
        }
    }

    /// `None` unless it has the expected model.
    fn order(&self, facts: &Facts) -> Option<ClassOrder> {
        match self.expected.load().as_deref() {
            Some(expected) => ClassOrder::between(&facts.labels, &expected.labels)
                .filter(|_| expected.allows(&facts.fingerprint, facts.head)),
            None => ClassOrder::between(&facts.labels, &facts.labels),
        }
    }
}

#[async_trait::async_trait]
impl Teacher for Web {
    fn status(&self) -> Status {
        match (self.fault.load().as_deref(), self.served.load().as_deref()) {
            (Some(fault @ (Fault::WrongProtocol(_) | Fault::Unusable(_))), _) => {
                Status::Misconfigured(self.message(fault))
            }
            (None, Some(served)) if self.order(&served.facts).is_some() => {
                Status::Ready(vec![served.facts.clone()])
            }
            (None, Some(served)) => Status::Unfit(served.facts.clone()),
            _ => Status::Waiting,
        }
    }

    fn seen(&self) -> Vec<Facts> {
        self.served.load().iter().map(|served| served.facts.clone()).collect()
    }

    fn expect(&self, expected: Expected) {
        self.expected.store(Some(Arc::new(expected)));
    }

    async fn classify(&self, call: Call<'_>) -> Result<Replies, Failure> {
        let served = &self.served.load_full().ok_or(Failure::Unavailable)?;
        let order = &self.order(&served.facts).ok_or(Failure::Unavailable)?;
        let (distinct, positions) = without_repeats(call.texts.iter().copied());
        let parts: Vec<&[&str]> = distinct.chunks(served.texts_per_call).collect();
        let tickets = self.client.admit(&parts, call.priority, call.deadline)?;
        let mut calls = FuturesUnordered::new();
        for (at, (texts, ticket)) in parts.iter().zip(tickets).enumerate() {
            calls.push(async move {
                let _turn = ticket.turn().await;
                (at, self.ask(served, order, texts, call.headers).await)
            });
        }
        let (mut answers, mut failure) = (vec![Vec::new(); parts.len()], Failure::TimedOut);
        // What has been paid for is kept, whether time runs out or a call fails.
        let collect = async {
            while let Some((at, outcome)) = calls.next().await {
                match outcome.inspect_err(|fault| self.warn(fault)) {
                    Ok(part) => answers[at] = part,
                    Err(fault) => return failure = fault.into(),
                }
            }
        };
        match call.deadline {
            Some(deadline) => drop(tokio::time::timeout_at(deadline.into(), collect).await),
            None => collect.await,
        }
        let outcome = |at: usize| {
            let (part, within) = (at / served.texts_per_call, at % served.texts_per_call);
            answers[part].get(within).cloned().ok_or(failure)
        };
        crate::if_finite(positions.into_iter().map(outcome).collect())
    }

    async fn explain(&self, _: Call<'_>) -> Result<Vec<TextSaliency>, Failure> {
        Err(Failure::Failed)
    }

    fn replica_counts(&self) -> Vec<(&'static str, usize)> {
        let state = match self.status() {
            Status::Ready(_) => "healthy",
            Status::Waiting => "down",
            Status::Unfit(_) => "wrong_model",
            Status::Misconfigured(_) => "wrong_protocol",
        };
        ["healthy", "down", "wrong_model", "wrong_protocol"]
            .map(|name| (name, usize::from(name == state)))
            .into()
    }
}

async fn keep_probing(web: Weak<Web>) {
    let _vital = Vital::new("the probing of the fallback");
    while let Some(web) = web.upgrade() {
        web.probe().await;
        let pause = if web.fault.load().is_some() { PROBE_EVERY.0 } else { PROBE_EVERY.1 };
        drop(web);
        tokio::time::sleep(pause).await;
    }
}

fn fingerprint(of: &serde_json::Value) -> String {
    Sha256::digest(of.to_string())[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// For a teacher that gives no scores.
fn only(class: usize, classes: usize) -> Answer {
    let logits = (0..classes).map(|at| if at == class { 0.0 } else { RULED_OUT });
    Answer { logits: logits.collect(), truncated: false }
}

fn no_label(said: &str) -> Reply {
    Reply::NoLabel(said[..said.floor_char_boundary(SHOWN_BYTES)].to_owned())
}
