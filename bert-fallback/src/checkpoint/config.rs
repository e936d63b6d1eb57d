//! Reads `config.json`, and says why a model is not one that we can serve correctly.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::Deserialize;

use crate::error::{Error, InFile};

/// The file as transformers writes it. DistilBERT has its own names for the sizes.
#[derive(Deserialize)]
pub(crate) struct Config {
    #[serde(default)]
    model_type: String,
    architectures: Option<Vec<String>>,
    problem_type: Option<String>,
    id2label: Option<BTreeMap<usize, serde_json::Value>>,
    num_labels: Option<usize>,
    hidden_size: Option<usize>,
    dim: Option<usize>,
    num_hidden_layers: Option<usize>,
    n_layers: Option<usize>,
    num_attention_heads: Option<usize>,
    n_heads: Option<usize>,
    hidden_act: Option<String>,
    activation: Option<String>,
    layer_norm_eps: Option<f32>,
    max_position_embeddings: Option<usize>,
    position_embedding_type: Option<String>,
    pad_token_id: Option<u32>,
    is_decoder: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Bert,
    DistilBert,
    /// XLM-R too: only its tokenizer differs.
    Roberta,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activation {
    Gelu,
    GeluTanh,
    Relu,
    Tanh,
}

/// The checked settings of a model whose graph we can build.
#[derive(Clone, Copy)]
pub(crate) struct Architecture {
    pub(crate) family: Family,
    pub(crate) width: usize,
    pub(crate) layers: usize,
    pub(crate) heads: usize,
    pub(crate) activation: Activation,
    pub(crate) norm_epsilon: f32,
}

const MAX_LABELS: usize = 100_000;

impl Config {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let text = std::fs::read_to_string(path).in_file(path)?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).in_file(path)
    }

    fn family(&self) -> Option<Family> {
        match self.model_type.as_str() {
            "bert" => Some(Family::Bert),
            "distilbert" => Some(Family::DistilBert),
            "roberta" | "xlm-roberta" => Some(Family::Roberta),
            _ => None,
        }
    }

    pub(crate) fn pad_token(&self) -> u32 {
        self.pad_token_id.unwrap_or(u32::from(self.family() == Some(Family::Roberta)))
    }

    /// RoBERTa counts positions from its padding token's id, which keeps that id as its position.
    pub(crate) fn positions_after(&self) -> Option<u32> {
        (self.family() == Some(Family::Roberta)).then(|| self.pad_token())
    }

    pub(crate) fn max_tokens(&self) -> usize {
        let skipped = self.positions_after().map_or(0, |pad| pad as usize + 1);
        self.max_position_embeddings.unwrap_or(512).saturating_sub(skipped)
    }

    pub(super) fn architecture(&self) -> Result<Architecture, String> {
        let family = self.family().ok_or(format!(
            "its model_type is `{}`, and graphs are built for bert, distilbert, roberta and \
             xlm-roberta; to classify with another, put your own model.onnx in its folder",
            self.model_type
        ))?;
        if let Some(kind) = self.position_embedding_type.as_ref().filter(|k| *k != "absolute") {
            return Err(format!("its position_embedding_type is `{kind}`; only absolute is built"));
        }
        if self.is_decoder == Some(true) {
            return Err("it is a decoder (is_decoder), and only encoders are built".to_owned());
        }
        let activation = self.hidden_act.as_deref().or(self.activation.as_deref());
        let activation = match activation.unwrap_or("gelu") {
            "gelu" | "gelu_python" => Activation::Gelu,
            "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Activation::GeluTanh,
            "relu" => Activation::Relu,
            other => {
                return Err(format!("its activation is `{other}`; only gelu and relu are built"));
            }
        };
        let size = |value: Option<usize>, key: &str| {
            value.filter(|&size| size > 0).ok_or(format!("config.json lacks a positive {key}"))
        };
        let width = size(self.hidden_size.or(self.dim), "hidden_size")?;
        let heads = size(self.num_attention_heads.or(self.n_heads), "num_attention_heads")?;
        if width % heads != 0 {
            return Err(format!("its hidden_size {width} does not divide into {heads} heads"));
        }
        let layers = size(self.num_hidden_layers.or(self.n_layers), "num_hidden_layers")?;
        let stated_epsilon = self.layer_norm_eps.filter(|_| family != Family::DistilBert);
        let norm_epsilon = stated_epsilon.unwrap_or(1e-12);
        Ok(Architecture { family, width, layers, heads, activation, norm_epsilon })
    }

    /// Refuses heads whose output is not one softmax over a text's classes.
    pub(super) fn check_classifier(&self) -> Result<(), String> {
        const NEEDED: &str =
            "emb-gam serves models finetuned to give one of two or more labels per text";
        for class in self.architectures.iter().flatten() {
            let kind = match class.rsplit_once("For").map(|(_, task)| task) {
                Some("TokenClassification") => "is a token classification model",
                Some("QuestionAnswering") => {
                    "is a question answering model, with no classifier head"
                }
                Some("MultipleChoice") => "is a multiple choice model",
                Some("MaskedLM" | "PreTraining" | "CausalLM") => "has no classifier head",
                _ => continue,
            };
            return Err(format!("it {kind} ({class}); {NEEDED}"));
        }
        match self.problem_type.as_deref() {
            Some("multi_label_classification") => Err(format!("it is multi-label; {NEEDED}")),
            _ if self.labels()?.len() < 2 => {
                Err(format!("it has one logit, as a regression or reranking model does; {NEEDED}"))
            }
            Some("regression") => Err(format!("it is a regression model; {NEEDED}")),
            _ => Ok(()),
        }
    }

    pub(super) fn labels(&self) -> Result<Vec<String>, String> {
        let Some(named) = &self.id2label else {
            let count = self.num_labels.unwrap_or(2).min(MAX_LABELS);
            return Ok((0..count).map(|class| format!("LABEL_{class}")).collect());
        };
        if !named.keys().copied().eq(0..named.len()) {
            return Err("the keys of id2label in config.json must count from 0".to_owned());
        }
        let spell =
            |name: &serde_json::Value| name.as_str().map_or(name.to_string(), str::to_owned);
        let labels: Vec<String> = named.values().map(spell).collect();
        let mut seen = HashSet::new();
        match labels.iter().find(|label| !seen.insert(label.to_lowercase())) {
            Some(label) => Err(format!(
                "id2label in config.json names `{label}` twice, and classes are matched by name"
            )),
            None => Ok(labels),
        }
    }
}
