//! A client of a running router.

mod status;

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use emb_gam_core::labels::ClassOrder;
use emb_gam_proto::v1::router_service_client::RouterServiceClient;
use emb_gam_proto::v1::{
    ClassifyRequest, ClassifyResponse, DescribeRequest, DescribeResponse, Prediction,
};
use emb_gam_serving::dial::{Url, endpoint, status_text};
use emb_gam_serving::limits::Limits;
use emb_gam_serving::{ClientTls, Tokens};
use tonic::Status;
use tonic::codegen::http::header::{AUTHORIZATION, HeaderValue};
use tonic::transport::Channel;

pub use self::status::status;

/// Large enough to be efficient, and small enough to leave other callers room in the queue.
const TEXTS_PER_REQUEST: usize = 256;

/// A response with every contribution is rarely this many times the size of its request.
const EXPLANATION_GROWTH: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct ClientOptions {
    /// Empty for the default classifier.
    pub classifier: String,
    /// Its first token is sent.
    pub token_file: Option<PathBuf>,
    /// Who may sign an `https://` router's certificate, in place of the system's authorities.
    pub ca_file: Option<PathBuf>,
}

/// The fields of `ClassifyRequest` with the same names.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClassifyOptions {
    pub min_threshold: f32,
    pub explain: bool,
    pub probabilities: bool,
}

/// Clones share one connection.
#[derive(Clone)]
pub struct Client {
    router: RouterServiceClient<Channel>,
    authorization: Option<HeaderValue>,
    described: DescribeResponse,
}

impl Client {
    /// `url` is `HOST:PORT`, `http://HOST:PORT` or `https://HOST:PORT`.
    pub async fn connect(url: &str, options: &ClientOptions) -> anyhow::Result<Self> {
        let Url { uri, host, tls, .. } = Url::parse(url)?;
        ensure!(
            tls || options.ca_file.is_none(),
            "a CA file needs an address that starts with https://"
        );
        let mut endpoint = endpoint(uri);
        if tls {
            let trusted = ClientTls::load(options.ca_file.as_deref(), None)?;
            endpoint = endpoint.tls_config(trusted.for_server(&host))?;
        }
        let tokens = options.token_file.as_deref().map(Tokens::load).transpose()?;
        let router = RouterServiceClient::new(endpoint.connect_lazy());
        let mut client = Self {
            // The router keeps to its own limit, which may be above tonic's default.
            router: router.max_decoding_message_size(usize::MAX),
            authorization: tokens.as_ref().map(Tokens::authorization),
            described: DescribeResponse::default(),
        };
        let request = client.request(DescribeRequest { classifier: options.classifier.clone() });
        let described = client.router.describe(request).await.map_err(|status| {
            let hint = match std::error::Error::source(&status) {
                Some(_) => "; is `emb-gam serve` running with its gRPC port there?",
                None => "",
            };
            anyhow!("cannot use the router at {url}: {}{hint}", status_text(&status))
        })?;
        client.described = described.into_inner();
        Ok(client)
    }

    /// The classifier and the limits, as they were when this client connected.
    pub fn described(&self) -> &DescribeResponse {
        &self.described
    }

    /// What the router's process holds now, if it can say.
    pub async fn memory_bytes(&self) -> Option<u64> {
        let request = DescribeRequest { classifier: self.described.classifier.clone() };
        let described = self.router.clone().describe(self.request(request)).await.ok()?;
        Some(described.into_inner().memory_bytes).filter(|&bytes| bytes > 0)
    }

    /// The order of the probabilities that [`Self::classify`] gives.
    pub fn labels(&self) -> &[String] {
        &self.described.labels
    }

    /// Classifies any number of texts, in as many requests as the router's limits need.
    pub async fn classify(
        &self,
        texts: &[impl AsRef<str>],
        options: ClassifyOptions,
    ) -> anyhow::Result<Vec<Prediction>> {
        let limits = self.limits(options.explain);
        let mut predictions = Vec::with_capacity(texts.len());
        for texts in limits.split(texts) {
            let request = ClassifyRequest {
                texts: texts.iter().map(|text| text.as_ref().to_owned()).collect(),
                classifier: self.described.classifier.clone(),
                min_threshold: options.min_threshold,
                explain: options.explain,
                probabilities: options.probabilities,
            };
            let response = self.send(request).await.map_err(|status| anyhow!(status_text(&status)));
            let mut response = response.context("the router did not answer")?;
            ensure!(response.predictions.len() == texts.len(), "the router skipped some texts");
            if options.probabilities && response.labels != self.labels() {
                self.reorder(&mut response).context("the router's labels have changed")?;
            }
            predictions.append(&mut response.predictions);
        }
        Ok(predictions)
    }

    /// Sends one request as it is; an empty `classifier` means the one in the options.
    pub async fn send(&self, mut request: ClassifyRequest) -> Result<ClassifyResponse, Status> {
        if request.classifier.is_empty() {
            request.classifier.clone_from(&self.described.classifier);
        }
        Ok(self.router.clone().classify(self.request(request)).await?.into_inner())
    }

    fn limits(&self, explain: bool) -> Limits {
        let stated = self.described.limits.unwrap_or_default();
        let most = if explain { stated.max_saliency_texts as usize } else { TEXTS_PER_REQUEST };
        let growth = if explain { EXPLANATION_GROWTH } else { 1 };
        Limits {
            max_texts: most.min(stated.max_texts as usize),
            max_text_bytes: stated.max_text_bytes as usize,
            max_message_bytes: stated.max_message_bytes as usize / growth,
        }
    }

    /// A reload can bring a dictionary with its classes in another order.
    fn reorder(&self, response: &mut ClassifyResponse) -> Option<()> {
        let order = ClassOrder::between(&response.labels, self.labels())?;
        for prediction in &mut response.predictions {
            prediction.probabilities = order.apply(&prediction.probabilities)?;
        }
        Some(())
    }

    fn request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        if let Some(value) = &self.authorization {
            request.metadata_mut().as_mut().insert(AUTHORIZATION, value.clone());
        }
        request
    }
}
