//! Reads a checkpoint's tensors under the names that its family gives them.

use std::rc::Rc;

use crate::checkpoint::architecture::{Architecture, Convolution, Embeddings};
use crate::checkpoint::{Checkpoint, Weights};
use crate::error::Error;

/// Stands for any size in a shape.
const ANY: usize = 0;
const TYPES: &str = "embeddings.token_type_embeddings";

/// `weights` is `[outputs, inputs]`.
#[derive(Clone)]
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

    /// Keeps the first `outputs`, and returns the rest.
    fn split_off(&mut self, outputs: usize) -> Self {
        let weights = self.weights.split_off(outputs * self.inputs());
        Self { weights, biases: self.biases.split_off(outputs) }
    }
}

pub(super) struct Norm {
    pub(super) scales: Vec<f32>,
    pub(super) shifts: Vec<f32>,
}

pub(super) struct Parameters<'a> {
    pub(super) checkpoint: &'a Checkpoint,
    pub(super) model: Architecture,
    /// The longest text that the graph is to read.
    pub(super) max_tokens: usize,
    weights: Rc<Weights>,
}

impl<'a> Parameters<'a> {
    pub(super) fn open(checkpoint: &'a Checkpoint, max_tokens: usize) -> Result<Self, Error> {
        let model = checkpoint.architecture()?;
        let weights = Rc::new(Weights::open(&checkpoint.weight_files()?)?);
        Ok(Self { checkpoint, model, max_tokens, weights })
    }

    /// The same tensors, under the names of another part of the model.
    pub(super) fn under(&self, model: Architecture) -> Self {
        Self { model, weights: self.weights.clone(), ..*self }
    }

    /// A classifier keeps its encoder under a prefix, and a bare encoder has none.
    fn full_name(&self, name: &str) -> String {
        let prefixed = format!("{}{name}", self.model.prefix);
        let words = self.model.embeddings.words;
        let is_bare = words.iter().any(|name| self.weights.has(&format!("{name}.weight")));
        let is_prefixed = self.weights.has(&prefixed) || !(is_bare || self.weights.has(name));
        if is_prefixed { prefixed } else { name.to_owned() }
    }

    fn has(&self, name: &str) -> bool {
        self.weights.has(&self.full_name(&format!("{name}.weight")))
    }

    fn read(&self, name: &str, part: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        self.weights.read(&self.full_name(&format!("{name}.{part}")), shape)
    }

    fn biases(&self, name: &str, part: &str, count: usize) -> Result<Vec<f32>, Error> {
        match self.model.unbiased.iter().any(|ending| name.ends_with(ending)) {
            true => Ok(vec![0.0; count]),
            false => self.read(name, part, &[count]),
        }
    }

    /// Of at least `rows` rows.
    pub(super) fn table(&self, name: &str, rows: usize, width: usize) -> Result<Vec<f32>, Error> {
        let table = self.read(name, "weight", &[ANY, width])?;
        if table.len() < rows * width {
            let reason =
                format!("`{name}` has fewer than the {rows} rows that config.json implies");
            return Err(self.checkpoint.refuse(reason));
        }
        Ok(table)
    }

    pub(super) fn words(&self) -> Result<Vec<f32>, Error> {
        let Embeddings { words, width, .. } = self.model.embeddings;
        self.table(words.iter().find(|name| self.has(name)).unwrap_or(&words[0]), 1, width)
    }

    /// What each type adds beyond a single text's, if the model is to tell a pair's texts apart.
    pub(super) fn type_changes(&self) -> Result<Option<Vec<f32>>, Error> {
        let Embeddings { has_types, width, .. } = self.model.embeddings;
        if !(has_types && self.checkpoint.reads_pairs()) {
            return Ok(None);
        }
        let types = self.table(TYPES, 1, width)?;
        let changes =
            types.iter().zip(types[..width].iter().cycle()).map(|(own, first)| own - first);
        Ok((types.len() > width).then(|| changes.collect()))
    }

