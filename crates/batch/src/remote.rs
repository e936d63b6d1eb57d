//! A running router.

use std::sync::Arc;

use emb_gam_cascade::Head;
use emb_gam_client::{ClassifyOptions, Client, ClientOptions};
use emb_gam_proto::v1;
use tokio::runtime::Runtime;

use crate::answer::{Importance, Margin, NgramWeight, Probabilities, RowAnswer, Saliency};
use crate::{Asked, Source};

const STEP: usize = 1024;

pub struct Remote {
    client: Client,
    labels: Arc<[String]>,
    runtime: Runtime,
}

impl Remote {
    pub fn connect(address: &str, options: &ClientOptions) -> anyhow::Result<Self> {
        // A thread of its own answers the router's pings between calls.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let client = runtime.block_on(Client::connect(address, options))?;
        Ok(Self { runtime, labels: client.labels().into(), client })
    }

    /// As it was when this connected.
    pub fn threshold(&self) -> f32 {
        self.client.described().threshold
    }
}

impl Source for Remote {
    fn answer(
        &self,
        texts: &[&str],
        Asked { explain, at_least }: Asked,
    ) -> anyhow::Result<Vec<RowAnswer>> {
        // The router would refuse a long text together with its neighbours.
        let most = self.client.described().limits.unwrap_or_default().max_text_bytes as usize;
        let sent: Vec<_> =
            texts.iter().map(|text| &text[..text.floor_char_boundary(most)]).collect();
        let options =
            ClassifyOptions { min_threshold: at_least as f32, explain, probabilities: true };
        let predictions = self.runtime.block_on(self.client.classify(&sent, options))?;
        let answers = predictions.into_iter().zip(texts).map(|(mut prediction, text)| {
            prediction.truncated |= text.len() > most;
            answer(prediction, &self.labels, explain)
        });
        Ok(answers.collect())
    }

    fn labels(&self) -> &[String] {
        &self.labels
    }

    fn head(&self) -> Head {
        Head::of(self.client.described().multi_label)
    }

    fn step(&self) -> usize {
        STEP
    }

    fn identity(&self) -> String {
        let described = self.client.described();
        format!("{:?}", (&described.classifier, &described.version))
    }
}

fn answer(prediction: v1::Prediction, labels: &Arc<[String]>, explain: bool) -> RowAnswer {
    if prediction.route() == v1::Route::Unanswered {
        return RowAnswer::unanswered();
    }
    let route = prediction.route().name();
    let (contributions, margin) = prediction.explanation.map(|boxed| explanation(*boxed)).unzip();
    RowAnswer {
        label: Some(prediction.label),
        labels: prediction.multi_label.then_some(prediction.labels),
        confidence: Some(prediction.confidence),
        probabilities: Some(Probabilities {
            labels: Arc::clone(labels),
            values: prediction.probabilities,
        }),
        route,
        truncated: prediction.truncated,
        contributions: explain.then(|| contributions.unwrap_or_default()),
        margin,
        saliency: prediction.saliency.map(|boxed| saliency(*boxed)),
        rule: None,
        reasons: None,
    }
}

fn explanation(explanation: v1::Explanation) -> (Vec<NgramWeight>, Margin) {
    let contributions = explanation.contributions.into_iter().map(|found| NgramWeight {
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
