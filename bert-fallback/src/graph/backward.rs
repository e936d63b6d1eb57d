//! The graph for saliency: a forward pass, then the gradient back to the word embeddings.
//!
//! Each step returns its output and a closure that carries a gradient from that output back to its
//! input. The relevance-style pass leaves out the terms that come from the attention weights, the
//! norms' deviations and the activations' gates, which holds those constant.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::forward::activate;
use super::linear::float_linear;
use super::parameters::{Layer, Linear, Norm, Parameters};
use super::{OWNERS, PER_TEXT, PER_TOKEN, POSITIONS, STARTS, TOKEN_IDS, embeddings};
use crate::Gradient;
use crate::checkpoint::{Activation, Architecture};
use crate::error::Error;
use crate::onnx::{Element, Graph, Value, int, ints};

type Back<'a, T = Value> = Box<dyn Fn(Value) -> T + 'a>;
/// At the values and, if plain, at the queries and keys.
type AttentionGradients = (Value, Option<[Value; 2]>);

pub(super) fn build(
    graph: &Graph,
    parameters: &Parameters,
    gradient: Gradient,
) -> Result<(), Error> {
    let (classifier, pooler) = (parameters.classifier()?, parameters.pooler()?);
    let [ids, positions, owners] =
        [TOKEN_IDS, POSITIONS, OWNERS].map(|name| graph.input(name, Element::I64, &["tokens"]));
    let starts = graph.input(STARTS, Element::I64, &["texts"]);
    let pass = Pass::new(graph, parameters.model, gradient, owners, starts);

    let [words, places] = embeddings(graph, parameters, [ids, positions], false)?;
    let mut steps = Vec::new();
    let mut keep = |(output, back)| {
        steps.push(back);
        output
    };
    let mut hidden = keep(pass.norm(graph.add(words, places), &parameters.embedding_norm()?));
    for index in 0..parameters.model.layers {
        let is_last = index + 1 == parameters.model.layers;
        hidden = keep(pass.layer(hidden, &parameters.layer(index)?, is_last));
    }
    hidden = keep(pass.linear(hidden, &pooler.linear));
    hidden = keep(pass.activate(hidden, pooler.activation));
    let (logits, class_weights) = float_linear(graph, hidden, &classifier);

    // Plain gradients are of the top logit; relevance is of its margin over the runner-up.
    let [_, top_two] = graph.op_outputs("TopK", &[logits, graph.integers(&[2])], []);
    let signs = graph.floats(&[2], &[1.0, if pass.is_plain { 0.0 } else { -1.0 }]);
    let seed = graph.op("MatMul", &[signs, graph.op("Gather", &[class_weights, top_two])]);
    let at_words = steps.iter().rev().fold(seed, |gradient, back: &Back| back(gradient));

    let pooled = [
        graph.reduce("ReduceL2", at_words),
        graph.reduce("ReduceSum", at_words),
        graph.reduce("ReduceSum", graph.mul(at_words, words)),
    ];
    graph.output(PER_TOKEN, graph.op_with("Concat", &pooled, [int("axis", 1)]), &["tokens", "3"]);
    graph.output(PER_TEXT, logits, &["texts", &classifier.outputs().to_string()]);
    Ok(())
}

#[derive(Clone, Copy)]
struct Pass<'a> {
    graph: &'a Graph,
    model: Architecture,
    is_plain: bool,
    owners: Value,
    starts: Value,
    /// `[tokens, tokens]`, added to attention scores to hide the other texts.
    mask: Value,
    /// `[tokens, 1]`: 1 for a text's first token, else 0.
    is_first: Value,
}

impl<'a> Pass<'a> {
    fn new(
        graph: &'a Graph,
        model: Architecture,
        gradient: Gradient,
        owners: Value,
        starts: Value,
    ) -> Self {
        let same_text = graph.op("Equal", &[graph.reshape(owners, &[-1, 1]), owners]);
        let mask = graph.op("Where", &[same_text, graph.scalar(0.0), graph.scalar(-1e30)]);
        let count = graph.op("Size", &[owners]);
        let tokens = graph.op("Range", &[graph.integer(0), count, graph.integer(1)]);
        let is_first = graph.op("Equal", &[tokens, graph.op("Gather", &[starts, owners])]);
        let is_first = graph.reshape(graph.cast(is_first, Element::F32), &[-1, 1]);
        Self { graph, model, is_plain: gradient == Gradient::Plain, owners, starts, mask, is_first }
    }

    /// The last layer is computed for first tokens only.
    fn layer(self, input: Value, layer: &Layer, is_last: bool) -> (Value, Back<'a>) {
        let graph = self.graph;
        let select = |all| if is_last { graph.op("Gather", &[all, self.starts]) } else { all };
        let rows = select(input);
        let (queries, query_back) = self.linear(rows, &layer.query);
        let (keys, key_back) = self.linear(input, &layer.key);
        let (values, value_back) = self.linear(input, &layer.value);
        let (mixed, attention_back) = self.attention([queries, keys, values], select(self.mask));
        let (projected, projection_back) = self.linear(mixed, &layer.attention_output);
        let (attended, attended_back) =
            self.norm(graph.add(projected, rows), &layer.attention_norm);
        let (expanded, expand_back) = self.linear(attended, &layer.expand);
        let (activated, activation_back) = self.activate(expanded, self.model.activation);
        let (contracted, contract_back) = self.linear(activated, &layer.contract);
        let (output, output_back) = self.norm(graph.add(contracted, attended), &layer.output_norm);

        let back = move |gradient| {
            let skipped = output_back(gradient);
            let through = expand_back(activation_back(contract_back(skipped)));
            let mut at_rows = attended_back(graph.add(skipped, through));
            let (at_values, at_queries_and_keys) = attention_back(projection_back(at_rows));
            let mut at_input = value_back(at_values);
            if let Some([at_queries, at_keys]) = at_queries_and_keys {
                at_rows = graph.add(at_rows, query_back(at_queries));
                at_input = graph.add(at_input, key_back(at_keys));
            }
            if is_last {
                at_rows = graph.mul(graph.op("Gather", &[at_rows, self.owners]), self.is_first);
            }
            graph.add(at_input, at_rows)
        };
        (output, Box::new(back))
    }

