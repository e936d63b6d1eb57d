//! A regression over a text's words, its pairs of words and any vector of it. It is cheap to fit
//! again, since texts are read once and each fit starts from the last.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hashbrown::HashMap;
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use super::regression::{Features, Sparse, descend, rows_of};
use super::{FitError, Progress};
use crate::head::Head;
use crate::words::Splitter;

/// Of a text's words, and of its vector.
const LENGTH: f32 = 4.0;
/// At that length, this is scikit-learn's C = 16. A search would cost more than all the fits.
const STRENGTH: f32 = 1.0;
const EVALUATIONS: usize = 50;
const FEWEST_HOLDERS: u32 = 3;
/// For n-grams, over all classes.
const MOST_WEIGHTS: usize = 600_000;

pub struct Probe {
    head: Head,
    classes: usize,
    /// By an n-gram's hash: its column, and its inverse document frequency.
    ngrams: HashMap<u64, (u32, f32)>,
    centre: Array1<f32>,
    weights: Vec<f32>,
}

/// Texts as a [`Probe`] reads them.
pub struct Readings {
    /// The intercept's column, then the vector.
    dense: Array2<f32>,
    sparse: Sparse,
}

impl Probe {
    /// `vectors` has a row of length one for each of the `texts`, or is empty. There must be texts.
    pub fn new(texts: &[&str], vectors: &[f32], classes: usize, head: Head) -> Self {
        let (mut holders, mut splitter) = (HashMap::<u64, u32>::new(), Splitter::default());
        for ngram in texts.iter().flat_map(|text| ngrams_of(text, &mut splitter)) {
            *holders.entry(ngram).or_default() += 1;
        }
        let mut common = Vec::from_iter(holders.into_iter().filter(|it| it.1 >= FEWEST_HOLDERS));
        common.sort_unstable_by_key(|&(ngram, holders)| (std::cmp::Reverse(holders), ngram));
        common.truncate(MOST_WEIGHTS / classes);
        let rarity = |holders: u32| 1.0 + (texts.len() as f32 / holders as f32).ln();
        let columns = common.iter().zip(0..).map(|(it, column)| (it.0, (column, rarity(it.1))));
        let vectors = ArrayView2::from_shape((texts.len(), vectors.len() / texts.len()), vectors);
        let centre = vectors.expect("the rows are whole").mean_axis(Axis(0));
        let centre = centre.expect("there are texts");
        let weights = vec![0.0; (1 + centre.len() + common.len()) * classes];
        Self { head, classes, ngrams: columns.collect(), centre, weights }
    }

    pub fn read(&self, texts: &[&str], vectors: &[f32]) -> Readings {
        let vectors = ArrayView2::from_shape((texts.len(), self.centre.len()), vectors);
        let mut dense = Array2::ones((texts.len(), 1 + self.centre.len()));
        let centred = &vectors.expect("each text has a vector") - &self.centre;
        dense.slice_mut(s![.., 1..]).assign(&(centred * LENGTH));
        let rows = texts.par_iter().map_init(Splitter::default, |splitter, text| {
            let known = ngrams_of(text, splitter).into_iter();
            let mut cells = Vec::from_iter(known.filter_map(|it| self.ngrams.get(&it).copied()));
            let length = cells.iter().map(|cell| cell.1 * cell.1).sum::<f32>().sqrt();
            cells.iter_mut().for_each(|cell| cell.1 *= LENGTH / length);
            cells
        });
        Readings { dense, sparse: Sparse { columns: self.ngrams.len(), rows: rows.collect() } }
    }

    /// `targets` has a row of probabilities for each of these `rows` of the readings.
    pub fn fit(
        &mut self,
        (readings, rows): (&Readings, &[usize]),
        targets: &[f32],
        progress: &dyn Progress,
    ) -> Result<(), FitError> {
        let (features, targets) =
            (readings.subset(rows), rows_of(targets, self.classes).to_owned());
        let start = self.weights.clone();
        self.weights =
            descend(&features, &targets, self.head, STRENGTH, start, EVALUATIONS, progress)?;
        Ok(())
    }

    /// For each text, unless nothing in it is known.
    pub fn probabilities(&self, readings: &Readings) -> Vec<Option<Vec<f32>>> {
        let logits = readings.times(rows_of(&self.weights, self.classes));
        let rows = logits.rows().into_iter().zip(&readings.sparse.rows).map(|(logits, cells)| {
            let mut probabilities = logits.to_vec();
            self.head.activate(&mut probabilities);
            (!cells.is_empty()).then_some(probabilities)
        });
        rows.collect()
    }
}

/// The hash of each word and each pair, once.
fn ngrams_of(text: &str, splitter: &mut Splitter) -> Vec<u64> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    splitter.split(text);
    let mut all = Vec::from_iter((0..splitter.len()).map(|at| hasher.hash_one(splitter.text(at))));
    let pairs = Vec::from_iter(all.windows(2).map(|pair| hasher.hash_one(pair)));
    all.extend(pairs);
    all.sort_unstable();
    all.dedup();
    all
}

impl Features for Readings {
    fn columns(&self) -> usize {
        self.dense.ncols() + self.sparse.columns
    }

    fn subset(&self, rows: &[usize]) -> Self {
        Self { dense: self.dense.subset(rows), sparse: self.sparse.subset(rows) }
    }

    fn times(&self, weights: ArrayView2<'_, f32>) -> Array2<f32> {
        let (dense, sparse) = weights.split_at(Axis(0), self.dense.ncols());
        self.dense.times(dense) + self.sparse.times(sparse)
    }

    fn add_transposed_times(&self, errors: &Array2<f32>, sum: ArrayViewMut2<'_, f32>) {
        let (dense, sparse) = sum.split_at(Axis(0), self.dense.ncols());
        self.dense.add_transposed_times(errors, dense);
        self.sparse.add_transposed_times(errors, sparse);
    }
}
