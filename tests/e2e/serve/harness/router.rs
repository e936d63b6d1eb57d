//! A running router, as its callers and Prometheus see it.

use std::process::Command;

use emb_gam_proto::v1::router_service_client::RouterServiceClient;
use emb_gam_proto::v1::{
    ClassifyRequest, ClassifyResponse, DescribeRequest, DescribeResponse, Prediction,
};
use tokio::task::JoinHandle;
use tonic::transport::{Channel, Endpoint};
use tonic::{IntoRequest, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::{Process, RUNTIME, batch, eventually};

pub(crate) struct Router {
    pub(crate) process: Process,
    channel: Channel,
    http: reqwest::blocking::Client,
}

impl Router {
    pub(crate) fn ready(command: &mut Command) -> Self {
        Self::of(Process::ready(command))
    }

    pub(crate) fn of(process: Process) -> Self {
        let _context = RUNTIME.enter();
        let channel = Endpoint::from_shared(process.url("gRPC")).unwrap().connect_lazy();
        let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.redirect(reqwest::redirect::Policy::none());
        Self { process, channel, http: http.build().unwrap() }
    }

    pub(crate) fn client(&self) -> RouterServiceClient<Channel> {
        RouterServiceClient::new(self.channel.clone())
    }

    /// Sends a request without waiting for its answer.
    pub(crate) fn begin(
        &self,
        request: impl IntoRequest<ClassifyRequest>,
    ) -> JoinHandle<Result<ClassifyResponse, Status>> {
        let (mut client, request) = (self.client(), request.into_request());
        RUNTIME.spawn(async move { Ok(client.classify(request).await?.into_inner()) })
    }

    pub(crate) fn send(
        &self,
        request: impl IntoRequest<ClassifyRequest>,
    ) -> Result<ClassifyResponse, Status> {
        RUNTIME.block_on(self.begin(request)).unwrap()
    }

    #[track_caller]
    pub(crate) fn classify(&self, texts: &[impl AsRef<str>]) -> Vec<Prediction> {
        self.send(batch(texts)).unwrap().predictions
    }

    pub(crate) fn describe(&self) -> DescribeResponse {
        RUNTIME.block_on(self.client().describe(DescribeRequest::default())).unwrap().into_inner()
    }

    pub(crate) fn is_serving(&self) -> bool {
        let mut health = HealthClient::new(self.channel.clone());
        let reply = RUNTIME.block_on(health.check(HealthCheckRequest::default())).unwrap();
        reply.get_ref().status() == ServingStatus::Serving
    }

    pub(crate) fn get(&self, path: &str) -> reqwest::blocking::Response {
        self.http.get(self.process.url("HTTP") + path).send().unwrap()
    }

    /// Of the default classifier.
    pub(crate) fn status(&self) -> serde_json::Value {
        self.get("/status").json::<serde_json::Value>().unwrap()["classifiers"]["default"].take()
    }

    pub(crate) fn post(&self, path: &str) -> reqwest::blocking::RequestBuilder {
        self.request(reqwest::Method::POST, path)
    }

    pub(crate) fn request(
        &self,
        method: reqwest::Method,
        path: &str,
    ) -> reqwest::blocking::RequestBuilder {
        self.http.request(method, self.process.url("HTTP") + path)
    }

    /// The sum of the series that match `selector`, which is like `name route=fallback label=A`.
    #[track_caller]
    pub(crate) fn metric(&self, selector: &str) -> f64 {
        let mut parts = selector.split(' ');
        let name = format!("embgam_{}", parts.next().unwrap());
        let labels: Vec<String> = parts.map(|pair| pair.replacen('=', "=\"", 1) + "\"").collect();
        let page = self.get("/metrics").text().unwrap();
        let matches = |line: &&str| {
            line.split(['{', ' ']).next() == Some(&name) && labels.iter().all(|l| line.contains(l))
        };
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        let sum = page.lines().filter(matches).map(value).reduce(|sum, value| sum + value);
        sum.unwrap_or_else(|| panic!("no series is like {selector}"))
    }

    #[track_caller]
    pub(crate) fn reaches(&self, selector: &str, value: f64) {
        eventually(&format!("{selector} is {value}"), || self.metric(selector) == value);
    }
}
