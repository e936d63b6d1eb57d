//! Attention over texts packed into one row of tokens: the only step that sees their boundaries.

mod distances;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::distances::{Distances, Embedded, in_vectors};
use self::distances::{Products, seen_from, turn};
use crate::{LANES, exp_of_negative, larger, reduce, vectorized};

/// Queries handled at once, so that each loaded key or value serves several.
const ROWS: usize = 6;

type Vector = [f32; LANES];

#[derive(Clone, Copy, Default)]
pub struct Attention<'a> {
    pub width: usize,
    pub heads: usize,
    /// Multiplies the scores.
    pub scale: f32,
    /// The farthest that a query sees, if not its whole text.
    pub window: Option<usize>,
    /// Whether a query sees no token after its own.
    pub is_causal: bool,
    pub distances: Distances<'a>,
}

/// Each text's tokens, from their first ones.
pub(crate) fn texts(starts: &[i64], tokens: usize) -> impl Iterator<Item = Range<usize>> {
    let ends = starts.iter().skip(1).map(|&next| next as usize).chain([tokens]);
    starts.iter().zip(ends).map(|(&start, end)| start as usize..end)
}

impl Attention<'_> {
    /// Lets each query attend to the tokens of its own text.
    ///
    /// `keys_values` has a row per token: its key, then its value, each `width` long. `starts` has
    /// each text's first token. `queries` and `output` have a row per token or, when only first
    /// tokens matter, a row per text.
    pub fn attend(self, queries: &[f32], keys_values: &[f32], starts: &[i64], output: &mut [f32]) {
        let (width, size) = (self.width, self.width / self.heads);
        let tokens = keys_values.len() / (2 * width);
        let first_tokens_only = queries.len() / width < tokens;
        let mut head = OneHead { of: self, size, ..OneHead::default() };
        let mut turned = vec![0.0; ROWS * size];
        vectorized(
            #[inline(always)]
            || {
                for (text, own) in texts(starts, tokens).enumerate() {
                    let keys_values = &keys_values[own.start * 2 * width..own.end * 2 * width];
                    let rows = if first_tokens_only { text..text + 1 } else { own };
                    let (count, rows) = (rows.len(), rows.start * width..rows.end * width);
                    for offset in (0..width).step_by(size) {
                        head.load(keys_values, offset, &mut turned[..size]);
                        if let Distances::Disentangled(embedded) = self.distances {
                            head.score_keys(keys_values, count, embedded);
                        }
                        let blocks = queries[rows.clone()].chunks(ROWS * width);
                        let blocks = blocks.zip(output[rows.clone()].chunks_mut(ROWS * width));
                        for (block, (queries, output)) in blocks.enumerate() {
                            head.attend(queries, block * ROWS, &mut turned, output);
                        }
                    }
                }
            },
        );
    }
}

/// One head's keys and values for one text, laid out for [`multiply`].
#[derive(Default)]
struct OneHead<'a> {
    of: Attention<'a>,
    size: usize,
    /// Its first dimension.
    offset: usize,
    tokens: usize,
    /// For each group of tokens, a vector per dimension.
    keys: Vec<Vector>,
    /// For each group of dimensions, a vector per token.
    values: Vec<Vector>,
    weights: [Vec<Vector>; ROWS],
    /// With embedded distances: each key's product with its distance from each query, by query.
    key_scores: Vec<f32>,
    products: Products,
}

impl<'a> OneHead<'a> {
    #[inline(always)]
    fn load(&mut self, keys_values: &[f32], offset: usize, turned: &mut [f32]) {
        let (size, width) = (self.size, self.of.width);
        (self.offset, self.tokens) = (offset, keys_values.len() / (2 * width));
        self.keys.resize(self.tokens.div_ceil(LANES) * size, [0.0; LANES]);
        self.values.resize(size.div_ceil(LANES) * self.tokens, [0.0; LANES]);
        for (token, row) in keys_values.chunks_exact(2 * width).enumerate() {
            let mut key = &row[offset..][..size];
            if let Distances::Rotary(turns) = self.of.distances {
                turn(key, turns, token, turned);
                key = turned;
            }
            for (vector, &key) in self.keys[token / LANES * size..].iter_mut().zip(key) {
                vector[token % LANES] = key;
            }
            for (group, values) in row[width + offset..][..size].chunks(LANES).enumerate() {
                copy_vector(values, &mut self.values[group * self.tokens + token]);
            }
        }
    }

