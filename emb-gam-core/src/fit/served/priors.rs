//! What the transformer says about each entry, as a few terms that the fit only has to weigh.
//!
//! A term holds one or two *views*, each with a number per class: the embedding through the
//! paper's regression and, where there are any, the classifier's own logits.

use ndarray::{Array1, Array2, Axis, s};

use super::entries::Entries;
use crate::fit::FitError;
use crate::fit::encoder::Embeddings;
use crate::fit::minimize::{add_scaled, dot};
use crate::fit::regression::{row, row_mut};
use crate::head::Head;

/// A word's context term is a mean over its bigrams and this many zeros.
const CONTEXT_SHRINKAGE: f32 = 4.0;
const SOLVER_SWEEPS: usize = 500;

pub(super) struct Priors {
    classes: usize,
    pub(super) views: usize,
    /// For a word, its views. For a longer n-gram, its *surprise*: what its parts do not predict.
    own: Array2<f32>,
    /// For a word, the mean surprise of the bigrams that hold it: how it acts in company.
    context: Array2<f32>,
    /// A word's views are its vector times `matrix`, plus `offset`.
    matrix: Array2<f32>,
    offset: Array1<f32>,
}

impl Priors {
    /// `regression` is the paper's, and `counts` says by entry which n-grams this fit has seen.
    pub(super) fn new(
        entries: &Entries,
        embeddings: &Embeddings<'_>,
        regression: &Array2<f32>,
        with_logits: bool,
        head: Head,
        counts: &[u32],
    ) -> Result<Self, FitError> {
        let (classes, width) = (regression.ncols(), embeddings.width);
        let views = 1 + usize::from(with_logits);
        let mut matrix = Array2::zeros((width + (views - 1) * classes, views * classes));
        matrix.slice_mut(s![..width, ..classes]).assign(&regression.slice(s![1.., ..]));
        for ((from, to), cell) in matrix.slice_mut(s![width.., classes..]).indexed_iter_mut() {
            *cell = f32::from(from == to) - f32::from(head.is_single()) / classes as f32;
        }
        let mut own = embeddings.project(&entries.ids, &matrix)?;

        // The average word says nothing, and words vary equally in each view.
        let mut offset = -own.slice(s![..entries.words, ..]).mean_axis(Axis(0)).expect("has words");
        own += &offset;
        for view in 0..views {
            let columns = view * classes..(view + 1) * classes;
            let squares = own.slice(s![..entries.words, columns.clone()]).mapv(|x| x * x).sum();
            let scale = (squares / entries.words as f32).sqrt().max(1e-12).recip();
            own.slice_mut(s![.., columns.clone()]).mapv_inplace(|x| x * scale);
            matrix.slice_mut(s![.., columns.clone()]).mapv_inplace(|x| x * scale);
            offset.slice_mut(s![columns]).mapv_inplace(|x| x * scale);
        }
        let context = Array2::zeros((entries.words, views * classes));
        let mut priors = Self { classes, views, own, context, matrix, offset };
        // Longest first, while the parts still hold their plain views.
        for order in (2..=entries.longest()).rev() {
            let seen = |&entry: &usize| entries.order(entry) == order && counts[entry] > 0;
            let ngrams: Vec<usize> = (entries.words..entries.ids.len()).filter(seen).collect();
            (0..views).for_each(|view| priors.keep_surprise(entries, &ngrams, view));
            if order == 2 {
                priors.gather_context(entries, &ngrams);
            }
        }
        Ok(priors)
    }

    /// Each view of each of the entry's terms, with the position of its multiplier.
    /// The first multipliers are the context's; then come those of each order.
    #[inline]
    pub(super) fn terms(
        &self,
        entry: usize,
        order: usize,
    ) -> impl Iterator<Item = (usize, &[f32])> {
        let context = if order == 1 { row(&self.context, entry) } else { &[] };
        let own = (order * self.views..).zip(row(&self.own, entry).chunks_exact(self.classes));
        own.chain(context.chunks_exact(self.classes).enumerate())
    }

    /// Turns a new word's vector into weights, in the layout of the dictionary's `projection`.
    pub(super) fn projection(&self, multipliers: &[f32]) -> Vec<f32> {
        let weigh = |views: &[f32]| {
            let mut weights = vec![0.0; self.classes];
            for (view, &multiplier) in views.chunks(self.classes).zip(&multipliers[self.views..]) {
                add_scaled(&mut weights, multiplier, view);
            }
            weights
        };
        let rows = (0..self.matrix.nrows()).flat_map(|at| weigh(row(&self.matrix, at)));
        rows.chain(weigh(&self.offset.to_vec())).collect()
    }

    /// Regresses the n-grams, all of one order, on their parts, and keeps the residuals.
    fn keep_surprise(&mut self, entries: &Entries, ngrams: &[usize], view: usize) {
        let Some(&first) = ngrams.first() else { return };
        let parts = entries.parts(first).len();
        let columns = view * self.classes..(view + 1) * self.classes;
        // Slots 0..parts are the parts, and the last slot is the n-gram itself.
        let slots = |ngram: usize| entries.parts(ngram).iter().map(|&p| p as usize).chain([ngram]);
        let mut means = Array2::zeros((parts + 1, self.classes));
        let mut products = Array2::<f64>::zeros((parts + 1, parts + 1));
        let share = 1.0 / ngrams.len() as f32;
        for &ngram in ngrams {
            for (a, one) in slots(ngram).enumerate() {
                let one = &row(&self.own, one)[columns.clone()];
                add_scaled(row_mut(&mut means, a), share, one);
                for (b, other) in slots(ngram).enumerate() {
                    let other = &row(&self.own, other)[columns.clone()];
                    products[(a, b)] += f64::from(share * dot(one, other));
                }
            }
        }
        let slopes = least_squares(&(products - means.dot(&means.t()).mapv(f64::from)));
        for &ngram in ngrams {
            let mut surprise = vec![0.0; self.classes];
            let factors = slopes.iter().map(|&slope| -slope as f32).chain([1.0]);
            for ((slot, entry), factor) in slots(ngram).enumerate().zip(factors) {
                add_scaled(&mut surprise, factor, &row(&self.own, entry)[columns.clone()]);
                add_scaled(&mut surprise, -factor, row(&means, slot));
            }
            row_mut(&mut self.own, ngram)[columns.clone()].copy_from_slice(&surprise);
        }
    }

    fn gather_context(&mut self, entries: &Entries, bigrams: &[usize]) {
        let mut counts = Array2::from_elem((entries.words, 1), CONTEXT_SHRINKAGE);
        for &bigram in bigrams {
            for &word in entries.parts(bigram) {
                add_scaled(row_mut(&mut self.context, word as usize), 1.0, row(&self.own, bigram));
                counts[(word as usize, 0)] += 1.0;
            }
        }
        self.context /= &counts;
    }
}

/// The slopes of the last variable on the others, from their covariances, by Gauss-Seidel.
fn least_squares(covariances: &Array2<f64>) -> Vec<f64> {
    let last = covariances.nrows() - 1;
    let mut slopes = vec![0.0; last];
    for at in (0..last).cycle().take(last * SOLVER_SWEEPS) {
        slopes[at] = 0.0;
        let explained: f64 = slopes.iter().zip(covariances.row(at)).map(|(a, b)| a * b).sum();
        slopes[at] = (covariances[(at, last)] - explained) / (covariances[(at, at)] + 1e-3);
    }
    slopes
}
