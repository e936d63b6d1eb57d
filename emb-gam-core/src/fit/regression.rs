//! Logistic regression with an L2 penalty whose strength is cross-validated.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, linalg::general_mat_mul};
use rayon::prelude::*;

use super::corpus::folds;
use super::minimize::{add_scaled, minimize, ridge};
use super::{FitError, Progress};
use crate::head::Head;

/// The strengths to try fall from the first to the last by factors of √10.
const STRONGEST: f32 = 1e5;
pub(super) const STRENGTHS: usize = 19;
const EVALUATIONS_PER_STRENGTH: usize = 30;
const FINAL_EVALUATIONS: usize = 100;

/// A row per text. Column 0 carries the intercept, and is not penalised.
pub(super) trait Features: Send + Sync {
    fn columns(&self) -> usize;
    fn subset(&self, rows: &[usize]) -> Self;
    fn times(&self, weights: ArrayView2<'_, f32>) -> Array2<f32>;
    fn add_transposed_times(&self, errors: &Array2<f32>, sum: ArrayViewMut2<'_, f32>);
}

pub(super) struct Search {
    head: Head,
    /// 1/C, in scikit-learn's terms.
    pub(super) strength: f32,
    /// The mean cross-entropy on held-out texts.
    pub(super) loss: f64,
    /// What each fold arrived at, in the layout of [`Self::finish`].
    pub(super) fold_weights: Vec<Array2<f32>>,
}

/// Weakens the penalty, each fit starting from the last, until held-out texts fare worse.
/// Advances `progress` by [`STRENGTHS`] in all.
pub(super) fn cross_validate<F: Features>(
    features: &F,
    targets: &Array2<f32>,
    head: Head,
    progress: &dyn Progress,
) -> Result<Search, FitError> {
    let start = vec![0.0; features.columns() * targets.ncols()];
    let part = |rows: &[usize]| (features.subset(rows), targets.select(Axis(0), rows));
    let mut folds: Vec<_> = folds(targets.nrows())
        .map(|(fitted, held_out)| (part(&fitted), part(&held_out), start.clone()))
        .collect();
    let mut best =
        Search { head, strength: STRONGEST, loss: f64::INFINITY, fold_weights: Vec::new() };
    for step in 0..STRENGTHS {
        let strength = STRONGEST / 10_f32.powf(step as f32 / 2.0);
        let losses = folds.par_iter_mut().map(|(fitted, held_out, weights)| {
            let start = std::mem::take(weights);
            let evaluations = EVALUATIONS_PER_STRENGTH;
            *weights = descend(&fitted.0, &fitted.1, head, strength, start, evaluations, progress)?;
            Ok(loss_and_errors(&held_out.0, &held_out.1, head, weights).0)
        });
        let losses = losses.collect::<Result<Vec<_>, FitError>>()?;
        let loss = losses.iter().sum::<f64>() / targets.nrows() as f64;
        progress.advance(1);
        if step == 0 || loss < best.loss {
            let weights = folds.iter().map(|fold| rows_of(&fold.2, targets.ncols()).to_owned());
            best = Search { head, strength, loss, fold_weights: weights.collect() };
        } else if loss > best.loss * 1.002 {
            progress.advance(STRENGTHS - step - 1);
            break;
        }
    }
    Ok(best)
}

impl Search {
    /// Fits on all texts: a row of weights per column of the features.
    pub(super) fn finish(
        &self,
        features: &impl Features,
        targets: &Array2<f32>,
        progress: &dyn Progress,
    ) -> Result<Array2<f32>, FitError> {
        let start = self.fold_weights[0].iter().copied().collect();
        let weights = descend(
            features,
            targets,
            self.head,
            self.strength,
            start,
            FINAL_EVALUATIONS,
            progress,
        )?;
        Ok(rows_of(&weights, targets.ncols()).to_owned())
    }
}

pub(super) fn descend(
    features: &impl Features,
    targets: &Array2<f32>,
    head: Head,
    strength: f32,
    start: Vec<f32>,
    evaluations: usize,
    progress: &dyn Progress,
) -> Result<Vec<f32>, FitError> {
    let classes = targets.ncols();
    minimize(start, evaluations, progress, |weights, gradient| {
        let (loss, errors) = loss_and_errors(features, targets, head, weights);
        let sum = ArrayViewMut2::from_shape((features.columns(), classes), &mut *gradient);
        features.add_transposed_times(&errors, sum.expect("there is a slope per weight"));
        loss + ridge(strength, &weights[classes..], &mut gradient[classes..])
    })
}

fn loss_and_errors(
    features: &impl Features,
    targets: &Array2<f32>,
    head: Head,
    weights: &[f32],
) -> (f64, Array2<f32>) {
    let mut logits = features.times(rows_of(weights, targets.ncols()));
    let losses = (0..targets.nrows())
        .map(|at| head.cross_entropy(row_mut(&mut logits, at), row(targets, at)));
    (losses.sum(), logits)
}

pub(super) fn rows_of(numbers: &[f32], width: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((numbers.len() / width, width), numbers).expect("the rows are whole")
}

#[inline]
pub(super) fn row(matrix: &Array2<f32>, at: usize) -> &[f32] {
    &matrix.as_slice().expect("rows are contiguous")[at * matrix.ncols()..][..matrix.ncols()]
}

#[inline]
pub(super) fn row_mut(matrix: &mut Array2<f32>, at: usize) -> &mut [f32] {
    let width = matrix.ncols();
    &mut matrix.as_slice_mut().expect("rows are contiguous")[at * width..][..width]
}

impl Features for Array2<f32> {
    fn columns(&self) -> usize {
        self.ncols()
    }

    fn subset(&self, rows: &[usize]) -> Self {
        self.select(Axis(0), rows)
    }

    fn times(&self, weights: ArrayView2<'_, f32>) -> Array2<f32> {
        let mut product = Array2::zeros((self.nrows(), weights.ncols()));
        general_mat_mul(1.0, self, &weights, 0.0, &mut product);
        product
    }

    fn add_transposed_times(&self, errors: &Array2<f32>, mut sum: ArrayViewMut2<'_, f32>) {
        general_mat_mul(1.0, &self.t(), errors, 1.0, &mut sum);
    }
}

pub(super) struct Sparse {
    pub(super) columns: usize,
    /// Each cell is a column and its value.
    pub(super) rows: Vec<Vec<(u32, f32)>>,
}

impl Features for Sparse {
    fn columns(&self) -> usize {
        self.columns
    }

    fn subset(&self, rows: &[usize]) -> Self {
        Self { columns: self.columns, rows: rows.iter().map(|&at| self.rows[at].clone()).collect() }
    }

    fn times(&self, weights: ArrayView2<'_, f32>) -> Array2<f32> {
        let classes = weights.ncols();
        let weights = weights.to_slice().expect("rows are contiguous");
        let mut product = Array2::zeros((self.rows.len(), classes));
        for (at, cells) in self.rows.iter().enumerate() {
            let sum = row_mut(&mut product, at);
            for &(column, value) in cells {
                add_scaled(sum, value, &weights[column as usize * classes..][..classes]);
            }
        }
        product
    }

    fn add_transposed_times(&self, errors: &Array2<f32>, sum: ArrayViewMut2<'_, f32>) {
        let classes = sum.ncols();
        let sum = sum.into_slice().expect("rows are contiguous");
        for (at, cells) in self.rows.iter().enumerate() {
            for &(column, value) in cells {
                add_scaled(
                    &mut sum[column as usize * classes..][..classes],
                    value,
                    row(errors, at),
                );
            }
        }
    }
}
