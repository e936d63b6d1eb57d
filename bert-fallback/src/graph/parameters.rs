//! Finds each family's tensors under their names, so that the builders see one architecture.

use crate::checkpoint::{Activation, Architecture, Checkpoint, Family, Weights};
use crate::error::Error;

/// `weights` is `[outputs, inputs]`.
pub(super) struct Linear {
    pub(super) weights: Vec<f32>,
    pub(super) biases: Vec<f32>,
}

impl Linear {
    pub(super) fn outputs(&self) -> usize {
        self.biases.len()
    }

    pub(super) fn inputs(&self) -> usize {
        self.weights.len() / self.outputs()
    }

    /// One layer that gives this one's outputs, then the other's.
    pub(super) fn beside(mut self, other: Self) -> Self {
        self.weights.extend(other.weights);
        self.biases.extend(other.biases);
        self
    }
}

pub(super) struct Norm {
    pub(super) scales: Vec<f32>,
    pub(super) shifts: Vec<f32>,
}

pub(super) struct Layer {
    pub(super) query: Linear,
    pub(super) key: Linear,
    pub(super) value: Linear,
    pub(super) attention_output: Linear,
    pub(super) attention_norm: Norm,
    pub(super) expand: Linear,
    pub(super) contract: Linear,
    pub(super) output_norm: Norm,
}

/// What reads the first token before the classes do.
pub(super) struct Pooler {
    pub(super) linear: Linear,
    pub(super) activation: Activation,
}

pub(super) struct Parameters<'a> {
    pub(super) checkpoint: &'a Checkpoint,
    pub(super) model: Architecture,
    weights: Weights,
    /// Empty for a bare encoder.
    prefix: &'static str,
}

impl<'a> Parameters<'a> {
    pub(super) fn open(checkpoint: &'a Checkpoint) -> Result<Self, Error> {
        let model = checkpoint.architecture()?;
        let weights = Weights::open(&checkpoint.weights_file()?)?;
        let has_words =
            |prefix: &&str| weights.has(&format!("{prefix}embeddings.word_embeddings.weight"));
        let prefix = ["bert.", "distilbert.", "roberta."].into_iter().find(has_words).unwrap_or("");
        Ok(Self { checkpoint, model, weights, prefix })
    }

    fn embedding_table(&self, kind: &str) -> Result<Vec<f32>, Error> {
        let name = format!("{}embeddings.{kind}_embeddings.weight", self.prefix);
        Ok(self.weights.read(&name, self.model.width)?.values)
    }

    pub(super) fn word_embeddings(&self) -> Result<Vec<f32>, Error> {
        self.embedding_table("word")
    }

    /// Position embeddings, with the type embedding of a single text added.
    pub(super) fn place_embeddings(&self) -> Result<Vec<f32>, Error> {
        let mut places = self.embedding_table("position")?;
        if self.model.family != Family::DistilBert {
            let types = self.embedding_table("token_type")?;
            let first_type = types[..self.model.width].iter().cycle();
            places.iter_mut().zip(first_type).for_each(|(place, kind)| *place += kind);
        }
        Ok(places)
    }

    pub(super) fn embedding_norm(&self) -> Result<Norm, Error> {
        self.norm(&format!("{}embeddings.LayerNorm", self.prefix))
    }

    pub(super) fn layer(&self, index: usize) -> Result<Layer, Error> {
        let name = |bert: &str, distilbert: &str| match self.model.family {
            Family::DistilBert => format!("{}transformer.layer.{index}.{distilbert}", self.prefix),
            _ => format!("{}encoder.layer.{index}.{bert}", self.prefix),
        };
        let width = self.model.width;
        let square = |bert, distilbert| self.linear(&name(bert, distilbert), width, Some(width));
        let expand = self.linear(&name("intermediate.dense", "ffn.lin1"), width, None)?;
        Ok(Layer {
            query: square("attention.self.query", "attention.q_lin")?,
            key: square("attention.self.key", "attention.k_lin")?,
            value: square("attention.self.value", "attention.v_lin")?,
            attention_output: square("attention.output.dense", "attention.out_lin")?,
            attention_norm: self.norm(&name("attention.output.LayerNorm", "sa_layer_norm"))?,
            contract: self.linear(
                &name("output.dense", "ffn.lin2"),
                expand.outputs(),
                Some(width),
            )?,
            expand,
            output_norm: self.norm(&name("output.LayerNorm", "output_layer_norm"))?,
        })
    }

    pub(super) fn pooler(&self) -> Result<Pooler, Error> {
        let own = format!("{}pooler.dense", self.prefix);
        let (name, activation) = match self.model.family {
            Family::DistilBert => ("pre_classifier", Activation::Relu),
            Family::Roberta if self.has("classifier.dense") => {
                ("classifier.dense", Activation::Tanh)
            }
            Family::Roberta | Family::Bert => (own.as_str(), Activation::Tanh),
        };
        if !self.has(name) {
            return Err(self.checkpoint.refuse("it has no pooler; it can embed with mean pooling"));
        }
        let width = self.model.width;
        Ok(Pooler { linear: self.linear(name, width, Some(width))?, activation })
    }

    pub(super) fn classifier(&self) -> Result<Linear, Error> {
        let is_roberta = self.model.family == Family::Roberta;
        let name = if is_roberta { "classifier.out_proj" } else { "classifier" };
        if !self.has(name) {
            return Err(self.checkpoint.refuse(
                "it has no classifier head; give a finetuned classifier, and use an encoder such as \
                 this one with --embedder",
            ));
        }
        let classifier = self.linear(name, self.model.width, None)?;
        match (classifier.outputs(), self.checkpoint.labels()?.len()) {
            (logits, labels) if logits == labels => Ok(classifier),
            (1, _) => Err(self.checkpoint.refuse("it has one logit; two or more classes are needed")),
            (logits, labels) => Err(self.checkpoint.refuse(format!(
                "its head has {logits} logits, but config.json has {labels} labels; correct id2label"
            ))),
        }
    }

    fn has(&self, name: &str) -> bool {
        self.weights.has(&format!("{name}.weight"))
    }

    fn linear(&self, name: &str, inputs: usize, outputs: Option<usize>) -> Result<Linear, Error> {
        let weights = self.weights.read(&format!("{name}.weight"), inputs)?;
        let outputs = outputs.unwrap_or(weights.shape[0]);
        let biases = self.weights.read(&format!("{name}.bias"), outputs)?;
        if weights.shape != [outputs, inputs] || biases.shape != [outputs] {
            return Err(self.checkpoint.refuse(format!("`{name}` is not {outputs} by {inputs}")));
        }
        Ok(Linear { weights: weights.values, biases: biases.values })
    }

    fn norm(&self, name: &str) -> Result<Norm, Error> {
        let is_old = self.weights.has(&format!("{name}.gamma"));
        let (scales, shifts) = if is_old { ("gamma", "beta") } else { ("weight", "bias") };
        let read = |part| self.weights.read(&format!("{name}.{part}"), self.model.width);
        Ok(Norm { scales: read(scales)?.values, shifts: read(shifts)?.values })
    }
}