    /// What is added to a word's embedding at each position, with the type of a single text.
    pub(super) fn place_embeddings(&self) -> Result<Option<Vec<f32>>, Error> {
        let embeddings = self.model.embeddings;
        let skipped = self.checkpoint.config.positions_after.map_or(0, |pad| pad as usize + 1);
        let (rows, width) = (skipped + self.max_tokens, embeddings.width);
        let mut places = match (embeddings.positions, embeddings.has_types) {
            (Some((name, unused)), _) => {
                self.table(name, unused + rows, width)?.split_off(unused * width)
            }
            (None, true) => vec![0.0; rows * width],
            (None, false) => return Ok(None),
        };
        if embeddings.has_types {
            let types = self.table(TYPES, 1, width)?;
            let first_type = types[..width].iter().cycle();
            places.iter_mut().zip(first_type).for_each(|(place, kind)| *place += kind);
        }
        Ok(Some(places))
    }

    pub(super) fn linear(
        &self,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Linear, Error> {
        let weights = self.read(name, "weight", &[outputs, inputs])?;
        Ok(Linear { biases: self.biases(name, "bias", weights.len() / inputs)?, weights })
    }

    /// From the model's width to whatever width the tensor has.
    pub(super) fn widening(&self, name: &str) -> Result<Linear, Error> {
        self.linear(name, self.model.width, ANY)
    }

    pub(super) fn square(&self, name: &str) -> Result<Linear, Error> {
        self.linear(name, self.model.width, self.model.width)
    }

    pub(super) fn norm(&self, name: &str, width: usize) -> Result<Norm, Error> {
        let is_old = self.weights.has(&self.full_name(&format!("{name}.gamma")));
        let (scales, shifts) = if is_old { ("gamma", "beta") } else { ("weight", "bias") };
        Ok(Norm {
            scales: self.read(name, scales, &[width])?,
            shifts: self.biases(name, shifts, width)?,
        })
    }

    /// The full name of a layer's part.
    pub(super) fn in_layer(&self, index: usize, part: &str) -> String {
        format!("{}.{index}.{part}", self.model.names.layer)
    }

    pub(super) fn query_key_value(&self, index: usize) -> Result<[Linear; 3], Error> {
        let (names, width) = (self.model.names.query_key_value, self.model.width);
        let name = |part: usize| self.in_layer(index, names[part]);
        if names.len() == 3 {
            return Ok([self.square(&name(0))?, self.square(&name(1))?, self.square(&name(2))?]);
        }
        let mut query = self.linear(&name(0), width, 3 * width)?;
        let (value, key) = (query.split_off(2 * width), query.split_off(width));
        Ok([query, key, value])
    }

    /// A layer for each tap; the first has the biases.
    pub(super) fn convolution(&self, shape: Convolution) -> Result<Vec<Linear>, Error> {
        let (name, width) = ("encoder.conv.conv", self.model.width);
        if !width.is_multiple_of(shape.groups) {
            return Err(self.checkpoint.refuse("its conv_groups does not divide its hidden_size"));
        }
        let group = width / shape.groups;
        let weights = self.read(name, "weight", &[width, group, shape.taps])?;
        let empty = Linear { weights: vec![0.0; width * width], biases: vec![0.0; width] };
        let mut taps = vec![empty; shape.taps];
        for (at, weights) in weights.chunks_exact(shape.taps).enumerate() {
            let (output, input) = (at / group, at % group);
            for (tap, &weight) in taps.iter_mut().zip(weights) {
                tap.weights[output * width + output / group * group + input] = weight;
            }
        }
        taps[0].biases = self.biases(name, "bias", width)?;
        Ok(taps)
    }

    /// What reads a text's one vector before the classes do.
    pub(super) fn pooler(&self) -> Result<Linear, Error> {
        match self.model.top.pooler.iter().find(|name| self.has(name)) {
            Some(name) => self.square(name),
            None => Err(self.checkpoint.refuse("it has no pooler; it can embed with mean pooling")),
        }
    }

    pub(super) fn classifier(&self) -> Result<Linear, Error> {
        if !self.has(self.model.top.classifier) {
            return Err(self.checkpoint.refuse(
                "it has no classifier head; give a finetuned classifier, and use an encoder such as \
                 this one with --embedder",
            ));
        }
        let classifier = self.widening(self.model.top.classifier)?;
        let fits = self.checkpoint.classes()?.check_logits(classifier.outputs());
        fits.map(|()| classifier).map_err(|reason| self.checkpoint.refuse(reason))
    }
}
