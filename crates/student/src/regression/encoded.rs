//! What a regression reads of an encoder's vectors: their sum, its folds, and their extremes.

use std::ops::Range;

use emb_gam_core::calls::{TokenEncoder, TokenVectors};
use emb_gam_core::model::ModelError;

use super::extremes::Extremes;
use super::folds::Folds;
use crate::matrix::{Matrix, add_scaled, length};

/// A short text alone spends most of its time waiting for the weights, so texts share a pass.
pub(super) const BYTES_PER_PASS: usize = 1024;

/// A text's tokens.
pub(super) struct Encoded {
    /// Scaled so that their sum has a length of one.
    pub(super) vectors: Matrix,
    pub(super) spans: Vec<Range<usize>>,
    pub(super) sum: Vec<f32>,
    pub(super) extremes: Extremes,
}

impl Encoded {
    pub(super) fn of_each(
        texts: &[&str],
        encoder: &dyn TokenEncoder,
    ) -> Result<Vec<Self>, ModelError> {
        let encoded = encoder.encode(texts)?.into_iter();
        Ok(encoded.map(|tokens| Self::new(tokens, encoder.width())).collect())
    }

    fn new((values, spans): TokenVectors, columns: usize) -> Self {
        let (mut vectors, mut sum) = (Matrix { values, columns }, vec![0.0; columns]);
        (0..vectors.rows()).for_each(|token| add_scaled(&mut sum, 1.0, vectors.row(token)));
        let length = length(&sum);
        vectors.values.iter_mut().chain(&mut sum).for_each(|value| *value /= length);
        Self { extremes: Extremes::of(&vectors, &sum), vectors, spans, sum }
    }
}

/// What there is a weight for.
pub(super) fn features(folds: &Folds, sum: &[f32], extremes: &[f32]) -> Vec<f32> {
    [sum, &folds.distances(sum), extremes].concat()
}
