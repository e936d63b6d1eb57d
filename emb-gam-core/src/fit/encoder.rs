//! The embeddings of a corpus's n-grams, streamed from the cache: summed by text, or projected.

use std::path::Path;

use ndarray::{Array1, Array2, Axis, s};

use super::cache::Cache;
use super::corpus::Corpus;
use super::minimize::add_scaled;
use super::regression::{row, row_mut};
use super::{FitError, Progress};
use crate::model::Embedder;
use crate::words;

const ROWS_PER_PRODUCT: usize = 1024;

/// What embeds the n-grams, and where its work is kept.
pub struct Encoder<'a> {
    pub embedder: &'a dyn Embedder,
    /// Its name, for the record.
    pub pooling: &'a str,
    /// Whether each vector ends with the classifier's own logits, one per label.
    pub ends_with_logits: bool,
    pub cache_folder: &'a Path,
}

impl Encoder<'_> {
    /// The embedder's own words, spelled as a dictionary would, so that few of a text's are unknown.
    pub fn vocabulary(&self) -> Vec<String> {
        let spellings = self.embedder.vocabulary().into_iter().map(|token| words::spell(&token));
        let mut words: Vec<_> =
            spellings.filter(|word| !word.is_empty() && !word.contains(' ')).collect();
        words.sort_unstable();
        words.dedup();
        words
    }

    /// One vector after another, through the cache.
    pub fn embed(&self, words: &[String], progress: &dyn Progress) -> Result<Vec<f32>, FitError> {
        let cache = Cache::of_embeddings(self.embedder, self.cache_folder)?;
        cache.vectors("Embedding words", words, progress)
    }
}

pub(super) struct Embeddings<'a> {
    cache: Cache<'a>,
    corpus: &'a Corpus,
    /// How many of a vector's numbers are the embedding proper.
    pub(super) width: usize,
}

impl<'a> Embeddings<'a> {
    pub(super) fn of(
        ids: &[u32],
        corpus: &'a Corpus,
        encoder: &Encoder<'a>,
        classes: usize,
        progress: &dyn Progress,
    ) -> Result<Self, FitError> {
        let mut cache = Cache::of_embeddings(encoder.embedder, encoder.cache_folder)?;
        cache.fill("Embedding n-grams", ids.iter().map(|&id| corpus.spell(id)), progress)?;
        let width = cache.width() - if encoder.ends_with_logits { classes } else { 0 };
        Ok(Self { cache, corpus, width })
    }

    /// A row for each of the first `texts` texts, with a 1 and then zeros.
    pub(super) fn empty_sums(&self, texts: usize) -> Array2<f32> {
        Array2::from_shape_fn((texts, 1 + self.width), |(_, column)| f32::from(column == 0))
    }

    /// Adds to each row the embeddings of that text's n-grams, of those that `wanted` accepts.
    pub(super) fn add_to(
        &self,
        sums: &mut Array2<f32>,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<(), FitError> {
        let texts = self.corpus.texts[..sums.nrows()].iter().zip(0_u32..);
        let uses = texts.flat_map(|(text, at)| text.ngrams.iter().map(move |n| (n.id, at)));
        let mut uses: Vec<_> = uses.filter(|&(id, _)| wanted(id)).collect();
        uses.sort_unstable();
        let mut vector = vec![0.0; self.cache.width()];
        for uses in uses.chunk_by(|a, b| a.0 == b.0) {
            self.cache.read(&self.corpus.spell(uses[0].0), &mut vector)?;
            for &(_, text) in uses {
                add_scaled(&mut row_mut(sums, text as usize)[1..], 1.0, &vector[..self.width]);
            }
        }
        Ok(())
    }

    /// Multiplies each n-gram's vector by `matrix`, which may leave out rows for the logits.
    pub(super) fn project(
        &self,
        ids: &[u32],
        matrix: &Array2<f32>,
    ) -> Result<Array2<f32>, FitError> {
        let mut products = Array2::zeros((ids.len(), matrix.ncols()));
        let chunks = products.axis_chunks_iter_mut(Axis(0), ROWS_PER_PRODUCT);
        for (ids, mut products) in ids.chunks(ROWS_PER_PRODUCT).zip(chunks) {
            let mut vectors = Array2::zeros((ids.len(), self.cache.width()));
            for (at, &id) in ids.iter().enumerate() {
                self.cache.read(&self.corpus.spell(id), row_mut(&mut vectors, at))?;
            }
            products.assign(&vectors.slice(s![.., ..matrix.nrows()]).dot(matrix));
        }
        Ok(products)
    }
}

/// Centres every column but the first, which makes a regression converge much sooner.
/// Returns what it took away.
pub(super) fn centre(sums: &mut Array2<f32>) -> Array1<f32> {
    let mut means = Array1::zeros(sums.ncols());
    for at in 0..sums.nrows() {
        let means = means.as_slice_mut().expect("it was just made");
        add_scaled(&mut means[1..], 1.0 / sums.nrows() as f32, &row(sums, at)[1..]);
    }
    *sums -= &means;
    means
}
