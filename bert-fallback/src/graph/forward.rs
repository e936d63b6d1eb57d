//! The graph that classifies or embeds. Hidden states are `[tokens, width]` in either layout.

use super::linear::{float_linear, linear, linear_after_gelu};
use super::parameters::{Layer, Norm, Parameters};
use super::{Layout, PER_TEXT, PER_TOKEN, POSITIONS, Plan, STARTS, TOKEN_IDS, Task, embeddings};
use crate::Pooling;
use crate::checkpoint::{Activation, Architecture};
use crate::error::Error;
use crate::onnx::{Element, Graph, Value, float, int};

pub(super) fn build(graph: &Graph, parameters: &Parameters, plan: Plan) -> Result<(), Error> {
    let (needs_tokens, needs_logits) = match plan.task {
        Task::Embed(pooling) => (pooling != Pooling::Pooler, pooling == Pooling::MeanAndLogits),
        _ => (false, true),
    };
    // Read first, so that a model without them is refused at once.
    let classifier = needs_logits.then(|| parameters.classifier()).transpose()?;
    let pooler = (needs_logits || !needs_tokens).then(|| parameters.pooler()).transpose()?;

    let (lookups, texts) = match plan.layout {
        Layout::Packed => packed_inputs(graph),
        Layout::Padded => padded_inputs(graph, parameters.checkpoint.config.positions_after()),
    };
    let encoder = Encoder { graph, model: parameters.model, plan, texts };
    // Rounding the table to fp16 halves its memory, and is lost in int8's own rounding.
    let [words, places] = embeddings(graph, parameters, lookups, plan.is_int8())?;
    let mut hidden = encoder.add_and_norm(words, places, &parameters.embedding_norm()?);
    for index in 0..parameters.model.layers {
        let first_tokens_only = !needs_tokens && index + 1 == parameters.model.layers;
        hidden = encoder.layer(hidden, parameters.layer(index)?, first_tokens_only);
    }
    if needs_tokens {
        graph.output(PER_TOKEN, hidden, &["all_tokens", &parameters.model.width.to_string()]);
    }
    if let Some(pooler) = pooler {
        let first = if needs_tokens { encoder.first_tokens(hidden) } else { hidden };
        let pooled =
            activate(graph, float_linear(graph, first, &pooler.linear).0, pooler.activation);
        let output = classifier.as_ref().map_or(pooled, |head| float_linear(graph, pooled, head).0);
        let width = classifier.unwrap_or(pooler.linear).outputs();
        graph.output(PER_TEXT, output, &["texts", &width.to_string()]);
    }
    Ok(())
}

/// Where the texts lie among the tokens.
#[derive(Clone, Copy)]
enum Texts {
    Packed { starts: Value },
    Padded { mask: Value, count: Value },
}

fn packed_inputs(graph: &Graph) -> ([Value; 2], Texts) {
    let lookups = [TOKEN_IDS, POSITIONS].map(|name| graph.input(name, Element::I64, &["tokens"]));
    (lookups, Texts::Packed { starts: graph.input(STARTS, Element::I64, &["texts"]) })
}

fn padded_inputs(graph: &Graph, positions_after: Option<u32>) -> ([Value; 2], Texts) {
    let [ids, mask] = [TOKEN_IDS, "attention_mask"]
        .map(|name| graph.input(name, Element::I64, &["texts", "tokens"]));
    let running_count = |counted| graph.op("CumSum", &[counted, graph.integer(1)]);
    let positions = match positions_after.map(|pad| graph.integer(pad.into())) {
        None => graph.mul(graph.sub(running_count(mask), mask), mask),
        Some(pad) => {
            let is_word = graph.op("Not", &[graph.op("Equal", &[ids, pad])]);
            let is_word = graph.mul(graph.cast(is_word, Element::I64), mask);
            graph.add(graph.mul(running_count(is_word), is_word), pad)
        }
    };
    let count = graph.op_with("Shape", &[ids], [int("end", 1)]);
    let lookups = [ids, positions].map(|value| graph.reshape(value, &[-1]));
    (lookups, Texts::Padded { mask: graph.cast(mask, Element::I32), count })
}