    fn linear(self, input: Value, layer: &Linear) -> (Value, Back<'a>) {
        let (output, weights) = float_linear(self.graph, input, layer);
        (output, Box::new(move |gradient| self.graph.op("MatMul", &[gradient, weights])))
    }

    fn attention(self, inputs: [Value; 3], mask: Value) -> (Value, Back<'a, AttentionGradients>) {
        let graph = self.graph;
        let (heads, width) = (self.model.heads as i64, self.model.width as i64);
        let swap =
            move |value, order: &[i64]| graph.op_with("Transpose", &[value], [ints("perm", order)]);
        let split =
            move |value| swap(graph.reshape(value, &[-1, heads, width / heads]), &[1, 0, 2]);
        let merge = move |value| graph.reshape(swap(value, &[1, 0, 2]), &[-1, width]);
        let flip = move |value| swap(value, &[0, 2, 1]);
        let product = move |a, b| graph.op("MatMul", &[a, b]);
        let scale = graph.scalar(((width / heads) as f32).sqrt().recip());

        let [queries, keys, values] = inputs.map(split);
        let scores = graph.add(graph.mul(product(queries, flip(keys)), scale), mask);
        let weights = graph.op("Softmax", &[scores]);
        let back = move |gradient| {
            let gradient = split(gradient);
            let at_queries_and_keys = self.is_plain.then(|| {
                let at_weights = product(gradient, flip(values));
                let expected = graph.reduce("ReduceSum", graph.mul(at_weights, weights));
                let at_scores =
                    graph.mul(graph.mul(weights, graph.sub(at_weights, expected)), scale);
                [product(at_scores, keys), product(flip(at_scores), queries)].map(merge)
            });
            (merge(product(flip(weights), gradient)), at_queries_and_keys)
        };
        (merge(product(weights, values)), Box::new(back))
    }

    fn norm(self, input: Value, norm: &Norm) -> (Value, Back<'a>) {
        let graph = self.graph;
        let mean = move |value| graph.reduce("ReduceMean", value);
        let [scales, shifts] = [&norm.scales, &norm.shifts].map(|v| graph.floats(&[v.len()], v));
        let centred = graph.sub(input, mean(input));
        let variance = mean(graph.mul(centred, centred));
        let deviation =
            graph.op("Sqrt", &[graph.add(variance, graph.scalar(self.model.norm_epsilon))]);
        let normed = graph.div(centred, deviation);
        let back = move |gradient| {
            let at_normed = graph.mul(gradient, scales);
            let mut at_centred = graph.sub(at_normed, mean(at_normed));
            if self.is_plain {
                let along = graph.mul(normed, mean(graph.mul(at_normed, normed)));
                at_centred = graph.sub(at_centred, along);
            }
            graph.div(at_centred, deviation)
        };
        (graph.add(graph.mul(normed, scales), shifts), Box::new(back))
    }

    /// Every activation is `input × gate(input)`; relevance takes the gate for the slope.
    fn activate(self, input: Value, activation: Activation) -> (Value, Back<'a>) {
        const ROOT_OF_TWO_OVER_PI: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
        const CUBIC: f32 = 0.044715;
        let graph = self.graph;
        let output = activate(graph, input, activation);
        let times = |value, factor| graph.mul(value, graph.scalar(factor));
        let one_plus = |value| graph.add(value, graph.scalar(1.0));
        let one_minus = |value| graph.sub(graph.scalar(1.0), value);
        let square = |value| graph.mul(value, value);
        let slope = match activation {
            Activation::Relu => graph.op("Sign", &[output]),
            Activation::Tanh if self.is_plain => one_minus(square(output)),
            Activation::Tanh => {
                let size = graph.op("Max", &[graph.op("Abs", &[input]), graph.scalar(1e-3)]);
                graph.div(graph.op("Tanh", &[size]), size)
            }
            Activation::Gelu => {
                let gate = times(one_plus(graph.op("Erf", &[times(input, FRAC_1_SQRT_2)])), 0.5);
                self.with_gate_slope(input, gate, || {
                    times(graph.op("Exp", &[times(square(input), -0.5)]), ROOT_OF_TWO_OVER_PI / 2.0)
                })
            }
            Activation::GeluTanh => {
                let inner = graph.mul(input, one_plus(times(square(input), CUBIC)));
                let gate = graph.op("Sigmoid", &[times(inner, 2.0 * ROOT_OF_TWO_OVER_PI)]);
                self.with_gate_slope(input, gate, || {
                    let inner_slope = one_plus(times(square(input), 3.0 * CUBIC));
                    let spread = times(graph.mul(gate, one_minus(gate)), 2.0 * ROOT_OF_TWO_OVER_PI);
                    graph.mul(spread, inner_slope)
                })
            }
        };
        (output, Box::new(move |gradient| graph.mul(gradient, slope)))
    }

    fn with_gate_slope(self, input: Value, gate: Value, gate_slope: impl Fn() -> Value) -> Value {
        if self.is_plain { self.graph.add(gate, self.graph.mul(input, gate_slope())) } else { gate }
    }
}
