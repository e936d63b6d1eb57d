//! Every family's encoder, spelled out once over blocks that the forward and backward graphs each
//! supply. Hidden states are `[tokens, width]`.

use super::distances::Tables;
use super::parameters::{Linear, Norm, Parameters};
use super::texts::Texts;
use crate::checkpoint::architecture::{Activation, Convolution};
use crate::error::Error;
use crate::onnx::{Graph, Value};

pub(super) struct SelfAttention {
    pub(super) query_key_value: [Linear; 3],
    pub(super) tables: Tables,
    /// Whether there is a query only for each text's first token.
    pub(super) is_short: bool,
}

pub(super) trait Blocks {
    /// In the plan's number format.
    fn linear(&self, input: Value, layer: Linear) -> Value;
    /// Never quantized.
    fn float_linear(&self, input: Value, layer: Linear) -> Value;
    fn activate(&self, input: Value, activation: Activation) -> Value;
    /// The activated first half of each row times its second half.
    fn gate(&self, input: Value, activation: Activation) -> Value;
    fn add(&self, one: Value, other: Value) -> Value;
    /// Of the sum, if there is a `skip`.
    fn norm(&self, input: Value, skip: Option<Value>, norm: Norm) -> Value;
    /// Queries come from `rows`, and keys and values from `input`.
    fn attend(&self, rows: Value, input: Value, attention: SelfAttention) -> Value;
    fn first_tokens(&self, hidden: Value) -> Value;
    fn mean_of_texts(&self, hidden: Value) -> Value;
    /// Each token's neighbour at that distance, or zeros beyond its text.
    fn neighbours(&self, hidden: Value, distance: i64) -> Value;

    fn activated_linear(&self, input: Value, activation: Activation, layer: Linear) -> Value {
        self.linear(self.activate(input, activation), layer)
    }
}

pub(super) struct Network<'a, B> {
    pub(super) blocks: &'a B,
    pub(super) parameters: &'a Parameters<'a>,
}

/// Each token's word embedding, and what is added to it for its place.
pub(super) fn look_up(
    graph: &Graph,
    parameters: &Parameters,
    texts: &Texts,
    half_table: bool,
) -> Result<(Value, Option<Value>), Error> {
    let embeddings = parameters.model.embeddings;
    let shape = |table: &[f32]| [table.len() / embeddings.width, embeddings.width];
    let words = parameters.words()?;
    let stored = if half_table { Graph::halves } else { Graph::floats };
    let words = graph.shared("words".to_owned(), || stored(graph, &shape(&words), &words));
    let words = graph.op("Gather", &[words, texts.ids]);
    let words = if half_table { graph.cast(words, graph.float) } else { words };
    let rows =
        |table: Vec<f32>, at| graph.op("Gather", &[graph.floats(&shape(&table), &table), at]);
    let places = parameters.place_embeddings()?.map(|table| rows(table, texts.positions));
    let types = parameters.type_changes()?.map(|table| rows(table, texts.types()));
    Ok((words, places.into_iter().chain(types).reduce(|one, other| graph.add(one, other))))
}

