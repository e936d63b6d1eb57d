//! The graph for saliency: a forward pass, then the gradient back to the word embeddings.
//!
//! Each block notes on a tape how a gradient passes from its output to its inputs. The
//! relevance-style pass leaves out the terms that come from the attention weights, the norms'
//! deviations and the activations' gates, which holds those constant.

use std::cell::RefCell;
use std::collections::HashMap;
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use emb_gam_core::model::Gradient;

use super::attention::PlainAttention;
use super::forward::activate;
use super::linear::float_linear;
use super::network::{Blocks, Network, SelfAttention, look_up};
use super::parameters::{Linear, Norm, Parameters};
use super::texts::Texts;
use super::{Layout, PER_TEXT, PER_TOKEN};
use crate::checkpoint::HeadKind;
use crate::checkpoint::architecture::{Activation, Architecture};
use crate::error::Error;
use crate::onnx::{Element, Graph, Value};

/// From the gradient at a block's output to each of its inputs with the gradient there.
type Back<'a> = Box<dyn Fn(Value) -> Vec<(Value, Value)> + 'a>;

pub(super) fn build(
    graph: &Graph,
    parameters: &Parameters,
    gradient: Gradient,
) -> Result<(), Error> {
    let (classifier, pooler) = (parameters.classifier()?, parameters.pooler()?);
    let texts = Texts::new(graph, Layout::Packed, None);
    let is_plain = gradient == Gradient::Plain;
    let pass = Pass { graph, model: &parameters.model, texts, is_plain, tape: RefCell::default() };
    let network = Network { blocks: &pass, parameters };

    let embeddings @ (words, _) = look_up(graph, parameters, &texts, false)?;
    let pooled = network.pool(network.encode(embeddings, false)?.1(), pooler)?;
    let (logits, class_weights) = float_linear(graph, pooled, &classifier);

    // The gradient is of the top logit or, for the relevance of a softmax, of its lead.
    let seed = match parameters.checkpoint.classes()?.kind {
        HeadKind::OneLogit => graph.mul(graph.op("Sign", &[logits]), class_weights),
        kind => {
            let [_, top_two] = graph.op_outputs("TopK", &[logits, graph.integers(&[2])], []);
            let runner_up = if is_plain || kind == HeadKind::MultiLabel { 0.0 } else { -1.0 };
            let signs = graph.floats(&[2], &[1.0, runner_up]);
            graph.op("MatMul", &[signs, graph.op("Gather", &[class_weights, top_two])])
        }
    };
    let at_words = pass.gradients(pooled, seed)[&words];
    let summaries = [
        graph.reduce("ReduceL2", at_words),
        graph.reduce("ReduceSum", at_words),
        graph.reduce("ReduceSum", graph.mul(at_words, words)),
    ];
    graph.output(PER_TOKEN, graph.concat(&summaries, 1), &["tokens", "3"]);
    graph.output(PER_TEXT, logits, &["texts", &classifier.outputs().to_string()]);
    Ok(())
}

struct Pass<'a> {
    graph: &'a Graph,
    model: &'a Architecture,
    texts: Texts<'a>,
    is_plain: bool,
    /// Each block's output, in the order of the forward pass.
    tape: RefCell<Vec<(Value, Back<'a>)>>,
}

