//! The Open Inference Protocol. A classifier is a model with one input, a list of texts.

mod grpc;
mod outputs;
mod rest;

use std::sync::Arc;

use emb_gam_cascade::Scores;
use emb_gam_proto::v1::{ClassifyResponse, Route};

pub(super) use self::grpc::count_items;
use self::outputs::Output;
pub(super) use self::rest::routes;
use super::calls::refuse_unmarked;
use super::explained::reasons;
use crate::classifier::{Batch, Caller, Classifier};
use crate::limits::{LimitChecks, Limits};
use crate::refusal::Refusal;
use crate::service::Service;

const SERVER_NAME: &str = "emb-gam";
const PLATFORM: &str = "emb_gam";
const EXTENSIONS: [&str; 1] = ["binary_tensor_data"];
const INPUT: &str = "text";

/// Clients expect a number here. The real version is a parameter of each response.
const MODEL_VERSION: &str = "1";

/// The id is echoed, and the response has only so much room.
const MAX_ID_BYTES: usize = 1024;

/// A request as both transports understand it.
struct Inference<'a> {
    classifier: Arc<Classifier>,
    id: &'a str,
    datatype: &'a str,
    shape: &'a [i64],
    texts: Vec<String>,
    min_threshold: f32,
    /// Empty for all.
    outputs: Vec<&'a str>,
    caller: Caller,
}

impl Inference<'_> {
    /// The last are the explanations, if they are among the outputs.
    async fn run(
        self,
        service: &Service,
    ) -> Result<(Vec<Output>, ClassifyResponse, Vec<String>), Refusal> {
        if self.id.len() > MAX_ID_BYTES {
            return Err(Refusal::TooLarge(format!("`id` is longer than {MAX_ID_BYTES} bytes")));
        }
        if self.datatype != "BYTES" {
            return Err(invalid("the input's datatype must be BYTES"));
        }
        let count = self.texts.len() as i64;
        if self.shape != [count] && self.shape != [count, 1] {
            return Err(invalid(format!(
                "the input has {count} texts, so its shape must be [{count}]"
            )));
        }
        let outputs = Output::select(&self.outputs, self.classifier.snapshot().cascade.head())?;
        let with_scores = outputs.contains(&Output::Probabilities);
        let explain = outputs.contains(&Output::Explanation);
        let to_explain = if explain { self.texts.clone() } else { Vec::new() };
        let batch = Batch {
            texts: self.texts,
            min_threshold: self.min_threshold,
            explain,
            scores: if with_scores { Scores::Probabilities } else { Scores::None },
            caller: self.caller,
        };
        let answer = service.classify(self.classifier.name(), batch).await?;
        if !outputs.contains(&Output::Route) {
            // An empty label marks an unanswered text.
            let unmarked = [Route::Abstained, Route::Unanswered];
            let unmarked = &unmarked[..if outputs.contains(&Output::Label) { 1 } else { 2 }];
            refuse_unmarked(&answer, unmarked, "ask for the output `route`")?;
        }
        let explanations = to_explain.iter().zip(&answer.predictions).map(|(text, prediction)| {
            serde_json::to_string(&reasons(text, prediction)).expect("reasons are plain data")
        });
        let explanations = explanations.collect();
        Ok((outputs, answer, explanations))
    }
}

fn model(service: &Service, name: &str, version: &str) -> Result<Arc<Classifier>, Refusal> {
    match version {
        "" | MODEL_VERSION => service.classifier(name),
        _ => Err(invalid(format!("the only model version is {MODEL_VERSION}"))),
    }
}

/// The input may have any name, since there is only one.
fn only_input<T>(inputs: Vec<T>) -> Result<T, Refusal> {
    let [input] = inputs.try_into().or(Err(invalid(format!("send one input, `{INPUT}`"))))?;
    Ok(input)
}

/// Each element is its length, in four little-endian bytes, and then its bytes.
fn read_raw_texts(mut raw: &[u8], limits: Limits) -> Result<Vec<String>, Refusal> {
    let (mut texts, mut count) = (Vec::new(), 0);
    while !raw.is_empty() {
        let element = raw
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
        let (text, rest) = element.ok_or_else(|| invalid("the input ends inside an element"))?;
        count += 1;
        texts.extend((count <= limits.max_texts).then_some(text));
        raw = rest;
    }
    limits.check_count(count, "texts")?;
    decode_texts(texts.into_iter().map(Vec::from))
}

fn decode_texts(elements: impl Iterator<Item = Vec<u8>>) -> Result<Vec<String>, Refusal> {
    let decode = |(index, bytes)| {
        String::from_utf8(bytes)
            .map_err(|_| invalid(format!("the text at index {index} is not UTF-8")))
    };
    elements.enumerate().map(decode).collect()
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::Invalid(message.into())
}
