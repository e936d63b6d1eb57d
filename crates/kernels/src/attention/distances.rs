//! The ways in which attention learns how far apart two tokens are.
//!
//! A table by distance has an entry for each key's position less the query's, with 0 in its middle.

use std::ops::Range;

use super::{ROWS, Vector, each_row, multiply};
use crate::LANES;

#[derive(Clone, Copy, Default)]
pub enum Distances<'a> {
    #[default]
    Unseen,
    /// For each head, a table by distance that is added to the unscaled scores.
    Biased(&'a [f32]),
    /// For each position, the cosines and then the sines by which queries and keys are turned.
    Rotary(&'a [f32]),
    Disentangled(Embedded<'a>),
}

/// Distances that have keys and queries of their own, both from [`in_vectors`].
#[derive(Clone, Copy)]
pub struct Embedded<'a> {
    /// The embedding for each distance, which never rises with it.
    pub rows: &'a [i32],
    pub keys: &'a [f32],
    pub queries: &'a [f32],
}

/// Lays `[heads, size, rows]` out as a vector for each head, group of rows and dimension.
/// `rows` is a multiple of 16.
pub fn in_vectors(table: &[f32], size: usize, rows: usize) -> Vec<f32> {
    let groups = table
        .chunks_exact(size * rows)
        .flat_map(|head| (0..rows).step_by(LANES).map(move |row| (head, row)));
    let vectors = groups.flat_map(|(head, row)| head[row..].chunks(rows).map(|it| &it[..LANES]));
    vectors.flatten().copied().collect()
}

/// The entries of a table by distance for one query and these keys.
#[inline(always)]
pub(super) fn seen_from<T>(table: &[T], query: usize, keys: Range<usize>) -> &[T] {
    &table[table.len() / 2 + keys.start - query..][..keys.len()]
}

/// Turns each dimension of the first half together with its fellow in the second.
#[inline(always)]
pub(super) fn turn(vector: &[f32], turns: &[f32], position: usize, turned: &mut [f32]) {
    let half = vector.len() / 2;
    let (cosines, sines) = turns[position * 2 * half..][..2 * half].split_at(half);
    let ((first, second), (new_first, new_second)) =
        (vector.split_at(half), turned.split_at_mut(half));
    let (second, new_second, sines) = (&second[..half], &mut new_second[..half], &sines[..half]);
    for at in 0..half {
        new_first[at] = first[at] * cosines[at] - second[at] * sines[at];
        new_second[at] = second[at] * cosines[at] + first[at] * sines[at];
    }
}

/// The products of a few tokens with one head's embeddings of the distances that they can meet.
#[derive(Default)]
pub(super) struct Products([Vec<Vector>; ROWS]);

impl Products {
    /// `table` is one head's. Only the rows from `first` to `last` are filled.
    #[inline(always)]
    pub(super) fn fill(&mut self, tokens: [&[f32]; ROWS], table: &[f32], [first, last]: [i32; 2]) {
        let (size, table) = (tokens[0].len(), table.as_chunks::<LANES>().0);
        self.0.iter_mut().for_each(|row| row.resize(table.len() / size, [0.0; LANES]));
        for group in first as usize / LANES..=last as usize / LANES {
            let sums = multiply(tokens, &table[group * size..][..size]);
            for (row, sums) in self.0.iter_mut().zip(sums) {
                row[group] = sums;
            }
        }
    }

    #[inline(always)]
    pub(super) fn rows(&self) -> [&[f32]; ROWS] {
        each_row(|row| self.0[row].as_flattened())
    }
}

impl Embedded<'_> {
    /// The first and last rows that these queries and keys meet at.
    #[inline(always)]
    pub(super) fn met(&self, queries: Range<usize>, keys: Range<usize>) -> [i32; 2] {
        let middle = self.rows.len() / 2;
        [keys.end - 1 + middle - queries.start, keys.start + middle + 1 - queries.end]
            .map(|distance| self.rows[distance])
    }
}
