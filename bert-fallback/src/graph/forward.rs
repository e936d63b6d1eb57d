//! The graph that classifies or embeds.

use emb_gam_kernels::in_vectors;

use super::attention::PlainAttention;
use super::decoder::decode;
use super::distances::{Kind, Tables};
use super::linear::{Linears, float_linear};
use super::network::{Blocks, Network, SelfAttention, look_up};
use super::parameters::{Linear, Norm, Parameters};
use super::texts::{Bounds, Texts};
use super::{Layout, PER_TEXT, PER_TOKEN, Pooling, Task};
use crate::checkpoint::architecture::{Activation, Architecture};
use crate::error::Error;
use crate::onnx::{Element, Graph, Value, float, int};

pub(super) fn build(linears: &Linears, parameters: &Parameters) -> Result<(), Error> {
    let (graph, plan, model) = (linears.graph, linears.plan, &parameters.model);
    let (needs_tokens, needs_logits) = match plan.task {
        Task::Embed(pooling) => (pooling != Pooling::Pooler, pooling == Pooling::MeanAndLogits),
        Task::TwoLayers => (true, false),
        _ => (false, true),
    };
    // Read first, so that a model without them is refused at once.
    let classifier = needs_logits.then(|| parameters.classifier()).transpose()?;
    let pooler = (needs_logits || !needs_tokens).then(|| parameters.pooler()).transpose()?;

    let texts = Texts::new(graph, plan.layout, parameters.checkpoint.config.positions_after);
    let network = Network { blocks: &Forward { graph, model, linears, texts }, parameters };
    // Rounding the table to fp16 halves its memory, and is lost in int8's own rounding.
    let embeddings = look_up(graph, parameters, &texts, plan.is_int8())?;
    let (tokens, of_texts) = network.encode(embeddings, needs_tokens || model.decoder.is_some())?;
    if let Some(layers) = tokens.filter(|_| needs_tokens) {
        let (tokens, width) = match plan.task {
            Task::TwoLayers => (graph.concat(&layers, 1), 2 * model.width),
            _ => (layers[0], model.width),
        };
        graph.output(PER_TOKEN, tokens, &["all_tokens", &width.to_string()]);
    }
    if let Some(pooler) = pooler {
        let of_texts = match model.decoder.as_deref().zip(tokens.map(|[last, _]| last)) {
            Some(decoder) => decode(&network, decoder, texts, plan.is_int8())?,
            None => of_texts(),
        };
        let pooled = network.pool(of_texts, pooler)?;
        let output = classifier.as_ref().map_or(pooled, |head| float_linear(graph, pooled, head).0);
        let width = classifier.map_or(model.width, |head| head.outputs());
        graph.output(PER_TEXT, output, &["texts", &width.to_string()]);
    }
    Ok(())
}

struct Forward<'a> {
    graph: &'a Graph,
    model: &'a Architecture,
    linears: &'a Linears<'a>,
    texts: Texts<'a>,
}

