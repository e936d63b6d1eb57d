//! Attention in ONNX's standard operators, and its gradients, for saliency and for padded graphs.
//!
//! Within it, tensors are `[rows of texts, heads, tokens, size]`.

use super::distances::{Kind, Tables};
use super::texts::Texts;
use crate::onnx::{Element, Value, int, text};

pub(super) struct PlainAttention<'a> {
    texts: Texts<'a>,
    heads: i64,
    size: i64,
    scale: Value,
    /// Queries, keys and values.
    inputs: [Value; 3],
    weights: Value,
    /// The cosines and sines by which the queries and the keys were turned.
    turns: [Option<[Value; 2]>; 2],
    /// What the queries and the keys attended to beside each other.
    embedded: Option<[Embedded; 2]>,
}

/// A term of the scores: each token's product with the embedding of each of its distances.
#[derive(Clone, Copy)]
struct Embedded {
    table: Value,
    products: Value,
    rows: Value,
}

impl<'a> PlainAttention<'a> {
    pub(super) fn new(
        texts: Texts<'a>,
        inputs: [Value; 3],
        tables: &Tables,
        is_short: bool,
    ) -> Self {
        let graph = texts.graph;
        let mut this = Self {
            texts,
            heads: tables.heads as i64,
            size: tables.size as i64,
            scale: graph.scalar(tables.scale),
            inputs,
            weights: Value::ABSENT,
            turns: [None; 2],
            embedded: None,
        };
        if let Kind::Rotary { theta } = tables.kind {
            let turns = graph.op("Gather", &[tables.turns(graph, theta), texts.positions]);
            let turns = Some(graph.split(graph.reshape(turns, &[-1, 1, this.size])));
            // A first token is turned by nothing.
            this.turns = [turns.filter(|_| !is_short), turns];
        }
        let turned = [this.turn(inputs[0], 0, 1.0), this.turn(inputs[1], 1, 1.0), inputs[2]];
        this.inputs = turned.map(|input| this.split_heads(input));

        let [distances, mut is_seen] = texts.pairs(is_short);
        let scores = this.scores(tables, distances);
        if let Some(window) = tables.window {
            let bounds = [graph.op("Abs", &[distances]), graph.integer(window as i64)];
            is_seen = graph.op("And", &[is_seen, graph.op("LessOrEqual", &bounds)]);
        }
        if tables.is_causal {
            let is_earlier = graph.op("LessOrEqual", &[distances, graph.integer(0)]);
            is_seen = graph.op("And", &[is_seen, is_earlier]);
        }
        // Finite, since padding may see nothing.
        let unseen = graph.scalar(if graph.float == Element::F16 { -6e4 } else { -1e30 });
        let scores = graph.op("Where", &[is_seen, graph.mul(scores, this.scale), unseen]);
        Self { weights: graph.op("Softmax", &[scores]), ..this }
    }

    fn scores(&mut self, tables: &Tables, distances: Value) -> Value {
        let (graph, [queries, keys, _]) = (self.texts.graph, self.inputs);
        let scores = self.product(queries, self.flip(keys));
        // Tokens of two texts may be farther apart than the tables go.
        let entries = || {
            let middle = tables.tokens as i64 - 1;
            let entries = graph.add(distances, graph.integer(middle));
            graph.op("Clip", &[entries, graph.integer(0), graph.integer(2 * middle)])
        };
        match &tables.kind {
            Kind::Unseen | Kind::Rotary { .. } => scores,
            Kind::Biased(biases) => {
                let biases = graph.floats(&[tables.heads, biases.len() / tables.heads], biases);
                graph.add(scores, graph.op_with("Gather", &[biases, entries()], [int("axis", 1)]))
            }
            Kind::Disentangled { rows, count, keys: of_keys, queries: of_queries } => {
                let rows = graph
                    .op("Gather", &[graph.tensor(Element::I32, &[rows.len()], rows), entries()]);
                let rows = graph.op("Expand", &[rows, graph.op("Shape", &[scores])]);
                let embed = |tokens, table: &[f32], rows| {
                    let table = graph.floats(&[tables.heads, tables.size, *count], table);
                    Embedded { table, products: self.product(tokens, table), rows }
                };
                let embedded =
                    [embed(queries, of_keys, rows), embed(keys, of_queries, self.flip(rows))];
                let [by_query, by_key] = embedded.map(|Embedded { products, rows, .. }| {
                    graph.op_with("GatherElements", &[products, rows], [int("axis", -1)])
                });
                self.embedded = Some(embedded);
                graph.add(scores, graph.add(by_query, self.flip(by_key)))
            }
        }
    }

    pub(super) fn output(&self) -> Value {
        self.merge_heads(self.product(self.weights, self.inputs[2]))
    }

    pub(super) fn gradient_at_values(&self, at_output: Value) -> Value {
        self.merge_heads(self.product(self.flip(self.weights), self.split_heads(at_output)))
    }

    pub(super) fn gradients_at_queries_and_keys(&self, at_output: Value) -> [Value; 2] {
        let (graph, [queries, keys, values]) = (self.texts.graph, self.inputs);
        let at_weights = self.product(self.split_heads(at_output), self.flip(values));
        let expected = graph.reduce("ReduceSum", graph.mul(at_weights, self.weights));
        let at_scores =
            graph.mul(graph.mul(self.weights, graph.sub(at_weights, expected)), self.scale);
        [(0, at_scores, keys), (1, self.flip(at_scores), queries)].map(
            |(side, at_scores, others)| {
                let mut at_side = self.product(at_scores, others);
                if let Some(Embedded { table, products, rows }) =
                    self.embedded.map(|both| both[side])
                {
                    let inputs = [graph.mul(products, graph.scalar(0.0)), rows, at_scores];
                    let summed = [int("axis", -1), text("reduction", "add")];
                    let at_products = graph.op_with("ScatterElements", &inputs, summed);
                    let table = graph.transpose(table, &[0, 2, 1]);
                    at_side = graph.add(at_side, self.product(at_products, table));
                }
                self.turn(self.merge_heads(at_side), side, -1.0)
            },
        )
    }

    /// Turns the rows of the queries (0) or keys (1), in either direction.
    fn turn(&self, rows: Value, side: usize, direction: f32) -> Value {
        let graph = self.texts.graph;
        let Some([cosines, sines]) = self.turns[side] else { return rows };
        let sines = graph.mul(sines, graph.scalar(direction));
        let [first, second] = graph.split(graph.reshape(rows, &[-1, self.heads, self.size]));
        let halves = [
            graph.sub(graph.mul(first, cosines), graph.mul(second, sines)),
            graph.add(graph.mul(second, cosines), graph.mul(first, sines)),
        ];
        graph.reshape(graph.concat(&halves, -1), &[-1, self.heads * self.size])
    }

    fn split_heads(&self, rows: Value) -> Value {
        self.texts
            .graph
            .transpose(self.texts.by_text(rows, &[self.heads, self.size]), &[0, 2, 1, 3])
    }

    fn merge_heads(&self, heads: Value) -> Value {
        let graph = self.texts.graph;
        graph.reshape(graph.transpose(heads, &[0, 2, 1, 3]), &[-1, self.heads * self.size])
    }

    fn flip(&self, matrices: Value) -> Value {
        self.texts.graph.transpose(matrices, &[0, 1, 3, 2])
    }

    fn product(&self, left: Value, right: Value) -> Value {
        self.texts.graph.op("MatMul", &[left, right])
    }
}
