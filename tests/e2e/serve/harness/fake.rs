//! A replica whose answers are known beforehand, and which can hold its calls or fail them.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use emb_gam_proto::fallback::fallback_service_server::{FallbackService, FallbackServiceServer};
use emb_gam_proto::fallback::*;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tonic::metadata::MetadataMap;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Code, Request, Response, Status};

use super::{MODEL_LABELS, RUNTIME};

/// Calls a text negative if it has the word "bad" or "twist". The dictionary lacks the second.
/// The word "reversed", anywhere, turns the label round, which no dictionary can follow.
pub(crate) struct Fake {
    pub(crate) url: String,
    state: Arc<State>,
    server: JoinHandle<Result<(), tonic::transport::Error>>,
}

#[derive(Default)]
struct State {
    is_holding: watch::Sender<bool>,
    failure: Mutex<Option<Code>>,
    calls: Mutex<Vec<(ClassifyRequest, MetadataMap)>>,
    under_way: AtomicUsize,
    delay: Mutex<Duration>,
    rule: Mutex<Option<Rule>>,
}

type Rule = fn(&str) -> bool;

struct UnderWay<'a>(&'a AtomicUsize);

impl Fake {
    pub(crate) fn start() -> Self {
        let _context = RUNTIME.enter();
        let port = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
        let url = format!("http://{}", port.local_addr().unwrap());
        let state = Arc::new(State::default());
        let service = FallbackServiceServer::from_arc(state.clone());
        let server = RUNTIME.spawn(Server::builder().serve_with_incoming(service, port));
        Self { url, state, server }
    }

    pub(crate) fn is_negative(text: &str) -> bool {
        (text.contains("bad") || text.contains("twist")) != text.contains("reversed")
    }

    /// From now on, it calls a text negative by this rule, under the same name.
    pub(crate) fn change_to(&self, is_negative: Rule) {
        *self.state.rule.lock().unwrap() = Some(is_negative);
    }

    /// Makes it cost as much as a real model, so that a student can pay.
    pub(crate) fn delay_calls(&self, delay: Duration) {
        *self.state.delay.lock().unwrap() = delay;
    }

    /// Like a busy replica, it still answers probes.
    pub(crate) fn hold_calls(&self, hold: bool) {
        self.state.is_holding.send_replace(hold);
    }

    pub(crate) fn fail_with(&self, code: Option<Code>) {
        *self.state.failure.lock().unwrap() = code;
    }

    /// Those that a caller waited for, or else the audits.
    pub(crate) fn calls(&self, background: bool) -> Vec<(Vec<String>, MetadataMap)> {
        let calls = self.state.calls.lock().unwrap();
        let wanted = calls.iter().filter(|(call, _)| call.background == background);
        wanted.map(|(call, headers)| (call.texts.clone(), headers.clone())).collect()
    }

    pub(crate) fn calls_under_way(&self) -> usize {
        self.state.under_way.load(SeqCst)
    }
}

#[tonic::async_trait]
impl FallbackService for State {
    async fn classify(
        &self,
        request: Request<ClassifyRequest>,
    ) -> Result<Response<ClassifyResponse>, Status> {
        let (headers, _, request) = request.into_parts();
        self.calls.lock().unwrap().push((request.clone(), headers));
        self.under_way.fetch_add(1, SeqCst);
        let _under_way = UnderWay(&self.under_way);
        self.is_holding.subscribe().wait_for(|hold| !hold).await.unwrap();
        let delay = *self.delay.lock().unwrap();
        tokio::time::sleep(delay).await;
        if let Some(code) = *self.failure.lock().unwrap() {
            return Err(Status::new(code, "as the test asked"));
        }
        if request.texts.iter().any(|text| text == "poison") {
            return Err(Status::internal("it cannot take that text"));
        }
        let is_negative = self.rule.lock().unwrap().unwrap_or(Fake::is_negative);
        let answer = |text: &String| {
            let logits = if is_negative(text) { vec![3.0, 0.0] } else { vec![0.0, 3.0] };
            Prediction { logits, ..Prediction::default() }
        };
        let predictions = request.texts.iter().map(answer).collect();
        Ok(Response::new(ClassifyResponse { predictions, labels: labels(), ..Default::default() }))
    }

    async fn explain(
        &self,
        _: Request<ExplainRequest>,
    ) -> Result<Response<ExplainResponse>, Status> {
        Err(Status::unimplemented("it has no weights"))
    }

    async fn describe(
        &self,
        _: Request<DescribeRequest>,
    ) -> Result<Response<DescribeResponse>, Status> {
        Ok(Response::new(DescribeResponse {
            labels: labels(),
            max_texts: 4096,
            max_text_bytes: 64 << 10,
            max_message_bytes: 4 << 20,
            serving: true,
            ..DescribeResponse::default()
        }))
    }
}

fn labels() -> Vec<String> {
    MODEL_LABELS.map(String::from).into()
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        self.server.abort();
    }
}
