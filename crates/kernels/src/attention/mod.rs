//! Attention over texts packed into one row of tokens: the only step that sees their boundaries.

mod distances;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::distances::{Distances, Embedded, in_vectors};
use self::distances::{Products, seen_from, turn};
use crate::{LANES, exp_of_negative, has_avx512, larger, reduce, vectorized};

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
            write_lane(&mut self.keys[token / LANES * size..], token % LANES, key);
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
        multiply_each(
            queries,
            keys,
            #[inline(always)]
            |group, scores| {
                self.weights.iter_mut().zip(scores).for_each(|(weights, it)| weights[group] = it);
            },
        );
        self.add_distances(queries, first..first + last + 1, seen.clone());
        for (query, weights) in (first..).zip(&mut self.weights[..=last]) {
            let scores = weights.as_flattened_mut();
            scores[..query.saturating_sub(window) - seen.start].fill(f32::NEG_INFINITY);
            scores[self.tokens.min(query + ahead + 1) - seen.start..].fill(f32::NEG_INFINITY);
        }
        softmax(&mut self.weights[..=last], self.of.scale);
        let weights = each_row(|row| self.weights[last.min(row)].as_flattened());
        let values = self.values.chunks_exact(self.tokens).map(|values| &values[seen.clone()]);
        multiply_each(
            weights,
            values,
            #[inline(always)]
            |group, mixed| {
                for (output, mixed) in output.chunks_exact_mut(width).zip(mixed) {
                    copy_vector(&mixed, &mut output[offset + group * LANES..offset + size]);
                }
            },
        );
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

/// Gives `take` each group's number and products. With AVX-512 two groups go at once, since one has
/// too few sums to keep the CPU busy. Elsewhere the sums of one already fill the registers.
#[inline(always)]
fn multiply_each<'v>(
    rows: [&[f32]; ROWS],
    groups: impl Iterator<Item = &'v [Vector]>,
    mut take: impl FnMut(usize, [Vector; ROWS]),
) {
    let (mut groups, in_pairs) = (groups.enumerate(), has_avx512());
    while let Some((at, first)) = groups.next() {
        if let Some((_, second)) = if in_pairs { groups.next() } else { None } {
            let rows = each_row(|row| &rows[row][..first.len()]);
            let (mut sums, mut next) = ([[0.0; LANES]; ROWS], [[0.0; LANES]; ROWS]);
            for (index, (first, second)) in first.iter().zip(second).enumerate() {
                let factors = each_row(|row| rows[row][index]);
                add_products(&mut sums, factors, first);
                add_products(&mut next, factors, second);
            }
            take(at, sums);
            take(at + 1, next);
        } else {
            take(at, multiply(rows, first));
        }
    }
}

#[inline(always)]
fn multiply(rows: [&[f32]; ROWS], vectors: &[Vector]) -> [Vector; ROWS] {
    let rows = each_row(|row| &rows[row][..vectors.len()]);
    let mut sums = [[0.0; LANES]; ROWS];
    for (index, vector) in vectors.iter().enumerate() {
        add_products(&mut sums, each_row(|row| rows[row][index]), vector);
    }
    sums
}

#[inline(always)]
fn add_products(sums: &mut [Vector; ROWS], factors: [f32; ROWS], vector: &Vector) {
    for row in 0..ROWS {
        for lane in 0..LANES {
            sums[row][lane] = factors[row].mul_add(vector[lane], sums[row][lane]);
        }
    }
}

/// Compiled apart, since AVX-512 would scatter, which is several times slower than plain stores.
#[inline(never)]
fn write_lane(vectors: &mut [Vector], lane: usize, values: &[f32]) {
    vectors.iter_mut().zip(values).for_each(|(vector, &value)| vector[lane % LANES] = value);
}

/// Of each row's scores times `scale`. The rows take each step together, so that their waits overlap.
#[inline(always)]
fn softmax(rows: &mut [Vec<Vector>], scale: f32) {
    let mut each = [0.0; ROWS];
    for (largest, row) in each.iter_mut().zip(&*rows) {
        *largest = reduce(row.as_flattened(), f32::NEG_INFINITY, larger);
    }
    for (largest, row) in each.iter().zip(&mut *rows) {
        map_vectors(
            row,
            #[inline(always)]
            |score| exp_of_negative((score - largest) * scale),
        );
    }
    for (inverse, row) in each.iter_mut().zip(&*rows) {
        *inverse = reduce(row.as_flattened(), 0.0, |a, b| a + b).recip();
    }
    for (inverse, row) in each.iter().zip(rows) {
        map_vectors(
            row,
            #[inline(always)]
            |weight| weight * inverse,
        );
    }
}

/// A flat loop would leave a row of a few vectors to its slow remainder.
#[inline(always)]
fn map_vectors(vectors: &mut [Vector], map: impl Fn(f32) -> f32) {
    for vector in vectors {
        // Or else the compiler would gather one lane from each of many vectors.
        for value in std::hint::black_box(vector) {
            *value = map(*value);
        }
    }
}