    /// This head's part of a table that has one for each.
    #[inline(always)]
    fn part(&self, table: &'a [f32]) -> &'a [f32] {
        let length = table.len() / self.of.heads;
        &table[self.offset / self.size * length..][..length]
    }

    #[inline(always)]
    fn score_keys(&mut self, keys_values: &[f32], queries: usize, embedded: Embedded<'a>) {
        let (stride, table) = (2 * self.of.width, self.part(embedded.queries));
        self.key_scores.resize(queries * self.tokens, 0.0);
        for start in (0..self.tokens).step_by(ROWS) {
            let block = start..self.tokens.min(start + ROWS);
            let place = |row: usize| (block.end - 1).min(start + row) * stride + self.offset;
            let keys = each_row(|row| &keys_values[place(row)..][..self.size]);
            self.products.fill(keys, table, embedded.met(0..queries, block.clone()));
            let products = self.products.rows();
            for (query, scores) in self.key_scores.chunks_exact_mut(self.tokens).enumerate() {
                let rows = seen_from(embedded.rows, query, block.clone());
                for ((score, &row), products) in scores[start..].iter_mut().zip(rows).zip(products)
                {
                    *score = products[row as usize];
                }
            }
        }
    }

    /// Attends for up to [`ROWS`] rows of queries, of which the first is at the position `first`.
    #[inline(always)]
    fn attend(&mut self, queries: &[f32], first: usize, turned: &mut [f32], output: &mut [f32]) {
        let (size, width, offset) = (self.size, self.of.width, self.offset);
        let last = queries.len() / width - 1;
        let mut queries = each_row(|row| &queries[last.min(row) * width + offset..][..size]);
        if let Distances::Rotary(turns) = self.of.distances {
            for (row, turned) in turned.chunks_exact_mut(size).enumerate() {
                turn(queries[row], turns, first + last.min(row), turned);
            }
            queries = each_row(|row| &turned[row * size..][..size]);
        }
        let window = self.of.window.unwrap_or(self.tokens);
        let ahead = if self.of.is_causal { 0 } else { window };
        let seen =
            first.saturating_sub(window) / LANES * LANES..self.tokens.min(first + last + ahead + 1);
        let groups = seen.len().div_ceil(LANES);
        self.weights.iter_mut().for_each(|row| row.resize(groups, [0.0; LANES]));
        let keys = self.keys.chunks_exact(size).skip(seen.start / LANES).take(groups);
        for (group, keys) in keys.enumerate() {
            for (weights, scores) in self.weights.iter_mut().zip(multiply(queries, keys)) {
                weights[group] = scores;
            }
        }
        self.add_distances(queries, first..first + last + 1, seen.clone());
        for (query, weights) in (first..).zip(&mut self.weights[..=last]) {
            let scores = weights.as_flattened_mut();
            scores[..query.saturating_sub(window) - seen.start].fill(f32::NEG_INFINITY);
            softmax(scores, self.tokens.min(query + ahead + 1) - seen.start, self.of.scale);
        }
        let weights = each_row(|row| self.weights[last.min(row)].as_flattened());
        for (group, values) in self.values.chunks_exact(self.tokens).enumerate() {
            let mixed = multiply(weights, &values[seen.clone()]);
            for (output, mixed) in output.chunks_exact_mut(width).zip(mixed) {
                copy_vector(&mixed, &mut output[offset + group * LANES..offset + size]);
            }
        }
    }

    #[inline(always)]
    fn add_distances(&mut self, queries: [&[f32]; ROWS], block: Range<usize>, seen: Range<usize>) {
        match self.of.distances {
            Distances::Unseen | Distances::Rotary(_) => {}
            Distances::Biased(table) => {
                let table = self.part(table);
                for (query, scores) in block.zip(&mut self.weights) {
                    let biases = seen_from(table, query, seen.clone());
                    for (score, bias) in scores.as_flattened_mut().iter_mut().zip(biases) {
                        *score += bias;
                    }
                }
            }
            Distances::Disentangled(embedded) => {
                let met = embedded.met(block.clone(), seen.clone());
                self.products.fill(queries, self.part(embedded.keys), met);
                for ((query, scores), products) in
                    block.zip(&mut self.weights).zip(self.products.rows())
                {
                    let rows = seen_from(embedded.rows, query, seen.clone());
                    let terms =
                        rows.iter().zip(&self.key_scores[query * self.tokens + seen.start..]);
                    for (score, (&row, key_score)) in
                        scores.as_flattened_mut().iter_mut().zip(terms)
                    {
                        *score += products[row as usize] + key_score;
                    }
                }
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