impl Blocks for Pass<'_> {
    fn linear(&self, input: Value, layer: Linear) -> Value {
        let graph = self.graph;
        let (output, weights) = float_linear(graph, input, &layer);
        self.step(input, output, move |gradient| graph.op("MatMul", &[gradient, weights]))
    }

    fn float_linear(&self, input: Value, layer: Linear) -> Value {
        self.linear(input, layer)
    }

    fn activate(&self, input: Value, activation: Activation) -> Value {
        let (graph, output) = (self.graph, activate(self.graph, input, activation));
        let slope = self.slope(input, output, activation);
        self.step(input, output, move |gradient| graph.mul(gradient, slope))
    }

    /// Relevance gives each factor half, so that none is made or lost.
    fn gate(&self, input: Value, activation: Activation) -> Value {
        let (graph, [gates, values]) = (self.graph, self.graph.split(input));
        let activated = activate(graph, gates, activation);
        let slope = graph.mul(self.slope(gates, activated, activation), values);
        let share = graph.scalar(if self.is_plain { 1.0 } else { 0.5 });
        self.step(input, graph.mul(activated, values), move |gradient| {
            let gradient = graph.mul(gradient, share);
            graph.concat(&[graph.mul(gradient, slope), graph.mul(gradient, activated)], -1)
        })
    }

    fn add(&self, one: Value, other: Value) -> Value {
        self.note(self.graph.add(one, other), move |gradient| {
            vec![(one, gradient), (other, gradient)]
        })
    }

    fn norm(&self, input: Value, skip: Option<Value>, norm: Norm) -> Value {
        let (graph, is_plain) = (self.graph, self.is_plain);
        let input = skip.map_or(input, |skip| self.add(input, skip));
        let mean = move |value| graph.reduce("ReduceMean", value);
        let [scales, shifts] = [&norm.scales, &norm.shifts].map(|v| graph.floats(&[v.len()], v));
        let centred = graph.sub(input, mean(input));
        let variance = mean(graph.mul(centred, centred));
        let deviation =
            graph.op("Sqrt", &[graph.add(variance, graph.scalar(self.model.norm_epsilon))]);
        let normed = graph.div(centred, deviation);
        self.step(input, graph.add(graph.mul(normed, scales), shifts), move |gradient| {
            let at_normed = graph.mul(gradient, scales);
            let mut at_centred = graph.sub(at_normed, mean(at_normed));
            if is_plain {
                let along = graph.mul(normed, mean(graph.mul(at_normed, normed)));
                at_centred = graph.sub(at_centred, along);
            }
            graph.div(at_centred, deviation)
        })
    }

    fn attend(&self, rows: Value, input: Value, attention: SelfAttention) -> Value {
        let SelfAttention { query_key_value: [query, key, value], tables, is_short } = attention;
        let inputs = [(rows, query), (input, key), (input, value)];
        let inputs @ [queries, keys, values] =
            inputs.map(|(input, layer)| self.linear(input, layer));
        let (plain, is_plain) =
            (PlainAttention::new(self.texts, inputs, &tables, is_short), self.is_plain);
        self.note(plain.output(), move |gradient| {
            let others = is_plain.then(|| plain.gradients_at_queries_and_keys(gradient));
            let others = [queries, keys].into_iter().zip(others.into_iter().flatten());
            others.chain([(values, plain.gradient_at_values(gradient))]).collect()
        })
    }

    fn first_tokens(&self, hidden: Value) -> Value {
        let (graph, [distances, _]) = (self.graph, self.texts.pairs(true));
        let is_first = graph.cast(graph.op("Equal", &[distances, graph.integer(0)]), Element::F32);
        self.pool(hidden, self.texts.first_tokens(hidden, self.model.width), is_first)
    }

    fn mean_of_texts(&self, hidden: Value) -> Value {
        let (graph, [_, is_own]) = (self.graph, self.texts.pairs(true));
        let is_own = graph.cast(is_own, Element::F32);
        let shares = graph.div(is_own, graph.reduce("ReduceSum", is_own));
        self.pool(hidden, self.texts.mean(hidden, self.model.width), shares)
    }

    fn neighbours(&self, hidden: Value, distance: i64) -> Value {
        let texts = self.texts;
        let back = move |gradient| texts.neighbours(gradient, -distance);
        self.step(hidden, texts.neighbours(hidden, distance), back)
    }
}

impl<'a> Pass<'a> {
    fn note(&self, output: Value, back: impl Fn(Value) -> Vec<(Value, Value)> + 'a) -> Value {
        self.tape.borrow_mut().push((output, Box::new(back)));
        output
    }

    /// Notes a block that has one input.
    fn step(&self, input: Value, output: Value, back: impl Fn(Value) -> Value + 'a) -> Value {
        self.note(output, move |gradient| vec![(input, back(gradient))])
    }

    /// `shares` is `[texts, tokens]`: how much of each token is in each text's row of `pooled`.
    fn pool(&self, hidden: Value, pooled: Value, shares: Value) -> Value {
        let graph = self.graph;
        let back =
            move |gradient| graph.op("MatMul", &[graph.transpose(shares, &[1, 0]), gradient]);
        self.step(hidden, pooled, back)
    }

    /// Plays the tape backwards from the gradient `seed` at `output`.
    fn gradients(&self, output: Value, seed: Value) -> HashMap<Value, Value> {
        let mut gradients = HashMap::from([(output, seed)]);
        for (output, back) in self.tape.borrow().iter().rev() {
            for (input, more) in gradients.get(output).map_or(Vec::new(), |&found| back(found)) {
                let sum = gradients.get(&input).map_or(more, |&sum| self.graph.add(sum, more));
                gradients.insert(input, sum);
            }
        }
        gradients
    }

    /// Every activation is `input × gate(input)`; relevance takes the gate for the slope.
    fn slope(&self, input: Value, output: Value, activation: Activation) -> Value {
        const ROOT_OF_TWO_OVER_PI: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
        const CUBIC: f32 = 0.044715;
        let graph = self.graph;
        let times = |value, factor| graph.mul(value, graph.scalar(factor));
        let one_plus = |value| graph.add(value, graph.scalar(1.0));
        let one_minus = |value| graph.sub(graph.scalar(1.0), value);
        let square = |value| graph.mul(value, value);
        match activation {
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
        }
    }

    fn with_gate_slope(&self, input: Value, gate: Value, gate_slope: impl Fn() -> Value) -> Value {
        if self.is_plain { self.graph.add(gate, self.graph.mul(input, gate_slope())) } else { gate }
    }
}
