//! Fits one regression by stochastic gradient descent. Stopping early takes the place of a penalty,
//! so the rate says how closely it fits.

use emb_gam_core::fit::{FitError, Progress};
use emb_gam_core::head::Head;
use emb_gam_kernels::floats::COLUMN_STEP;
use emb_gam_kernels::vectorized;

use super::terms::Cell;
use crate::matrix::{Matrix, add_scaled};

const EPOCHS: usize = 8;
const BATCH: usize = 32;
/// The rate of the terms' intercept, beside theirs.
const INTERCEPT_PACE: f32 = 0.02;
/// A term's odds for a class are reckoned as if this many more texts had shown nothing.
const DOUBTING_TEXTS: f32 = 2.0;
/// Brings a share that is fitted by least squares to about the size of a logit.
const LOGITS_PER_SHARE: f32 = 4.0;

#[derive(Clone, Copy)]
pub(super) enum Loss {
    Logistic,
    /// It also learns from the texts that it already gets right, which suits long ones.
    Squared,
}

/// The weights that it gives are a row of intercepts and a row for each column, to add to `prior`.
pub(super) struct Descent<'a> {
    pub(super) head: Head,
    /// A row of the features, and its probabilities.
    pub(super) lessons: &'a [(usize, &'a [f32])],
    /// Each class's share of the texts, and its logit.
    pub(super) shares: &'a [f32],
    pub(super) prior: &'a [f32],
    pub(super) progress: &'a dyn Progress,
}

/// A row of intercepts, plus the rows of the cells' columns.
#[inline(always)]
pub(super) fn add_cells(logits: &mut [f32], weights: &Matrix, cells: &[Cell]) {
    add_scaled(logits, 1.0, weights.row(0));
    if let [first, second] = logits {
        // A loop over two classes would cost more than its sums.
        let rows = weights.values.as_chunks::<2>().0;
        for &(column, value) in cells {
            let row = rows[1 + column as usize];
            (*first, *second) = (*first + value * row[0], *second + value * row[1]);
        }
        return;
    }
    cells.iter().for_each(|&(column, it)| add_scaled(logits, it, weights.row(1 + column as usize)));
}

impl Descent<'_> {
    pub(super) fn on_terms(
        &self,
        (rows, columns): (&[Vec<Cell>], usize),
        (loss, rate): (Loss, f32),
    ) -> Result<Matrix, FitError> {
        let (paces, classes) = (self.paces(rows, columns), self.prior.len());
        let (mut weights, mut errors) = (Matrix::zeros(1 + columns, classes), vec![0.0; classes]);
        self.run(1, |lessons, left| {
            let (row, target) = lessons[0];
            vectorized(
                #[inline(always)]
                || {
                    let is_squared = matches!(loss, Loss::Squared);
                    errors.copy_from_slice(if is_squared { self.shares } else { self.prior });
                    add_cells(&mut errors, &weights, &rows[row]);
                    if is_squared {
                        add_scaled(&mut errors, -1.0, target);
                    } else {
                        self.head.cross_entropy(&mut errors, target);
                    }
                    let step = -rate * left;
                    add_scaled(weights.row_mut(0), INTERCEPT_PACE * step, &errors);
                    // Every text moves the logits alike, whatever terms it has.
                    let reach = rows[row].iter().map(|&(at, it)| paces[at as usize] * it * it);
                    let step = step / reach.sum::<f32>().max(f32::EPSILON);
                    for &(column, value) in &rows[row] {
                        let step = step * paces[column as usize] * value;
                        add_scaled(weights.row_mut(1 + column as usize), step, &errors);
                    }
                },
            );
        })?;
        if matches!(loss, Loss::Squared) {
            weights.values.iter_mut().for_each(|weight| *weight *= LOGITS_PER_SHARE);
        }
        Ok(weights)
    }

    /// A term learns faster the more it leans to or from a class (after Wang and Manning, 2012).
    fn paces(&self, rows: &[Vec<Cell>], columns: usize) -> Vec<f32> {
        let mut held = Matrix::zeros(columns, self.shares.len());
        let mut holders = vec![0.0_f32; columns];
        for &(row, target) in self.lessons {
            for &(column, _) in &rows[row] {
                add_scaled(held.row_mut(column as usize), 1.0, target);
                holders[column as usize] += 1.0;
            }
        }
        let pace = |(column, holders): (usize, f32)| {
            let ratios = held.row(column).iter().zip(self.shares).map(|(held, share)| {
                let others = (holders - held).max(0.0) / (1.0 - share);
                (held / share + DOUBTING_TEXTS) / (others + DOUBTING_TEXTS)
            });
            ratios.fold(1.0_f32, |most, ratio| most.max(ratio).max(ratio.recip())).ln()
        };
        holders.into_iter().enumerate().map(pace).collect()
    }

    /// Each of the `rows` starts with a 1.
    pub(super) fn on_vectors(&self, rows: &Matrix, rate: f32) -> Result<Matrix, FitError> {
        let classes = self.prior.len();
        let mut weights = Matrix::zeros(rows.columns, classes.next_multiple_of(COLUMN_STEP));
        let (mut batch, mut errors) = (Matrix::zeros(0, rows.columns), Matrix::default());
        self.run(BATCH, |lessons, left| {
            batch.values.clear();
            lessons.iter().for_each(|&(row, _)| batch.values.extend_from_slice(rows.row(row)));
            errors.reset(lessons.len(), weights.columns);
            errors.add_product(batch.strided(), &weights);
            for (at, (_, target)) in lessons.iter().enumerate() {
                let errors = &mut errors.row_mut(at)[..classes];
                add_scaled(errors, 1.0, self.prior);
                self.head.cross_entropy(errors, target);
                errors.iter_mut().for_each(|error| *error *= -rate * left);
            }
            weights.add_product(batch.strided().transposed(), &errors);
        })?;
        let values = weights.values.chunks(weights.columns).flat_map(|row| &row[..classes]);
        Ok(Matrix { values: values.copied().collect(), columns: classes })
    }

    /// Gives `step` a batch, and the share of the descent that is left.
    fn run(
        &self,
        batch: usize,
        mut step: impl FnMut(&[(usize, &[f32])], f32),
    ) -> Result<(), FitError> {
        let (mut lessons, mut random) = (self.lessons.to_vec(), fastrand::Rng::with_seed(0));
        let steps = lessons.len().div_ceil(batch);
        for epoch in 0..EPOCHS {
            self.progress.check()?;
            random.shuffle(&mut lessons);
            for (at, batch) in lessons.chunks(batch).enumerate() {
                step(batch, 1.0 - (epoch * steps + at) as f32 / (EPOCHS * steps) as f32);
            }
        }
        Ok(())
    }
}
