//! Attention over texts packed into one row of tokens: the only step that sees their boundaries.

use crate::{LANES, exp_of_negative, larger, reduce, vectorized};

/// Queries handled at once, so that each loaded key or value serves several.
const ROWS: usize = 6;

type Vector = [f32; LANES];

/// Lets each query attend to the tokens of its own text.
///
/// `keys_values` has a row per token: its key, then its value, each `width` long. `starts` has each
/// text's first token. `queries` and `output` have a row per token or, when only first tokens
/// matter, a row per text.
pub fn attend(
    queries: &[f32],
    keys_values: &[f32],
    starts: &[i64],
    width: usize,
    heads: usize,
    output: &mut [f32],
) {
    let tokens = keys_values.len() / (2 * width);
    let first_tokens_only = queries.len() / width < tokens;
    let mut head = Head { size: width / heads, width, ..Head::default() };
    vectorized(
        #[inline(always)]
        || {
            for (text, &start) in starts.iter().enumerate() {
                let start = start as usize;
                let end = starts.get(text + 1).map_or(tokens, |&next| next as usize);
                let rows = if first_tokens_only { text..text + 1 } else { start..end };
                let rows = rows.start * width..rows.end * width;
                for offset in (0..width).step_by(head.size) {
                    head.load(&keys_values[start * 2 * width..end * 2 * width], offset);
                    let blocks = output[rows.clone()].chunks_mut(ROWS * width);
                    for (queries, output) in queries[rows.clone()].chunks(ROWS * width).zip(blocks)
                    {
                        head.attend(queries, offset, output);
                    }
                }
            }
        },
    );
}

/// One head's keys and values for one text, laid out for [`multiply`].
#[derive(Default)]
struct Head {
    size: usize,
    width: usize,
    tokens: usize,
    /// For each group of tokens, a vector per dimension.
    keys: Vec<Vector>,
    /// For each group of dimensions, a vector per token.
    values: Vec<Vector>,
    weights: [Vec<Vector>; ROWS],
}

impl Head {
    #[inline(always)]
    fn load(&mut self, keys_values: &[f32], offset: usize) {
        let (size, width) = (self.size, self.width);
        self.tokens = keys_values.len() / (2 * width);
        let groups = self.tokens.div_ceil(LANES);
        self.keys.resize(groups * size, [0.0; LANES]);
        self.values.resize(size.div_ceil(LANES) * self.tokens, [0.0; LANES]);
        self.weights.iter_mut().for_each(|row| row.resize(groups, [0.0; LANES]));
        for (token, row) in keys_values.chunks_exact(2 * width).enumerate() {
            let keys = &mut self.keys[token / LANES * size..][..size];
            for (vector, &key) in keys.iter_mut().zip(&row[offset..]) {
                vector[token % LANES] = key;
            }
            for (group, values) in row[width + offset..][..size].chunks(LANES).enumerate() {
                copy_vector(values, &mut self.values[group * self.tokens + token]);
            }
        }
    }

    /// Attends for up to [`ROWS`] rows of queries.
    #[inline(always)]
    fn attend(&mut self, queries: &[f32], offset: usize, output: &mut [f32]) {
        let (size, width) = (self.size, self.width);
        let last = queries.len() / width - 1;
        let queries = each_row(|row| &queries[last.min(row) * width + offset..][..size]);
        for (group, keys) in self.keys.chunks_exact(size).enumerate() {
            for (weights, scores) in self.weights.iter_mut().zip(multiply(queries, keys)) {
                weights[group] = scores;
            }
        }
        for weights in &mut self.weights[..=last] {
            softmax(weights.as_flattened_mut(), self.tokens, (size as f32).sqrt().recip());
        }
        let weights = each_row(|row| self.weights[last.min(row)].as_flattened());
        for (group, values) in self.values.chunks_exact(self.tokens).enumerate() {
            for (output, mixed) in output.chunks_exact_mut(width).zip(multiply(weights, values)) {
                copy_vector(&mixed, &mut output[offset + group * LANES..offset + size]);
            }
        }
    }
}

/// `array::from_fn`, which the compiler does not always inline.
#[inline(always)]
fn each_row<T>(item: impl Fn(usize) -> T) -> [T; ROWS] {
    [item(0), item(1), item(2), item(3), item(4), item(5)]
}

/// Copies as much of one vector as both sides hold; whole vectors need no call to `memcpy`.
#[inline(always)]
fn copy_vector(from: &[f32], to: &mut [f32]) {
    match (from.first_chunk::<LANES>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) => *to = *from,
        _ => to.iter_mut().zip(from).for_each(|(to, from)| *to = *from),
    }
}

#[inline(always)]
fn multiply(rows: [&[f32]; ROWS], vectors: &[Vector]) -> [Vector; ROWS] {
    let rows = each_row(|row| &rows[row][..vectors.len()]);
    let mut sums = [[0.0; LANES]; ROWS];
    for (index, vector) in vectors.iter().enumerate() {
        for row in 0..ROWS {
            for lane in 0..LANES {
                sums[row][lane] = rows[row][index].mul_add(vector[lane], sums[row][lane]);
            }
        }
    }
    sums
}

/// The softmax of the first `count` scores times `scale`. The rest is padding to whole vectors.
#[inline(always)]
fn softmax(scores: &mut [f32], count: usize, scale: f32) {
    scores[count..].fill(f32::NEG_INFINITY);
    let largest = reduce(scores, f32::NEG_INFINITY, larger);
    scores.iter_mut().for_each(|score| *score = exp_of_negative((*score - largest) * scale));
    let inverse = reduce(scores, 0.0, |a, b| a + b).recip();
    scores.iter_mut().for_each(|score| *score *= inverse);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain_attention(query: &[f32], keys_values: &[f32], size: usize) -> Vec<f32> {
        let width = query.len();
        let mix = |dimension: usize| {
            let head = dimension / size * size..(dimension / size + 1) * size;
            let (mut mixed, mut total) = (0.0, 0.0);
            for token in keys_values.chunks(2 * width) {
                let score: f32 = head.clone().map(|d| query[d] * token[d]).sum();
                let weight = f64::from(score / (size as f32).sqrt()).exp();
                mixed += weight * f64::from(token[width + dimension]);
                total += weight;
            }
            (mixed / total) as f32
        };
        (0..width).map(mix).collect()
    }

    #[test]
    fn each_text_gets_plain_attention_over_itself() {
        let mut random = fastrand::Rng::with_seed(2);
        let bounds = [0, 35, 36, 52, 55];
        let starts = [0, 35, 36, 52];
        for (heads, size) in [(3, 8), (2, 26), (2, 64)] {
            let width = heads * size;
            let mut floats = |n| (0..n).map(|_| random.f32() * 6.0 - 3.0).collect::<Vec<_>>();
            let keys_values = floats(55 * 2 * width);
            for rows in [55, 4] {
                let (queries, mut output) = (floats(rows * width), vec![0.0; rows * width]);
                attend(&queries, &keys_values, &starts, width, heads, &mut output);
                for (row, (query, got)) in
                    queries.chunks(width).zip(output.chunks(width)).enumerate()
                {
                    let text =
                        if rows == 4 { row } else { bounds.partition_point(|&b| b <= row) - 1 };
                    let own = &keys_values[bounds[text] * 2 * width..bounds[text + 1] * 2 * width];
                    for (got, expected) in got.iter().zip(plain_attention(query, own, size)) {
                        assert!((got - expected).abs() < 2e-5, "{got} is not {expected}");
                    }
                }
            }
        }
    }
}
