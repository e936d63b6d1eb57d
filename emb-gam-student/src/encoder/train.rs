//! Fits the head by logistic regression.

use std::sync::Arc;
use std::time::Instant;

use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::fit::{FitError, HeadSearch, Progress};
use emb_gam_core::head::Head;
use half::f16;
use rayon::prelude::*;

use super::file::{Header, LinearHead};
use super::{Encoded, EncoderStudent};
use crate::matrix::Matrix;

const TEXTS_PER_STEP: usize = 256;

pub struct HeadTrainer {
    encoder: Arc<dyn TokenEncoder>,
    header: Header,
    /// A row for each text.
    vectors: Vec<f32>,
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
        let (started, mut vectors) = (Instant::now(), Vec::new());
        for texts in texts.chunks(TEXTS_PER_STEP) {
            let sums = texts
                .par_iter()
                .map(|text| Encoded::of(text, &*encoder).map(|encoded| encoded.sum));
            vectors.extend(sums.collect::<Result<Vec<_>, _>>().map_err(FitError::Model)?.concat());
            progress.advance(texts.len());
        }
        let words: usize = texts.iter().map(|text| 1 + text.split_whitespace().count()).sum();
        let seconds = started.elapsed().as_secs_f64() * rayon::current_num_threads() as f64;
        let header = Header {
            labels: labels.to_vec(),
            head,
            encoder: encoder.name().to_owned(),
            fingerprint: encoder.fingerprint().to_owned(),
            // To a power of four, so that the clock's noise seldom changes the student's version.
            seconds_per_word: 4.0_f64.powf((seconds / words as f64).log(4.0).round()),
            texts: 0,
        };
        logits.chunks_mut(labels.len()).for_each(|row| head.activate(row));
        let width = encoder.width();
        let search = HeadSearch::new(
            &vectors[..first * width],
            width,
            &logits[..first * labels.len()],
            head,
            progress,
        );
        Ok(Self { encoder, header, vectors, targets: logits, search })
    }

    /// Learns from this many of the first texts.
    pub fn student(&self, texts: usize) -> EncoderStudent {
        let (width, columns) = (self.encoder.width(), self.header.labels.len());
        let weights =
            self.search.weights(&self.vectors[..texts * width], &self.targets[..texts * columns]);
        let values = weights.into_iter().map(|weight| f16::from_f32(weight).to_f32()).collect();
        let head = LinearHead {
            header: Header { texts, ..self.header.clone() },
            weights: Matrix { values, columns },
        };
        EncoderStudent::new(self.encoder.clone(), head).expect("it is this encoder's")
    }
}
