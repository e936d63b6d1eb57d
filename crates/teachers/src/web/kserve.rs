//! The Open Inference Protocol over REST, as Triton and KServe speak it.

use emb_gam_cascade::teacher::{Answer, Facts, Reply};
use emb_gam_core::labels::{find, find_or_index};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Client, Fault, Protocol, RULED_OUT, Served, fingerprint, no_label, only};

const TEXTS_PER_CALL: usize = 32;

pub(super) struct Kserve {
    pub(super) model: String,
    pub(super) labels: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    versions: Option<Vec<String>>,
    inputs: Option<Vec<Tensor>>,
    #[serde(default)]
    properties: Value,
}

#[derive(Deserialize)]
struct Inferred {
    outputs: Vec<Tensor>,
}

#[derive(Deserialize)]
struct Tensor {
    name: String,
    datatype: String,
    shape: Vec<i64>,
    #[serde(default)]
    data: Value,
}

impl Tensor {
    /// It may be flat or nested.
    fn values(&self) -> Vec<&Value> {
        fn flat(value: &Value) -> Vec<&Value> {
            value.as_array().map_or(vec![value], |items| items.iter().flat_map(flat).collect())
        }
        flat(&self.data)
    }

    /// The number of classes, if it holds a row of scores for each text.
    fn scores_per_text(&self) -> Option<usize> {
        let &[_, classes @ (2..)] = &self.shape[..] else { return None };
        self.datatype.starts_with("FP").then_some(classes as usize)
    }
}

impl Kserve {
    /// `input` is its name, and ends with `[]` if each text is a row of its own, as Triton batches.
    async fn infer(
        &self,
        client: &Client,
        input: &str,
        texts: &[&str],
        headers: &HeaderMap,
    ) -> Result<Vec<Tensor>, Fault> {
        let (name, shape) = match input.strip_suffix("[]") {
            Some(name) => (name, json!([texts.len(), 1])),
            None => (input, json!([texts.len()])),
        };
        let body =
            json!({"inputs": [{"name": name, "datatype": "BYTES", "shape": shape, "data": texts}]});
        Ok(client
            .post::<Inferred>(&["v2", "models", &self.model, "infer"], &body, headers)
            .await?
            .outputs)
    }

    /// For a model that does not say its labels: it is asked about one text, to count its classes.
    async fn numbered_labels(&self, client: &Client, input: &str) -> Result<Vec<String>, Fault> {
        let outputs = self.infer(client, input, &["a"], &HeaderMap::new()).await?;
        let classes = outputs.iter().find_map(Tensor::scores_per_text);
        let classes = classes.ok_or(Fault::Unusable("gives no scores, so its classes cannot be counted; list them in fallback.kserve.labels".into()))?;
        Ok((0..classes).map(|class| format!("LABEL_{class}")).collect())
    }
}

#[async_trait::async_trait]
impl Protocol for Kserve {
    fn name(&self) -> &'static str {
        "Open Inference"
    }

    async fn describe(
        &self,
        client: &Client,
        known: Option<&Served>,
    ) -> Result<Option<Served>, Fault> {
        let metadata =
            client.get(&["v2", "models", &self.model]).await.map_err(|fault| match fault {
                // Triton's answer for a model that it lacks.
                Fault::Rejected(status) => {
                    Fault::Unusable(format!("answers {status} for the model {:?}", self.model))
                }
                other => other,
            });
        let Metadata { name, versions, inputs, properties } = metadata?;
        let input = match inputs.as_deref().unwrap_or_default() {
            [] => "text".to_owned(),
            [one] if one.datatype == "BYTES" => {
                format!("{}{}", one.name, if one.shape.len() == 2 { "[]" } else { "" })
            }
            _ => {
                return Err(Fault::Unusable(
                    "needs more than one input of texts; serve the model with its tokenizer".into(),
                ));
            }
        };
        let stated = properties["labels"].as_str().and_then(|list| serde_json::from_str(list).ok());
        let labels = match self
            .labels
            .clone()
            .or(stated)
            .or(known.map(|known| known.facts.labels.clone()))
        {
            Some(labels) => labels,
            None => self.numbered_labels(client, &input).await?,
        };
        let fingerprint =
            fingerprint(&json!(["kserve", name, versions.unwrap_or_default(), labels]));
        let facts = Facts { name, fingerprint, labels, ..Facts::default() };
        Ok(Some(Served { facts, texts_per_call: TEXTS_PER_CALL, input }))
    }

    async fn classify(
        &self,
        client: &Client,
        served: &Served,
        texts: &[&str],
        headers: &HeaderMap,
    ) -> Result<Vec<Reply>, Fault> {
        let (outputs, labels) =
            (self.infer(client, &served.input, texts, headers).await?, &served.facts.labels);
        let unknown = || {
            Fault::WrongProtocol("none of its outputs is a label, or a score for each label".into())
        };
        if let Some(scores) = outputs.iter().find(|one| one.scores_per_text() == Some(labels.len()))
        {
            let scores =
                scores.values().into_iter().map(|value| value.as_f64().map(|score| score as f32));
            let scores: Vec<f32> = scores.collect::<Option<_>>().ok_or_else(unknown)?;
            return Ok(scores.chunks(labels.len()).map(from_scores).map(Reply::Answer).collect());
        }
        let mut named =
            outputs.iter().filter(|one| !one.datatype.starts_with("FP") && one.datatype != "BOOL");
        let class = |value: &Value| match value {
            Value::String(name) => find(labels, name),
            number => find_or_index(labels, &number.to_string()),
        };
        let values = named.next().ok_or_else(unknown)?.values();
        let reply = |value| match class(value) {
            Some(class) => Reply::Answer(only(class, labels.len())),
            None => no_label(&value.to_string()),
        };
        Ok(values.into_iter().map(reply).collect())
    }
}

/// The protocol does not say whether they are logits or probabilities.
fn from_scores(scores: &[f32]) -> Answer {
    let are_shares =
        scores.iter().all(|&score| score >= 0.0) && (scores.iter().sum::<f32>() - 1.0).abs() < 1e-3;
    let logit = |&score: &f32| if are_shares { score.ln().max(RULED_OUT) } else { score };
    Answer { logits: scores.iter().map(logit).collect(), truncated: false }
}