impl<B: Blocks> Network<'_, B> {
    /// Every token's last and middle states if `needs_tokens`, and the vector that stands for each text.
    pub(super) fn encode(
        &self,
        (words, places): (Value, Option<Value>),
        needs_tokens: bool,
    ) -> Result<(Option<[Value; 2]>, impl Fn() -> Value), Error> {
        let (blocks, model) = (self.blocks, &self.parameters.model);
        let ends_short = !(needs_tokens || model.top.reads_mean)
            && (model.layers > 1 || model.convolution.is_none());
        let embedded = self.embed(words, places)?;
        let (mut hidden, mut middle) = (embedded, embedded);
        for index in 0..model.layers {
            if index == model.layers / 2 {
                middle = hidden;
            }
            hidden = self.layer(index, hidden, ends_short && index + 1 == model.layers)?;
            if let (0, Some(convolution)) = (index, model.convolution) {
                hidden = self.convolve(convolution, embedded, hidden)?;
            }
        }
        if let Some(name) = model.final_norm {
            hidden = self.norm(name, hidden, None)?;
        }
        let of_texts = move || match (ends_short, model.top.reads_mean) {
            (true, _) => hidden,
            (false, true) => blocks.mean_of_texts(hidden),
            (false, false) => blocks.first_tokens(hidden),
        };
        Ok((needs_tokens.then_some([hidden, middle]), of_texts))
    }

    /// From a text's vector to what the classes read.
    pub(super) fn pool(&self, of_texts: Value, pooler: Linear) -> Result<Value, Error> {
        let top = self.parameters.model.top;
        let pooled =
            self.blocks.activate(self.blocks.float_linear(of_texts, pooler), top.activation);
        top.norm.map_or(Ok(pooled), |name| self.norm(name, pooled, None))
    }

    pub(super) fn embed(&self, words: Value, places: Option<Value>) -> Result<Value, Error> {
        let (blocks, parameters) = (self.blocks, self.parameters);
        let (embeddings, width) = (parameters.model.embeddings, parameters.model.width);
        let widen = |input, name| {
            Ok::<_, Error>(
                blocks.float_linear(input, parameters.linear(name, embeddings.width, width)?),
            )
        };
        if let Some(name) = embeddings.before_norm {
            let sum = places.map_or(words, |places| blocks.add(words, places));
            return self.norm(embeddings.norm, widen(sum, name)?, None);
        }
        let normed =
            blocks.norm(words, places, parameters.norm(embeddings.norm, embeddings.width)?);
        embeddings.after_norm.map_or(Ok(normed), |name| widen(normed, name))
    }

    /// If `is_short`, only first tokens come out; the others give just their keys and values.
    fn layer(&self, index: usize, input: Value, is_short: bool) -> Result<Value, Error> {
        let (blocks, parameters, model) = (self.blocks, self.parameters, &self.parameters.model);
        let name = |part| parameters.in_layer(index, part);
        let rows = |all| if is_short { blocks.first_tokens(all) } else { all };
        let attend = |rows, input| self.attend(index, [rows, input], is_short, false);
        let (first_norm, second_norm) =
            (name(model.names.attention_norm), name(model.names.feed_forward_norm));
        let skip = rows(input);
        if model.final_norm.is_none() {
            let attended = self.norm(&first_norm, attend(skip, input)?, Some(skip))?;
            return self.norm(&second_norm, self.feed_forward(index, attended)?, Some(attended));
        }
        // The embeddings have just been normed.
        let normed = if index == 0 { input } else { self.norm(&first_norm, input, None)? };
        let attended = blocks.add(skip, attend(rows(normed), normed)?);
        Ok(blocks
            .add(attended, self.feed_forward(index, self.norm(&second_norm, attended, None)?)?))
    }

    /// Queries come from `rows`, and keys and values from `input`.
    pub(super) fn attend(
        &self,
        index: usize,
        [rows, input]: [Value; 2],
        is_short: bool,
        is_causal: bool,
    ) -> Result<Value, Error> {
        let (blocks, parameters) = (self.blocks, self.parameters);
        let query_key_value = parameters.query_key_value(index)?;
        let tables = Tables { is_causal, ..Tables::of_layer(parameters, index, &query_key_value)? };
        let mixed = blocks.attend(rows, input, SelfAttention { query_key_value, tables, is_short });
        let output = parameters.in_layer(index, parameters.model.names.attention_output);
        Ok(blocks.linear(mixed, parameters.square(&output)?))
    }

    pub(super) fn feed_forward(&self, index: usize, input: Value) -> Result<Value, Error> {
        let (blocks, parameters, model) = (self.blocks, self.parameters, &self.parameters.model);
        let expand = parameters.widening(&parameters.in_layer(index, model.names.expand))?;
        let inner = expand.outputs().div_ceil(if model.is_gated { 2 } else { 1 });
        let contract = parameters.in_layer(index, model.names.contract);
        let contract = parameters.linear(&contract, inner, model.width)?;
        let expanded = blocks.linear(input, expand);
        Ok(match model.is_gated {
            true => blocks.linear(blocks.gate(expanded, model.activation), contract),
            false => blocks.activated_linear(expanded, model.activation, contract),
        })
    }

    fn convolve(&self, shape: Convolution, embedded: Value, hidden: Value) -> Result<Value, Error> {
        let blocks = self.blocks;
        let taps = (-(shape.taps as i64 / 2)..).zip(self.parameters.convolution(shape)?);
        let terms =
            taps.map(|(distance, tap)| blocks.linear(blocks.neighbours(embedded, distance), tap));
        let sum = terms.reduce(|sum, term| blocks.add(sum, term)).expect("there is a tap");
        self.norm("encoder.conv.LayerNorm", blocks.activate(sum, shape.activation), Some(hidden))
    }

    pub(super) fn norm(
        &self,
        name: &str,
        input: Value,
        skip: Option<Value>,
    ) -> Result<Value, Error> {
        Ok(self.blocks.norm(input, skip, self.parameters.norm(name, self.parameters.model.width)?))
    }
}
