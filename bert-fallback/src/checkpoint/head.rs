//! What a classifier's logits mean, or why it is no classifier of single texts.

use std::collections::{BTreeMap, HashSet};

use emb_gam_core::head::Head;
use serde_json::Value;

use super::JsonSettings;

const MAX_LABELS: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HeadKind {
    Softmax,
    /// Served as two classes with the logits `[0, z]`, whose softmax is the sigmoid of `z`.
    OneLogit,
    /// A sigmoid for each label.
    MultiLabel,
}

pub(crate) struct Classes {
    pub(crate) kind: HeadKind,
    pub(crate) labels: Vec<String>,
}

impl Classes {
    /// `name` is the model's id or folder.
    pub(super) fn read(config: &JsonSettings, name: &str) -> Result<Self, String> {
        let mut labels = labels(config)?;
        let problem = config.or("problem_type", String::new())?;
        if let Some(what) = other_task(config, name, &problem, &labels)? {
            return Err(format!(
                "it {what}; emb-gam serves models finetuned to label single texts"
            ));
        }
        let kind = match &labels[..] {
            [] => return Err("its config.json has no labels".to_owned()),
            [only] => {
                labels.insert(0, format!("not_{only}"));
                HeadKind::OneLogit
            }
            _ if problem == "multi_label_classification" => HeadKind::MultiLabel,
            _ => HeadKind::Softmax,
        };
        Ok(Self { kind, labels })
    }

    pub(crate) fn head(&self) -> Head {
        Head::of(self.kind == HeadKind::MultiLabel)
    }

    /// Refuses a model that gives another number of logits than its labels need.
    pub(crate) fn check_logits(&self, logits: usize) -> Result<(), String> {
        let labels = self.labels.len() - usize::from(self.kind == HeadKind::OneLogit);
        (logits == labels).then_some(()).ok_or(format!(
            "its head has {logits} logits, but config.json has {labels} labels; correct id2label"
        ))
    }
}

fn other_task(
    config: &JsonSettings,
    name: &str,
    problem: &str,
    labels: &[String],
) -> Result<Option<String>, String> {
    for class in config.or("architectures", Vec::<String>::new())? {
        let what = match class.rsplit_once("For").map(|(_, task)| task) {
            Some("TokenClassification") => "is a token classification model",
            Some("QuestionAnswering") => "is a question answering model, with no classifier head",
            Some("MultipleChoice") => "is a multiple choice model",
            Some("MaskedLM" | "PreTraining" | "CausalLM") => "has no classifier head",
            _ => continue,
        };
        return Ok(Some(format!("{what} ({class})")));
    }
    // No key says that a model reads pairs, so these go by the traces that their makers leave.
    let own_name = name.trim_end_matches('/').rsplit('/').next().unwrap_or(name).to_lowercase();
    let is_cross_encoder = name.starts_with("cross-encoder/")
        || own_name.contains("rerank")
        || config.is_set("sbert_ce_default_activation_function")
        || config.is_set("sentence_transformers");
    let what = if problem == "regression" {
        "is a regression model (problem_type)"
    } else if labels.len() == 1 && is_cross_encoder {
        "is a reranking model, whose one logit scores sentence pairs"
    } else if labels.iter().any(|label| label.eq_ignore_ascii_case("entailment")) {
        "judges sentence pairs (its labels include entailment)"
    } else {
        return Ok(None);
    };
    Ok(Some(what.to_owned()))
}

fn labels(config: &JsonSettings) -> Result<Vec<String>, String> {
    let Some(named) = config.get::<BTreeMap<usize, Value>>("id2label")? else {
        let count = config.or("num_labels", 2)?.min(MAX_LABELS);
        return Ok((0..count).map(|class| format!("LABEL_{class}")).collect());
    };
    if !named.keys().copied().eq(0..named.len()) {
        return Err("the keys of id2label in config.json must count from 0".to_owned());
    }
    let spell = |name: &Value| name.as_str().map_or(name.to_string(), str::to_owned);
    let labels: Vec<String> = named.values().map(spell).collect();
    let mut seen = HashSet::new();
    match labels.iter().find(|label| !seen.insert(label.to_lowercase())) {
        Some(label) => Err(format!(
            "id2label in config.json names `{label}` twice, and classes are matched by name"
        )),
        None => Ok(labels),
    }
}
