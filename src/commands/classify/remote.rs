//! `classify --addr`: a client of a running router.

use std::sync::Arc;

use anyhow::ensure;
use emb_gam_proto::v1;
use emb_gam_router::{ClassifyOptions, Client};
use tokio::runtime::Runtime;

use super::answer::{Answer, Contribution, Importance, Margin, Probabilities, Saliency};
use super::{Args, Source};

pub(super) struct Remote {
    runtime: Runtime,
    client: Client,
    labels: Arc<[String]>,
    options: ClassifyOptions,
}

impl Remote {
    pub(super) fn connect(addr: &str, args: &Args) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(Client::connect(addr, &args.client.options()))?;
        let in_force = client.described().threshold;
        let asked = args.threshold.map(|threshold| threshold as f32);
        if asked.is_some_and(|asked| asked < in_force) {
            eprintln!("warning: the router's threshold is {in_force}; --threshold cannot lower it");
        }
        let options = ClassifyOptions {
            min_threshold: asked.unwrap_or(0.0),
            explain: args.explain,
            probabilities: true,
        };
        Ok(Self { runtime, labels: client.labels().into(), client, options })
    }
}

impl Source for Remote {
    fn check(&self, texts: &[String]) -> anyhow::Result<()> {
        let most = self.client.described().limits.unwrap_or_default().max_text_bytes as usize;
        for (number, text) in (1..).zip(texts) {
            ensure!(
                text.len() <= most,
                "text {number} has {} bytes, and the router's limits.max_text_bytes is {most}; \
                 shorten the text, or raise the limit",
                text.len()
            );
        }
        Ok(())
    }

    fn answer(&mut self, texts: &[String]) -> anyhow::Result<Vec<Answer>> {
        let predictions = self.runtime.block_on(self.client.classify(texts, self.options))?;
        let answer = |prediction| answer(prediction, &self.labels, self.options.explain);
        Ok(predictions.into_iter().map(answer).collect())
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
        reasons: None,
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
