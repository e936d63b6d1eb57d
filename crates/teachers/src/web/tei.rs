//! Text Embeddings Inference's `/info` and `/predict`.

use std::collections::BTreeMap;

use emb_gam_cascade::teacher::{Answer, Facts, Reply};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::fault::Fault;
use super::protocol::{Protocol, Served, fingerprint, is_guess};

pub(super) struct Tei;

#[derive(Deserialize)]
struct Info {
    model_id: String,
    model_sha: Option<String>,
    model_dtype: Option<String>,
    model_type: Value,
    max_input_length: usize,
    max_client_batch_size: usize,
}

#[derive(Deserialize)]
struct Score {
    label: String,
    score: f32,
    route: Option<String>,
}

#[async_trait::async_trait]
impl Protocol for Tei {
    fn name(&self) -> &'static str {
        "Text Embeddings Inference"
    }

    async fn describe(&self, client: &Client, _: Option<&Served>) -> Result<Served, Fault> {
        let Info {
            model_id,
            model_sha,
            model_dtype,
            model_type,
            max_input_length,
            max_client_batch_size,
        } = client.get(&["info"]).await?;
        let by_id = BTreeMap::<usize, String>::deserialize(&model_type["classifier"]["id2label"]);
        let by_id = by_id.or(Err(Fault::Unusable(
            "serves an embedder or a reranker, not a classifier".into(),
        )))?;
        let labels: Vec<String> = by_id.into_values().collect();
        let facts = Facts {
            fingerprint: fingerprint(&json!([
                "tei",
                model_id,
                model_sha,
                model_dtype,
                max_input_length,
                labels
            ])),
            name: model_id,
            labels,
            max_tokens: max_input_length,
            ..Facts::default()
        };
        Ok(Served {
            facts,
            texts_per_call: max_client_batch_size.clamp(1, 32),
            input: String::new(),
        })
    }

    async fn classify(
        &self,
        client: &Client,
        served: &Served,
        texts: &[&str],
        headers: &HeaderMap,
    ) -> Result<Vec<Reply>, Fault> {
        // It refuses an empty text, and takes a flat list of two for a pair.
        let inputs: Vec<_> =
            texts.iter().map(|&text| [if text.is_empty() { " " } else { text }]).collect();
        let body = json!({"inputs": inputs, "raw_scores": true, "truncate": true});
        let rows: Vec<Vec<Score>> = client.post(&["predict"], &body, headers).await?;
        let answer = |row: Vec<Score>| {
            if row.iter().filter_map(|one| one.route.as_deref()).any(is_guess) {
                return Some(Reply::Refused);
            }
            let logit =
                |label: &String| row.iter().find(|one| one.label == *label).map(|one| one.score);
            Some(Reply::Answer(Answer {
                logits: served.facts.labels.iter().map(logit).collect::<Option<_>>()?,
                truncated: false,
            }))
        };
        let answers = rows.into_iter().map(answer).collect::<Option<_>>();
        answers.ok_or(Fault::WrongProtocol("its answers have other labels than /info".into()))
    }
}
