//! A linear head over any vectors, by the regression that dictionaries use.

use ndarray::{Array2, s};

use super::Progress;
use super::regression::{STRENGTHS, Search, cross_validate};

pub struct HeadSearch {
    search: Search,
    width: usize,
    classes: usize,
}

impl HeadSearch {
    /// Finds the penalty. `vectors` and `targets` hold a row for each text, in a random order.
    pub fn new(vectors: &[f32], width: usize, targets: &[f32], progress: &dyn Progress) -> Self {
        let classes = targets.len() / (vectors.len() / width);
        let (features, targets) = matrices(vectors, width, targets, classes);
        progress.start("Fitting a head", STRENGTHS);
        Self { search: cross_validate(&features, &targets, progress), width, classes }
    }

    /// A row of intercepts, then a row for each of a vector's numbers.
    pub fn weights(&self, vectors: &[f32], targets: &[f32]) -> Vec<f32> {
        let (features, targets) = matrices(vectors, self.width, targets, self.classes);
        self.search.finish(&features, &targets).into_iter().collect()
    }
}

fn matrices(
    vectors: &[f32],
    width: usize,
    targets: &[f32],
    classes: usize,
) -> (Array2<f32>, Array2<f32>) {
    let rows = |values: &[f32], columns| {
        Array2::from_shape_vec((values.len() / columns, columns), values.to_vec())
            .expect("the rows are whole")
    };
    let mut features = Array2::ones((vectors.len() / width, 1 + width));
    features.slice_mut(s![.., 1..]).assign(&rows(vectors, width));
    (features, rows(targets, classes))
}
