//! `classify --addr`: a client of a running router.

use std::sync::Arc;

use anyhow::{Context, ensure};
use emb_gam_proto::v1::router_service_client::RouterServiceClient;
use emb_gam_proto::v1::{self, ClassifyRequest};
use tokio::runtime::Runtime;

use super::answer::{Answer, Contribution, Importance, Margin, Probabilities, Saliency};
use super::{Args, Source};

pub(super) struct Remote {
    runtime: Runtime,
    client: RouterServiceClient<tonic::transport::Channel>,
    request: ClassifyRequest,
}

impl Remote {
    pub(super) fn connect(addr: &str, args: &Args) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = runtime
            .block_on(RouterServiceClient::connect(addr.to_owned()))
            .with_context(|| format!("cannot reach a router at {addr}"))?;
        let request = ClassifyRequest {
            min_threshold: args.threshold.unwrap_or(0.0) as f32,
            explain: args.explain,
            probabilities: true,
            ..ClassifyRequest::default()
        };
        Ok(Self { runtime, client, request })
    }
}

impl Source for Remote {
    fn answer(&mut self, texts: &[String]) -> anyhow::Result<Vec<Answer>> {
        let request = ClassifyRequest { texts: texts.to_vec(), ..self.request.clone() };
        let response = self.runtime.block_on(self.client.classify(request))?.into_inner();
        ensure!(response.predictions.len() == texts.len(), "the router skipped a text");
        let labels: Arc<[String]> = response.labels.into();
        let answer = |prediction| answer(prediction, &labels, self.request.explain);
        Ok(response.predictions.into_iter().map(answer).collect())
    }
}

fn answer(prediction: v1::Prediction, labels: &Arc<[String]>, explain: bool) -> Answer {
    let route = prediction.route().name();
    let (contributions, margin) = prediction.explanation.map(|boxed| explanation(*boxed)).unzip();
    Answer {
        label: prediction.label,
        confidence: prediction.confidence,
        probabilities: Probabilities {
            labels: Arc::clone(labels),
            values: prediction.probabilities,
        },
        route,
        truncated: prediction.truncated,
        contributions: explain.then(|| contributions.unwrap_or_default()),
        margin,
        saliency: prediction.saliency.map(|boxed| saliency(*boxed)),
        rule: None,
    }
}

fn explanation(explanation: v1::Explanation) -> (Vec<Contribution>, Margin) {
    let contributions = explanation.contributions.into_iter().map(|found| Contribution {
        ngram: found.ngram,
        weight: found.weight,
        start: found.start as usize,
        end: found.end as usize,
        scopes: found.scopes,
    });
    let margin = Margin {
        runner_up: explanation.runner_up,
        intercept: explanation.intercept,
        margin: explanation.margin,
        temperature: explanation.temperature,
        omitted_weight: (explanation.omitted_contributions > 0)
            .then_some(explanation.omitted_weight),
    };
    (contributions.collect(), margin)
}

fn saliency(saliency: v1::Saliency) -> Saliency {
    let importances = saliency.words.into_iter().map(|word| Importance {
        word: word.word,
        importance: word.importance,
        start: word.start as usize,
        end: word.end as usize,
    });
    Saliency { importances: importances.collect(), importances_toward: saliency.label }
}