struct Encoder<'a> {
    graph: &'a Graph,
    model: Architecture,
    plan: Plan,
    texts: Texts,
}

impl Encoder<'_> {
    /// With `first_tokens_only`, the other tokens only give their keys and values.
    fn layer(&self, input: Value, layer: Layer, first_tokens_only: bool) -> Value {
        let apply = |input, layer| linear(self.graph, self.plan, input, layer);
        let rows = if first_tokens_only { self.first_tokens(input) } else { input };
        let key_and_value = layer.key.beside(layer.value);
        let mixed = self.attention(apply(rows, &layer.query), apply(input, &key_and_value));
        let attended =
            self.add_and_norm(apply(mixed, &layer.attention_output), rows, &layer.attention_norm);
        let expanded = apply(attended, &layer.expand);
        let contracted = match (self.plan.layout, self.model.activation) {
            (Layout::Packed, Activation::Gelu) => {
                linear_after_gelu(self.graph, self.plan, expanded, &layer.contract)
            }
            (_, activation) => apply(activate(self.graph, expanded, activation), &layer.contract),
        };
        self.add_and_norm(contracted, attended, &layer.output_norm)
    }

    fn attention(&self, queries: Value, keys_values: Value) -> Value {
        let (graph, heads) = (self.graph, int("num_heads", self.model.heads as i64));
        match self.texts {
            Texts::Packed { starts } => {
                graph.op_with("embgam:Attention", &[queries, keys_values, starts], [heads])
            }
            Texts::Padded { mask, count } => {
                let halves = [int("axis", 1), int("num_outputs", 2)];
                let [keys, values] = graph.op_outputs("Split", &[keys_values], halves);
                let [queries, keys, values] =
                    [queries, keys, values].map(|v| self.by_text(v, count));
                let inputs = [queries, keys, values, Value::ABSENT, mask];
                let mixed = graph.op_with("com.microsoft:MultiHeadAttention", &inputs, [heads]);
                graph.reshape(mixed, &[-1, self.model.width as i64])
            }
        }
    }

    fn first_tokens(&self, hidden: Value) -> Value {
        match self.texts {
            Texts::Packed { starts } => self.graph.op("Gather", &[hidden, starts]),
            Texts::Padded { count, .. } => {
                let inputs = [self.by_text(hidden, count), self.graph.integer(0)];
                self.graph.op_with("Gather", &inputs, [int("axis", 1)])
            }
        }
    }

    /// `[texts, tokens, width]`.
    fn by_text(&self, hidden: Value, count: Value) -> Value {
        let rest = self.graph.integers(&[-1, self.model.width as i64]);
        let shape = self.graph.op_with("Concat", &[count, rest], [int("axis", 0)]);
        self.graph.op("Reshape", &[hidden, shape])
    }

    fn add_and_norm(&self, input: Value, skip: Value, norm: &Norm) -> Value {
        let [scales, shifts] =
            [&norm.scales, &norm.shifts].map(|values| self.graph.floats(&[values.len()], values));
        let operator = match self.texts {
            Texts::Packed { .. } => "embgam:AddAndNorm",
            Texts::Padded { .. } => "com.microsoft:SkipLayerNormalization",
        };
        let epsilon = float("epsilon", self.model.norm_epsilon);
        self.graph.op_with(operator, &[input, skip, scales, shifts], [epsilon])
    }
}

pub(super) fn activate(graph: &Graph, input: Value, activation: Activation) -> Value {
    let operator = match activation {
        Activation::Gelu => "com.microsoft:Gelu",
        Activation::GeluTanh => "com.microsoft:FastGelu",
        Activation::Relu => "Relu",
        Activation::Tanh => "Tanh",
    };
    graph.op(operator, &[input])
}
