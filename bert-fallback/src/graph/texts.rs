//! A graph's inputs, and the steps that need to know where its texts lie among the tokens.

use super::{Layout, OWNERS, POSITIONS, STARTS, TOKEN_IDS, TYPES};
use crate::onnx::{Element, Graph, Value, int};

#[derive(Clone, Copy)]
pub(super) struct Texts<'a> {
    pub(super) graph: &'a Graph,
    /// These two have an entry for each token, in either layout.
    pub(super) ids: Value,
    pub(super) positions: Value,
    pub(super) bounds: Bounds,
}

#[derive(Clone, Copy)]
pub(super) enum Bounds {
    Packed {
        starts: Value,
    },
    /// `mask` is `[texts, tokens]`, and `count` the first half of that shape.
    Padded {
        mask: Value,
        count: Value,
    },
}

impl<'a> Texts<'a> {
    pub(super) fn new(graph: &'a Graph, layout: Layout, positions_after: Option<u32>) -> Self {
        if layout == Layout::Packed {
            let [ids, positions] =
                [TOKEN_IDS, POSITIONS].map(|name| graph.input(name, Element::I64, &["tokens"]));
            let starts = graph.input(STARTS, Element::I64, &["texts"]);
            return Self { graph, ids, positions, bounds: Bounds::Packed { starts } };
        }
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
        let [ids, positions] = [ids, positions].map(|value| graph.reshape(value, &[-1]));
        Self { graph, ids, positions, bounds: Bounds::Padded { mask, count } }
    }

    /// Which text of a pair each token is in.
    pub(super) fn types(self) -> Value {
        let shape = match self.bounds {
            Bounds::Packed { .. } => &["tokens"][..],
            Bounds::Padded { .. } => &["texts", "tokens"],
        };
        self.graph.reshape(self.graph.input(TYPES, Element::I64, shape), &[-1])
    }

    /// Each text moved one token to the right, behind `first`.
    pub(super) fn shifted(self, first: u32) -> Self {
        let graph = self.graph;
        let before = graph.sub(graph.range(graph.op("Size", &[self.ids])), graph.integer(1));
        let is_first = graph.op("Equal", &[self.positions, graph.integer(0)]);
        let moved = graph.op("Gather", &[self.ids, before]);
        Self { ids: graph.op("Where", &[is_first, graph.integer(first.into()), moved]), ..self }
    }

    pub(super) fn last_tokens(self, hidden: Value) -> Value {
        let graph = self.graph;
        let places = match self.bounds {
            Bounds::Packed { starts } => {
                let later =
                    graph.op("Slice", &[starts, graph.integers(&[1]), graph.integers(&[i64::MAX])]);
                let ends = graph.concat(&[later, graph.op("Shape", &[self.ids])], 0);
                graph.sub(ends, graph.integer(1))
            }
            Bounds::Padded { mask, .. } => {
                let all = self.by_text(graph.range(graph.op("Size", &[self.ids])), &[]);
                graph.reshape(graph.reduce("ReduceMax", graph.mul(all, mask)), &[-1])
            }
        };
        graph.op("Gather", &[hidden, places])
    }

    /// A number for each token's text; -1 for padding.
    pub(super) fn owners(self) -> Value {
        let graph = self.graph;
        graph.shared(OWNERS.to_owned(), || match self.bounds {
            Bounds::Packed { .. } => graph.input(OWNERS, Element::I64, &["tokens"]),
            Bounds::Padded { mask, count } => {
                let one = graph.integer(1);
                let from_one = graph.add(graph.range(graph.op("Squeeze", &[count])), one);
                graph.sub(
                    graph.reshape(graph.mul(graph.reshape(from_one, &[-1, 1]), mask), &[-1]),
                    one,
                )
            }
        })
    }

    /// `[rows of texts, tokens, ..rest]`. Packed texts are one row.
    pub(super) fn by_text(self, hidden: Value, rest: &[i64]) -> Value {
        let graph = self.graph;
        let count = match self.bounds {
            Bounds::Packed { .. } => graph.integers(&[1]),
            Bounds::Padded { count, .. } => count,
        };
        graph.op(
            "Reshape",
            &[hidden, graph.concat(&[count, graph.integers(&[&[-1], rest].concat())], 0)],
        )
    }

    pub(super) fn first_tokens(self, hidden: Value, width: usize) -> Value {
        match self.bounds {
            Bounds::Packed { starts } => self.graph.op("Gather", &[hidden, starts]),
            Bounds::Padded { .. } => {
                let inputs = [self.by_text(hidden, &[width as i64]), self.graph.integer(0)];
                self.graph.op_with("Gather", &inputs, [int("axis", 1)])
            }
        }
    }

    pub(super) fn mean(self, hidden: Value, width: usize) -> Value {
        let graph = self.graph;
        match self.bounds {
            Bounds::Packed { starts } => graph.op("embgam:MeanOfTexts", &[hidden, starts]),
            Bounds::Padded { mask, .. } => {
                let mask = graph.cast(mask, graph.float);
                let shares = graph.div(mask, graph.reduce("ReduceSum", mask));
                let shares = graph.op("Unsqueeze", &[shares, graph.integers(&[1])]);
                let means = graph.op("MatMul", &[shares, self.by_text(hidden, &[width as i64])]);
                graph.reshape(means, &[-1, width as i64])
            }
        }
    }

    /// Each token's neighbour at that distance, or zeros beyond its text.
    pub(super) fn neighbours(self, hidden: Value, distance: i64) -> Value {
        let (graph, owners) = (self.graph, self.owners());
        let count = graph.op("Size", &[owners]);
        let wanted = graph.add(graph.range(count), graph.integer(distance));
        let found =
            graph.op("Clip", &[wanted, graph.integer(0), graph.sub(count, graph.integer(1))]);
        let same_text = graph.op("Equal", &[graph.op("Gather", &[owners, found]), owners]);
        let is_there = graph.op("And", &[same_text, graph.op("Equal", &[wanted, found])]);
        let factors = graph.reshape(graph.cast(is_there, graph.float), &[-1, 1]);
        graph.mul(graph.op("Gather", &[hidden, found]), factors)
    }

    /// For each query and key of [`Self::by_text`]: the distance, and whether they share a text.
    pub(super) fn pairs(self, is_short: bool) -> [Value; 2] {
        let graph = self.graph;
        let column = |value| graph.reshape(value, &[-1, 1]);
        let distances = graph.shared(format!("distances {is_short}"), || {
            let (length, firsts) = match self.bounds {
                Bounds::Packed { starts } => (graph.op("Size", &[self.ids]), starts),
                Bounds::Padded { mask, .. } => {
                    let length = graph.op_with("Shape", &[mask], [int("start", 1)]);
                    (graph.op("Squeeze", &[length]), graph.integers(&[0]))
                }
            };
            let keys = graph.range(length);
            graph.sub(keys, column(if is_short { firsts } else { keys }))
        });
        let together = graph.shared(format!("together {is_short}"), || match self.bounds {
            Bounds::Packed { starts } => {
                let keys = self.owners();
                let queries = if is_short { graph.op("Gather", &[keys, starts]) } else { keys };
                graph.op("Equal", &[column(queries), keys])
            }
            Bounds::Padded { mask, .. } => {
                let mask = graph.op("Unsqueeze", &[mask, graph.integers(&[1, 2])]);
                graph.op("Equal", &[mask, graph.integer(1)])
            }
        });
        [distances, together]
    }
}