impl Blocks for Forward<'_> {
    fn linear(&self, input: Value, layer: Linear) -> Value {
        self.linears.add(input, layer, false)
    }

    fn float_linear(&self, input: Value, layer: Linear) -> Value {
        float_linear(self.graph, input, &layer).0
    }

    fn activate(&self, input: Value, activation: Activation) -> Value {
        activate(self.graph, input, activation)
    }

    fn activated_linear(&self, input: Value, activation: Activation, layer: Linear) -> Value {
        match self.has_kernel(activation) {
            true => self.linears.add(input, layer, true),
            false => self.linear(self.activate(input, activation), layer),
        }
    }

    fn gate(&self, input: Value, activation: Activation) -> Value {
        if self.has_kernel(activation) {
            return self.graph.op("embgam:GatedGelu", &[input]);
        }
        let [gates, values] = self.graph.split(input);
        self.graph.mul(self.activate(gates, activation), values)
    }

    fn add(&self, one: Value, other: Value) -> Value {
        self.graph.add(one, other)
    }

    fn norm(&self, input: Value, skip: Option<Value>, norm: Norm) -> Value {
        let (graph, width) = (self.graph, norm.scales.len());
        let [scales, shifts] =
            [&norm.scales, &norm.shifts].map(|values| graph.floats(&[width], values));
        let epsilon = [float("epsilon", self.model.norm_epsilon)];
        match (self.linears.plan.layout, skip) {
            (Layout::Packed, _) => {
                let skip = skip.unwrap_or_else(|| graph.floats(&[1, width], &vec![0.0; width]));
                graph.op_with("embgam:AddAndNorm", &[input, skip, scales, shifts], epsilon)
            }
            (Layout::Padded, None) => {
                graph.op_with("LayerNormalization", &[input, scales, shifts], epsilon)
            }
            (Layout::Padded, Some(skip)) => {
                let inputs = [input, skip, scales, shifts];
                graph.op_with("com.microsoft:SkipLayerNormalization", &inputs, epsilon)
            }
        }
    }

    fn attend(&self, rows: Value, input: Value, attention: SelfAttention) -> Value {
        let SelfAttention { query_key_value: [query, key, value], tables, is_short } = attention;
        let (graph, width) = (self.graph, self.model.width as i64);
        let (queries, keys_values) =
            (self.linear(rows, query), self.linear(input, key.beside(value)));
        let mask = match self.texts.bounds {
            Bounds::Packed { starts } => {
                return self.own_attention([queries, keys_values, starts], &tables);
            }
            Bounds::Padded { mask, .. } => mask,
        };
        let [keys, values] = graph.split(keys_values);
        if tables.is_causal || !matches!(tables.kind, Kind::Unseen) {
            return PlainAttention::new(self.texts, [queries, keys, values], &tables, is_short)
                .output();
        }
        let [queries, keys, values] =
            [queries, keys, values].map(|it| self.texts.by_text(it, &[width]));
        let inputs = [queries, keys, values, Value::ABSENT, graph.cast(mask, Element::I32)];
        let heads = [int("num_heads", tables.heads as i64)];
        graph.reshape(
            graph.op_with("com.microsoft:MultiHeadAttention", &inputs, heads),
            &[-1, width],
        )
    }

    fn first_tokens(&self, hidden: Value) -> Value {
        self.texts.first_tokens(hidden, self.model.width)
    }

    fn mean_of_texts(&self, hidden: Value) -> Value {
        self.texts.mean(hidden, self.model.width)
    }

    fn neighbours(&self, hidden: Value, distance: i64) -> Value {
        self.texts.neighbours(hidden, distance)
    }
}

impl Forward<'_> {
    fn has_kernel(&self, activation: Activation) -> bool {
        (self.linears.plan.layout, activation) == (Layout::Packed, Activation::Gelu)
    }

    fn own_attention(&self, inputs: [Value; 3], tables: &Tables) -> Value {
        let graph = self.graph;
        let flat = |values: &[f32]| graph.floats(&[values.len()], values);
        let (operator, more) = match &tables.kind {
            Kind::Unseen => ("embgam:Attention", Vec::new()),
            Kind::Biased(biases) => ("embgam:BiasedAttention", vec![flat(biases)]),
            &Kind::Rotary { theta } => ("embgam:RotaryAttention", vec![tables.turns(graph, theta)]),
            Kind::Disentangled { rows, count, keys, queries } => {
                let [keys, queries] =
                    [keys, queries].map(|it| flat(&in_vectors(it, tables.size, *count)));
                let rows = graph.tensor(Element::I32, &[rows.len()], rows);
                ("embgam:DisentangledAttention", vec![rows, keys, queries])
            }
        };
        let attributes = [
            int("num_heads", tables.heads as i64),
            float("scale", tables.scale),
            int("is_causal", tables.is_causal.into()),
            int("reach", tables.window.map_or(0, |window| window as i64 + 1)),
        ];
        graph.op_with(operator, &[&inputs[..], &more].concat(), attributes)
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
