//! Fits the head by logistic regression.

use std::sync::Arc;
use std::time::Instant;

use emb_gam_core::calls::{TokenEncoder, runs};
use emb_gam_core::fit::{FitError, HeadSearch, Progress};
use emb_gam_core::head::Head;
use emb_gam_core::model::top_class;
use rayon::prelude::*;

use super::file::{EncoderHead, Header};
use super::folds::Folds;
use super::neighbours::Neighbours;
use super::{BYTES_PER_PASS, Encoded, EncoderStudent, features};
use crate::file::as_stored;
use crate::matrix::Matrix;

const TEXTS_PER_STEP: usize = 256;
/// The best penalty barely changes with more.
const MOST_SEARCHED: usize = 4_000;

pub struct HeadTrainer {
    encoder: Arc<dyn TokenEncoder>,
    header: Header,
    folds: Folds,
    /// A row for each text.
    features: Matrix,
    targets: Vec<f32>,
    search: HeadSearch,
}

impl HeadTrainer {
    /// Encodes every text, and chooses the penalty on the `first` of them.
    pub fn new(
        encoder: Arc<dyn TokenEncoder>,
        (labels, head): (&[String], Head),
        texts: &[&str],
        mut logits: Vec<f32>,
        first: usize,
        progress: &dyn Progress,
    ) -> Result<Self, FitError> {
        progress.start("Encoding texts", texts.len());
        let (started, mut vectors, mut extremes) = (Instant::now(), Vec::new(), Vec::new());
        for texts in texts.chunks(TEXTS_PER_STEP) {
            progress.check()?;
            let passes = Vec::from_iter(runs(texts, BYTES_PER_PASS)).into_par_iter();
            // The tokens' vectors are large, so they end with their pass.
            let passes = passes.map(|texts| {
                let encoded = Encoded::of_each(texts, &*encoder)?.into_iter();
                Ok(Vec::from_iter(encoded.map(|it| (it.sum, it.extremes.values))))
            });
            let passes: Vec<_> = passes.collect::<Result<_, _>>().map_err(FitError::Model)?;
            for (sum, values) in passes.into_iter().flatten() {
                vectors.extend(sum);
                extremes.push(values);
            }
            progress.advance(texts.len());
        }
        let words: usize = texts.iter().map(|text| 1 + text.split_whitespace().count()).sum();
        let seconds = started.elapsed().as_secs_f64() * rayon::current_num_threads() as f64;
        let vectors = Matrix { values: vectors, columns: encoder.width() };
        let folds = Folds::through_centre_of(&vectors);
        let rows = (extremes.into_par_iter().enumerate())
            .map(|(at, extremes)| features(&folds, vectors.row(at), &extremes));
        let groups = [vectors.columns, folds.0.columns, 2 * vectors.columns];
        let features =
            Matrix { values: rows.flatten_iter().collect(), columns: groups.iter().sum() };
        let header = Header {
            labels: labels.to_vec(),
            head,
            encoder: encoder.name().to_owned(),
            fingerprint: encoder.fingerprint().to_owned(),
            width: vectors.columns as u16,
            planes: folds.0.columns as u16,
            neighbours: Vec::new(),
            // To a power of four, so that the clock's noise seldom changes the student's version.
            seconds_per_word: 4.0_f64.powf((seconds / words as f64).log(4.0).round()),
            texts: 0,
        };
        logits.chunks_mut(labels.len()).for_each(|row| head.activate(row));
        let (width, first) = (features.columns, first.min(MOST_SEARCHED));
        let search = HeadSearch::new(
            &features.values[..first * width],
            &groups,
            &logits[..first * labels.len()],
            head,
            progress,
        )?;
        Ok(Self { encoder, header, folds, features, targets: logits, search })
    }

    /// Learns from this many of the first texts.
    pub fn student(
        &self,
        texts: usize,
        progress: &dyn Progress,
    ) -> Result<EncoderStudent, FitError> {
        let (width, columns) = (self.features.columns, self.header.labels.len());
        let weights = self.search.weights(
            &self.features.values[..texts * width],
            &self.targets[..texts * columns],
            progress,
        )?;
        let values = weights.into_iter().map(as_stored).collect();
        let own = self.encoder.width();
        // Independent labels have no contest of two.
        let kept = if self.header.head.is_single() { texts } else { 0 };
        let classes = self.targets.chunks(columns).map(top_class).take(kept);
        let vectors = self.features.values.chunks(width).map(|row| &row[..own]);
        let neighbours = Neighbours::of(vectors.zip(classes), (columns, own));
        let counts = neighbours.0.iter().map(|class| class.rows() as u16).collect();
        let head = EncoderHead {
            header: Header { texts, neighbours: counts, ..self.header.clone() },
            neighbours,
            folds: self.folds.clone(),
            weights: Matrix { values, columns },
        };
        Ok(EncoderStudent::new(self.encoder.clone(), head).expect("it is this encoder's"))
    }
}
