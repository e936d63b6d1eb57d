//! The encoded texts that a regression is fitted on.

use std::sync::Arc;

use emb_gam_core::calls::{TokenEncoder, runs};
use emb_gam_core::fit::{FitError, Progress};
use rayon::prelude::*;

use super::encoded::{BYTES_PER_PASS, Encoded, features};
use super::folds::Folds;
use crate::matrix::{Matrix, add_scaled};

const TEXTS_PER_STEP: usize = 256;
/// The first texts say where the centre is, and how far the others stray from it.
const TEXTS_FOR_SCALE: usize = 1024;
/// Rows are given this mean length, which the rates of descent count on.
const LENGTH: f32 = 4.0;

pub(super) struct Vectors {
    pub(super) encoder: Arc<dyn TokenEncoder>,
    pub(super) folds: Folds,
    centre: Vec<f32>,
    factors: Vec<f32>,
    /// For each text a 1, then its features, centred and scaled.
    pub(super) rows: Matrix,
}

type SumAndExtremes = (Vec<f32>, Vec<f32>);

impl Vectors {
    /// The texts are in a random order.
    pub(super) fn new(
        encoder: Arc<dyn TokenEncoder>,
        texts: &[&str],
        progress: &dyn Progress,
    ) -> Result<Self, FitError> {
        let (first, rest) = texts.split_at(texts.len().min(TEXTS_FOR_SCALE));
        let (encoded, width) = (encode(first, &*encoder, progress)?, encoder.width());
        let sums = encoded.iter().flat_map(|(sum, _)| sum).copied().collect();
        let folds = Folds::through_centre_of(&Matrix { values: sums, columns: width });
        let rows = featured(&folds, &encoded);
        let (mut centre, share) = (vec![0.0; rows[0].len()], (rows.len() as f32).recip());
        rows.iter().for_each(|row| add_scaled(&mut centre, share, row));
        let variance =
            |at: usize| share * rows.iter().map(|row| (row[at] - centre[at]).powi(2)).sum::<f32>();
        // Each half of a vector, which may be a layer of its own, the folds and the extremes get an equal say.
        let groups = [width / 2, width - width / 2, folds.0.columns, 2 * width];
        let mut factors = Vec::new();
        for size in groups {
            let total: f32 = (factors.len()..factors.len() + size).map(variance).sum();
            let factor = LENGTH / (total * groups.len() as f32).sqrt().max(1e-2);
            factors.extend(std::iter::repeat_n(factor, size));
        }
        let mut vectors =
            Self { rows: Matrix::zeros(0, 1 + centre.len()), encoder, folds, centre, factors };
        vectors.add(rows);
        vectors.extend(rest, progress)?;
        Ok(vectors)
    }

    pub(super) fn extend(
        &mut self,
        texts: &[&str],
        progress: &dyn Progress,
    ) -> Result<(), FitError> {
        self.rows.values.reserve_exact(texts.len() * self.rows.columns);
        for texts in texts.chunks(TEXTS_PER_STEP) {
            self.add(featured(&self.folds, &encode(texts, &*self.encoder, progress)?));
        }
        Ok(())
    }

    fn add(&mut self, rows: Vec<Vec<f32>>) {
        for row in rows {
            let scaled = row.iter().zip(&self.centre).zip(&self.factors);
            self.rows.values.push(1.0);
            self.rows.values.extend(scaled.map(|((it, centre), factor)| (it - centre) * factor));
        }
    }

    /// Turns weights for the rows into weights for the features as they are.
    pub(super) fn unscale(&self, weights: &Matrix) -> Matrix {
        let mut weights = weights.clone();
        let (intercept, slopes) = weights.values.split_at_mut(weights.columns);
        let rows = slopes.chunks_mut(weights.columns).zip(&self.centre).zip(&self.factors);
        for ((row, centre), factor) in rows {
            row.iter_mut().for_each(|weight| *weight *= factor);
            add_scaled(intercept, -centre, row);
        }
        weights
    }
}

fn featured(folds: &Folds, encoded: &[SumAndExtremes]) -> Vec<Vec<f32>> {
    encoded.par_iter().map(|(sum, extremes)| features(folds, sum, extremes)).collect()
}

fn encode(
    texts: &[&str],
    encoder: &dyn TokenEncoder,
    progress: &dyn Progress,
) -> Result<Vec<SumAndExtremes>, FitError> {
    // The tokens' vectors are large, so they end with their pass.
    let passes = Vec::from_iter(runs(texts, BYTES_PER_PASS)).into_par_iter().map(|texts| {
        progress.check()?;
        let encoded = Encoded::of_each(texts, encoder).map_err(FitError::Model)?;
        progress.advance(texts.len());
        Ok(Vec::from_iter(encoded.into_iter().map(|it| (it.sum, it.extremes.values))))
    });
    Ok(passes.collect::<Result<Vec<_>, FitError>>()?.into_iter().flatten().collect())
}
