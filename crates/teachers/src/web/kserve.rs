//! The Open Inference Protocol over REST, as Triton and KServe speak it.

use emb_gam_cascade::teacher::{Answer, Facts, RULED_OUT, Reply};
use emb_gam_core::labels::{find, find_or_index};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::fault::Fault;
use super::protocol::{Protocol, Served, fingerprint, is_guess, no_label, only};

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
        let in_words = || Some(scores_in(outputs.first()?.values().first()?)?.len());
        let classes = outputs.iter().find_map(Tensor::scores_per_text).or_else(in_words);
        let classes = classes.ok_or(Fault::Unusable("gives no scores, so its classes cannot be counted; list them in fallback.kserve.labels".into()))?;
        Ok((0..classes).map(|class| format!("LABEL_{class}")).collect())
    }
}

#[async_trait::async_trait]
impl Protocol for Kserve {
    fn name(&self) -> &'static str {
        "Open Inference"
    }

    async fn describe(&self, client: &Client, known: Option<&Served>) -> Result<Served, Fault> {
        let metadata =
            client.get(&["v2", "models", &self.model]).await.map_err(|fault| match fault {
                // Triton's answer for a model that it lacks.
                Fault::Rejected(said) => {
                    Fault::Unusable(format!("lacks the model {:?}: {said}", self.model))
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
        // A fixed shape takes one text. Triton does not say its `max_batch_size`, but refuses more.
        let is_fixed = inputs.iter().flatten().any(|one| one.shape.first() == Some(&1));
        Ok(Served { facts, texts_per_call: if is_fixed { 1 } else { TEXTS_PER_CALL }, input })
    }

    async fn classify(
        &self,
        client: &Client,
        served: &Served,
        texts: &[&str],
        headers: &HeaderMap,
    ) -> Result<Vec<Reply>, Fault> {
        let outputs = self.infer(client, &served.input, texts, headers).await?;
        let mut replies = replies(&outputs, &served.facts.labels).ok_or_else(|| {
            Fault::WrongProtocol("none of its outputs is a label, or a score for each label".into())
        })?;
        let routes = outputs.iter().filter(|one| one.name == "route").flat_map(Tensor::values);
        for (reply, route) in replies.iter_mut().zip(routes) {
            if route.as_str().is_some_and(is_guess) {
                *reply = Reply::Refused;
            }
        }
        Ok(replies)
    }
}

fn replies(outputs: &[Tensor], labels: &[String]) -> Option<Vec<Reply>> {
    if let Some(scores) = outputs.iter().find(|one| one.scores_per_text() == Some(labels.len())) {
        // JSON has no NaN, so servers write null.
        let score = |value: &Value| value.as_f64().map_or(f32::NAN, |score| score as f32);
        let scores: Vec<f32> = scores.values().into_iter().map(score).collect();
        return Some(scores.chunks(labels.len()).map(from_scores).map(Reply::of).collect());
    }
    let named =
        outputs.iter().find(|one| !one.datatype.starts_with("FP") && one.datatype != "BOOL");
    let answer = |value: &Value| {
        let class = match value {
            Value::String(name) => find(labels, name),
            number => find_or_index(labels, &number.to_string()),
        };
        class.map(|class| only(class, labels.len())).or_else(|| {
            let mut scores = vec![None; labels.len()];
            for (name, score) in scores_in(value)? {
                scores[find_or_index(labels, &name)?] = Some(score);
            }
            Some(from_scores(&scores.into_iter().collect::<Option<Vec<_>>>()?))
        })
    };
    let reply = |value| answer(value).map_or_else(|| no_label(&value.to_string()), Reply::of);
    Some(named?.values().into_iter().map(reply).collect())
}

/// KServe's Hugging Face runtime prints a Python dictionary: `{0: 0.1, 1: np.float32(0.9)}`.
fn scores_in(value: &Value) -> Option<Vec<(String, f32)>> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let entry = |entry: &str| {
        let (name, score) = entry.rsplit_once(':')?;
        let around = [' ', '"', '\'', ')'];
        let score = score.rsplit('(').next()?.trim_matches(around).parse().ok()?;
        Some((name.trim_matches(around).to_owned(), score))
    };
    text.trim().strip_prefix('{')?.strip_suffix('}')?.split(',').map(entry).collect()
}

/// The protocol does not say whether they are logits or probabilities.
fn from_scores(scores: &[f32]) -> Answer {
    let are_shares =
        scores.iter().all(|&score| score >= 0.0) && (scores.iter().sum::<f32>() - 1.0).abs() < 1e-3;
    let logit = |&score: &f32| if are_shares { score.ln().max(RULED_OUT) } else { score };
    Answer { logits: scores.iter().map(logit).collect(), truncated: false }
}
