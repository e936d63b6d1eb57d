//! Lets the head bend: it also reads a vector's distances from random planes through the centre.
//!
//! On one side of a plane its distance is linear in the vector. So for any one text the whole head
//! is linear too, and still splits exactly over the tokens.

use crate::file::as_stored;
use crate::matrix::{Matrix, add_scaled, dot};

const MOST_PLANES: usize = 1024;

/// A column for each plane: its offset, then its direction.
#[derive(Clone)]
pub(super) struct Folds(pub(super) Matrix);

impl Folds {
    pub(super) fn through_centre_of(vectors: &Matrix) -> Self {
        let planes = (3 * vectors.columns).min(MOST_PLANES);
        let size = as_stored((planes as f32).sqrt().recip());
        let mut random = fastrand::Rng::with_seed(0);
        let mut matrix = Matrix::zeros(1 + vectors.columns, planes);
        matrix.values[planes..].fill_with(|| if random.bool() { size } else { -size });
        let (mut opposite, share) = (vec![0.0; vectors.columns], -1.0 / vectors.rows() as f32);
        (0..vectors.rows()).for_each(|at| add_scaled(&mut opposite, share, vectors.row(at)));
        let offsets = matrix.affine(&opposite);
        matrix.values.splice(..planes, offsets.into_iter().map(as_stored));
        Self(matrix)
    }

    pub(super) fn distances(&self, vector: &[f32]) -> Vec<f32> {
        self.0.affine(vector).into_iter().map(f32::abs).collect()
    }

    /// Turns an intercept, and weights for a vector and for its distances, into an intercept and
    /// weights for the vector alone that give the same sum around `vector`.
    pub(super) fn unfold(&self, weights: &[f32], vector: &[f32]) -> Vec<f32> {
        let (own, of_distances) = weights.split_at(self.0.rows());
        let mut signed = self.0.affine(vector);
        signed
            .iter_mut()
            .zip(of_distances)
            .for_each(|(side, weight)| *side = side.signum() * weight);
        own.iter().enumerate().map(|(at, own)| own + dot(self.0.row(at), &signed)).collect()
    }
}
