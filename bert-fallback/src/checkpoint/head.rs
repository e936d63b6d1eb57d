//! What a classifier's logits mean, or why it is no classifier of single texts.

use std::collections::{BTreeMap, HashSet};

use emb_gam_core::head::Head;
use serde_json::Value;

use super::JsonSettings;
use crate::options::ZeroShot;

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
    /// If the labels are the user's, and not the model's own.
    pub(crate) verdicts: Option<Verdicts>,
}

/// The logits of an NLI model, which say whether a text entails a hypothesis.
#[derive(Clone, Copy)]
pub(crate) struct Verdicts {
    count: usize,
    pub(crate) entailment: usize,
    /// Read only for a lone label. It is chosen as transformers' pipeline chooses it.
    pub(crate) contradiction: usize,
}

impl Classes {
    /// `name` is the model's id or folder.
    pub(super) fn read(
        config: &JsonSettings,
        name: &str,
        zero_shot: &ZeroShot,
    ) -> Result<Self, String> {
        zero_shot.check()?;
        let mut labels = labels(config)?;
        let problem = config.or("problem_type", String::new())?;
        if let Some(what) = other_task(config, name, &problem, &labels)? {
            return Err(format!(
                "it {what}; emb-gam serves models finetuned to label single texts"
            ));
        }
        if !zero_shot.labels.is_empty() {
            return Self::named_by_user(&labels, zero_shot);
        }
        if labels.iter().any(|label| label.eq_ignore_ascii_case("entailment")) {
            return Err(
                "it judges sentence pairs (its labels include entailment); to use it as a \
                zero-shot classifier, name your own with --labels, or fallback.labels in the YAML"
                    .to_owned(),
            );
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
        Ok(Self { kind, labels, verdicts: None })
    }

    fn named_by_user(own: &[String], zero_shot: &ZeroShot) -> Result<Self, String> {
        let entailment = own.iter().position(|label| label.to_lowercase().starts_with("entail"));
        let entailment = entailment.filter(|_| own.len() > 1).ok_or(
            "only an NLI model takes labels, and its config.json has no label `entailment`; leave \
             them out, or name a model such as MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
        )?;
        let (count, mut labels) = (own.len(), Vec::from_iter(zero_shot.names().map(str::to_owned)));
        if let [only] = &labels[..] {
            labels.insert(0, format!("not_{only}"));
        }
        let contradiction = if entailment == 0 { count - 1 } else { 0 };
        let verdicts = Some(Verdicts { count, entailment, contradiction });
        Ok(Self { kind: HeadKind::Softmax, labels, verdicts })
    }

    pub(crate) fn head(&self) -> Head {
        Head::of(self.kind == HeadKind::MultiLabel)
    }

    /// Refuses a model that gives another number of logits than its labels need.
    pub(crate) fn check_logits(&self, logits: usize) -> Result<(), String> {
        let labels = self.labels.len() - usize::from(self.kind == HeadKind::OneLogit);
        let labels = self.verdicts.map_or(labels, |verdicts| verdicts.count);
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
