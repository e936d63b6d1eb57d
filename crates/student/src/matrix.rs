//! Rows of numbers, and the few things that the network does with them.

use std::ops::Range;

use emb_gam_kernels::floats::{Strided, add_product};
use emb_gam_kernels::{reduce, vectorized};

#[derive(Clone, Debug)]
pub(crate) struct Matrix {
    pub(crate) values: Vec<f32>,
    pub(crate) columns: usize,
}

impl Matrix {
    pub(crate) fn zeros(rows: usize, columns: usize) -> Self {
        Self { values: vec![0.0; rows * columns], columns }
    }

    pub(crate) fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    pub(crate) fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    pub(crate) fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.columns..][..self.columns]
    }

    pub(crate) fn strided(&self) -> Strided<'_> {
        Strided::rows(&self.values, self.columns)
    }

    /// Becomes zeros of this shape, in the memory that it has.
    pub(crate) fn reset(&mut self, rows: usize, columns: usize) {
        self.values.clear();
        self.values.resize(rows * columns, 0.0);
        self.columns = columns;
    }

    pub(crate) fn add_product(&mut self, left: Strided<'_>, right: &Self) {
        add_product(&mut self.values, left, &right.values, self.columns);
    }

    /// Adds to each row but the first and last the product of the three rows around it.
    pub(crate) fn add_convolution(&mut self, input: &Self, weights: &Self) {
        let inner = self.inner_rows();
        add_product(&mut self.values[inner], input.strided(), &weights.values, self.columns);
    }

    pub(crate) fn inner_rows(&self) -> Range<usize> {
        self.columns..self.values.len() - self.columns
    }

    pub(crate) fn transposed(&self) -> Self {
        let columns =
            (0..self.columns).flat_map(|at| self.values[at..].iter().step_by(self.columns));
        Self { values: columns.copied().collect(), columns: self.rows() }
    }

    pub(crate) fn times(&self, right: &Self) -> Self {
        let mut product = Self::zeros(self.rows(), right.columns);
        product.add_product(self.strided(), right);
        product
    }

    /// The first row, plus each later one times its number in `vector`.
    pub(crate) fn affine(&self, vector: &[f32]) -> Vec<f32> {
        let mut sums = self.row(0).to_vec();
        vectorized(
            #[inline(always)]
            || {
                for (at, &value) in vector.iter().enumerate() {
                    add_scaled(&mut sums, value, self.row(1 + at));
                }
            },
        );
        sums
    }

    pub(crate) fn repeat(&mut self, row: &Self, rows: usize) {
        self.values.clear();
        (0..rows).for_each(|_| self.values.extend_from_slice(&row.values));
        self.columns = row.columns;
    }
}

impl Default for Matrix {
    fn default() -> Self {
        Self::zeros(0, 1)
    }
}

/// `scratch` is left holding the products.
#[inline(always)]
pub(crate) fn mean_product(one: &[f32], other: &[f32], scratch: &mut [f32]) -> f32 {
    scratch.iter_mut().zip(one.iter().zip(other)).for_each(|(to, (a, b))| *to = a * b);
    reduce(scratch, 0.0, |a, b| a + b) / scratch.len() as f32
}

#[inline(always)]
pub(crate) fn add_scaled(sums: &mut [f32], factor: f32, terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

pub(crate) fn dot(one: &[f32], other: &[f32]) -> f32 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// Never 0, so that it can divide.
pub(crate) fn length(vector: &[f32]) -> f32 {
    dot(vector, vector).sqrt().max(f32::MIN_POSITIVE)
}
