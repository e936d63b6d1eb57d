//! A linear head over any vectors, by the regression that dictionaries use.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::regression::{STRENGTHS, Search, cross_validate, rows_of};
use super::{FitError, Progress};
use crate::head::Head;

/// Vectors are centred and given this mean length. Their main directions then vary about as much as
/// the intercept's column, without which the descent stops far from its minimum.
const LENGTH: f32 = 4.0;

pub struct HeadSearch {
    search: Search,
    scaling: Scaling,
    classes: usize,
}

struct Scaling {
    centre: Array1<f32>,
    factors: Array1<f32>,
}

impl HeadSearch {
    /// Finds the penalty. `vectors` and `targets` hold a row for each text, in a random order.
    /// A vector is made of `groups` of these widths, which get an equal say.
    pub fn new(
        vectors: &[f32],
        groups: &[usize],
        targets: &[f32],
        head: Head,
        progress: &dyn Progress,
    ) -> Result<Self, FitError> {
        let vectors = rows_of(vectors, groups.iter().sum());
        let (classes, scaling) = (targets.len() / vectors.nrows(), Scaling::of(vectors, groups));
        progress.start("Fitting a head", STRENGTHS);
        let targets = rows_of(targets, classes).to_owned();
        let search = cross_validate(&scaling.features(vectors), &targets, head, progress)?;
        Ok(Self { search, scaling, classes })
    }

    /// For the vectors as they are: a row of intercepts, then a row for each of their numbers.
    pub fn weights(
        &self,
        vectors: &[f32],
        targets: &[f32],
        progress: &dyn Progress,
    ) -> Result<Vec<f32>, FitError> {
        let Scaling { centre, factors } = &self.scaling;
        let features = self.scaling.features(rows_of(vectors, centre.len()));
        let targets = rows_of(targets, self.classes).to_owned();
        let fitted = self.search.finish(&features, &targets, progress)?;
        let slopes = &fitted.slice(s![1.., ..]) * &factors.view().insert_axis(Axis(1));
        Ok((&fitted.row(0) - centre.dot(&slopes)).into_iter().chain(slopes).collect())
    }
}

impl Scaling {
    fn of(vectors: ArrayView2<'_, f32>, groups: &[usize]) -> Self {
        let centre = vectors.mean_axis(Axis(0)).expect("there are texts");
        let mut variances = vectors.var_axis(Axis(0), 0.0).into_iter();
        let factors = groups.iter().flat_map(|&width| {
            let variance = variances.by_ref().take(width).sum::<f32>() * groups.len() as f32;
            std::iter::repeat_n(LENGTH / variance.sqrt().max(1e-2), width)
        });
        Self { centre, factors: factors.collect() }
    }

    fn features(&self, vectors: ArrayView2<'_, f32>) -> Array2<f32> {
        let mut features = Array2::ones((vectors.nrows(), 1 + vectors.ncols()));
        features.slice_mut(s![.., 1..]).assign(&((&vectors - &self.centre) * &self.factors));
        features
    }
}
