//! Works out, while the graph is built, all that attention needs to know of distances.
//!
//! A table by distance has an entry for each key's position less the query's, with 0 in its middle.

use emb_gam_kernels::floats::{COLUMN_STEP, Strided, add_product};

use super::parameters::{Linear, Parameters};
use crate::checkpoint::architecture::{Disentangled, Distances};
use crate::error::Error;
use crate::onnx::{Graph, Value};

pub(super) struct Tables {
    pub(super) heads: usize,
    /// Of one head.
    pub(super) size: usize,
    /// The longest text.
    pub(super) tokens: usize,
    /// Multiplies the scores, and all that is added to them.
    pub(super) scale: f32,
    pub(super) window: Option<usize>,
    /// Whether a token sees none after it.
    pub(super) is_causal: bool,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Unseen,
    /// `[heads, distances]`.
    Biased(Vec<f32>),
    Rotary {
        theta: f64,
    },
    /// The embedding of each distance, and the embeddings' keys and queries as `[width, count]`.
    Disentangled {
        rows: Vec<i32>,
        count: usize,
        keys: Vec<f32>,
        queries: Vec<f32>,
    },
}

impl Tables {
    pub(super) fn of_layer(
        parameters: &Parameters,
        index: usize,
        query_key_value: &[Linear; 3],
    ) -> Result<Self, Error> {
        let (model, tokens) = (&parameters.model, parameters.max_tokens);
        let (heads, size) = (model.heads, model.width / model.heads);
        let (mut terms, mut window) = (1, None);
        let kind = match &model.distances {
            Distances::Unseen => Kind::Unseen,
            Distances::Biased => {
                let biases = parameters.table("encoder.relative_attention_bias", 32, heads)?;
                let bias = |head, distance| {
                    biases[t5_bucket(distance) * heads + head] * (size as f32).sqrt()
                };
                let all = (0..heads).flat_map(|head| distances(tokens).map(move |it| (head, it)));
                Kind::Biased(all.map(|(head, distance)| bias(head, distance)).collect())
            }
            Distances::Rotary(layers) => {
                window = layers[index].window;
                Kind::Rotary { theta: layers[index].theta }
            }
            &Distances::Disentangled(shape) => {
                terms += usize::from(shape.has_keys) + usize::from(shape.has_queries);
                disentangled(parameters, index, shape, query_key_value)?
            }
        };
        Ok(Self {
            heads,
            size,
            tokens,
            scale: ((size * terms) as f32).sqrt().recip(),
            window,
            is_causal: false,
            kind,
        })
    }

    /// `[tokens, size]`: each position's cosines, then its sines.
    pub(super) fn turns(&self, graph: &Graph, theta: f64) -> Value {
        graph.shared(format!("turns {theta}"), || {
            // The angles are rounded where PyTorch rounds them, which shows in long texts.
            let period =
                |pair: usize| theta.powf(f64::from((2 * pair) as f32 / self.size as f32)) as f32;
            let speeds: Vec<f32> = (0..self.size / 2).map(|pair| period(pair).recip()).collect();
            let row = |position: usize| {
                let angles = speeds.iter().map(move |speed| f64::from(position as f32 * speed));
                angles.clone().map(f64::cos).chain(angles.map(f64::sin)).map(|value| value as f32)
            };
            graph.floats(&[self.tokens, self.size], &Vec::from_iter((0..self.tokens).flat_map(row)))
        })
    }
}

fn distances(tokens: usize) -> impl Iterator<Item = i64> {
    1 - tokens as i64..tokens as i64
}

/// Each side has eight exact distances, then two buckets for each doubling.
fn t5_bucket(distance: i64) -> usize {
    let far = distance.unsigned_abs();
    let bucket = if far < 8 { far as u32 } else { (8 + (far * far / 64).ilog2()).min(15) };
    bucket as usize + if distance > 0 { 16 } else { 0 }
}

/// In `f32`, since PyTorch's rounding decides the buckets' edges.
fn log_bucket(distance: i64, buckets: usize, farthest: usize) -> i64 {
    let middle = (buckets / 2).max(1) as i64;
    if distance.abs() <= middle {
        return distance;
    }
    let log = |of: i64| f64::from(of as f32 / middle as f32).ln() as f32;
    let beyond = (log(distance.abs()) / log(farthest as i64 - 1) * (middle - 1) as f32).ceil();
    // The kernel needs buckets that never fall with the distance.
    (beyond.clamp(0.0, 1e9) as i64 + middle) * distance.signum()
}

fn disentangled(
    parameters: &Parameters,
    index: usize,
    shape: Disentangled,
    [query, key, _]: &[Linear; 3],
) -> Result<Kind, Error> {
    let (width, used) = (parameters.model.width, 2 * shape.span);
    let mut embeddings = parameters.table("encoder.rel_embeddings", used, width)?;
    if shape.is_normed {
        let (norm, stored) = (parameters.norm("encoder.LayerNorm", width)?, embeddings.clone());
        let (terms, epsilon) = ([&stored[..], &vec![0.0; width]], parameters.model.norm_epsilon);
        emb_gam_kernels::add_and_norm(
            terms,
            [&norm.scales, &norm.shifts],
            epsilon,
            &mut embeddings,
        );
    }
    let count = used.next_multiple_of(COLUMN_STEP);
    let at = |at: usize| embeddings[(at % count).min(used - 1) * width + at / count];
    let columns: Vec<f32> = (0..width * count).map(at).collect();
    let project = |is_used: bool, shared: &Linear, own: &str| {
        let apply = |layer: &Linear| {
            let mut sums = Vec::from_iter(layer.biases.iter().flat_map(|&bias| vec![bias; count]));
            add_product(&mut sums, Strided::rows(&layer.weights, width), &columns, count);
            sums
        };
        Ok::<_, Error>(match (is_used, shape.shares_layers) {
            (false, _) => vec![0.0; columns.len()],
            (true, true) => apply(shared),
            (true, false) => apply(&parameters.square(&parameters.in_layer(index, own))?),
        })
    };
    let row = |distance: i64| {
        let bucket = shape.farthest.map_or(distance, |far| log_bucket(distance, shape.span, far));
        (shape.span as i64 - bucket).clamp(0, used as i64 - 1) as i32
    };
    Ok(Kind::Disentangled {
        rows: distances(parameters.max_tokens).map(row).collect(),
        count,
        keys: project(shape.has_keys, key, "attention.self.pos_key_proj")?,
        queries: project(shape.has_queries, query, "attention.self.pos_query_proj")?,
    })
}
