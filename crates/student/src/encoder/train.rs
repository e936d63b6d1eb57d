//! Fits the head by logistic regression.

use std::sync::Arc;
use std::time::Instant;

use emb_gam_core::calls::{TokenEncoder, runs};
use emb_gam_core::fit::{FitError, HeadSearch, Progress};
use emb_gam_core::head::Head;
use emb_gam_core::model::top_class;
use emb_gam_core::rare::CommonWords;
use hashbrown::HashMap;
use rayon::prelude::*;

use super::file::{EncoderHead, Header};
use super::folds::Folds;
use super::neighbours::{MOST_PER_CLASS, Neighbours};
use super::student::{BYTES_PER_PASS, Encoded, EncoderStudent, features};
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
    neighbours: Vec<Neighbour>,
}

/// A text whose vector goes into the file.
struct Neighbour {
    row: usize,
    class: usize,
    vector: Vec<f32>,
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
        let started = Instant::now();
        progress.start("Encoding texts", texts.len());
        let (vectors, extremes): (Vec<_>, Vec<_>) =
            encode(texts, &*encoder, progress)?.into_iter().unzip();
        let words: usize = texts.iter().map(|text| 1 + text.split_whitespace().count()).sum();
        let seconds = started.elapsed().as_secs_f64() * rayon::current_num_threads() as f64;
        let vectors = Matrix { values: vectors.concat(), columns: encoder.width() };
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
        // Independent labels have no contest of two.
        let classes = logits.chunks(labels.len()).map(top_class).filter(|_| head.is_single());
        let neighbours = neighbours(texts, classes, &vectors, &*encoder, progress)?;
        logits.chunks_mut(labels.len()).for_each(|row| head.activate(row));
        let (width, first) = (features.columns, first.min(MOST_SEARCHED));
        let search = HeadSearch::new(
            &features.values[..first * width],
            &groups,
            &logits[..first * labels.len()],
            head,
            progress,
        )?;
        Ok(Self { encoder, header, folds, features, targets: logits, search, neighbours })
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
        let kept = self.neighbours.iter().filter(|one| one.row < texts);
        let kept = kept.map(|one| (&one.vector[..], one.class));
        let neighbours = Neighbours::of(kept, (columns, self.encoder.width()));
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

/// For each text, the sum of its tokens' vectors, scaled to a length of one.
pub fn text_vectors(
    texts: &[&str],
    encoder: &dyn TokenEncoder,
    progress: &dyn Progress,
) -> Result<Vec<Vec<f32>>, FitError> {
    let mut sums = Vec::with_capacity(texts.len());
    for texts in texts.chunks(TEXTS_PER_STEP) {
        sums.extend(encode(texts, encoder, progress)?.into_iter().map(|(sum, _)| sum));
    }
    Ok(sums)
}

type SumAndExtremes = (Vec<f32>, Vec<f32>);

fn encode<T: AsRef<str> + Sync>(
    texts: &[T],
    encoder: &dyn TokenEncoder,
    progress: &dyn Progress,
) -> Result<Vec<SumAndExtremes>, FitError> {
    let mut all = Vec::with_capacity(texts.len());
    for texts in texts.chunks(TEXTS_PER_STEP) {
        progress.check()?;
        let passes = Vec::from_iter(runs(texts, BYTES_PER_PASS)).into_par_iter();
        // The tokens' vectors are large, so they end with their pass.
        let passes = passes.map(|texts| {
            let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
            let encoded = Encoded::of_each(&texts, encoder)?.into_iter();
            Ok(Vec::from_iter(encoded.map(|it| (it.sum, it.extremes.values))))
        });
        let passes: Vec<_> = passes.collect::<Result<_, _>>().map_err(FitError::Model)?;
        all.extend(passes.into_iter().flatten());
        progress.advance(texts.len());
    }
    Ok(all)
}

/// The first texts of each class. A vector can give its text away, so these are made without the
/// rare words.
fn neighbours(
    texts: &[&str],
    classes: impl Iterator<Item = usize>,
    vectors: &Matrix,
    encoder: &dyn TokenEncoder,
    progress: &dyn Progress,
) -> Result<Vec<Neighbour>, FitError> {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    let has_room = |&(_, class): &(usize, usize)| {
        let count = counts.entry(class).or_default();
        *count += 1;
        *count <= MOST_PER_CLASS
    };
    let neighbour = |(row, class)| Neighbour { row, class, vector: vectors.row(row).to_vec() };
    let mut kept: Vec<_> = classes.enumerate().filter(has_room).map(neighbour).collect();
    let common = CommonWords::of(texts);
    let cleaned = kept.iter_mut().map(|one| (common.without_rare(texts[one.row]), one));
    let (cleaned, changed): (Vec<_>, Vec<_>) =
        cleaned.filter(|(text, one)| text != texts[one.row]).unzip();
    progress.start("Encoding texts without their rare words", cleaned.len());
    for (one, (vector, _)) in changed.into_iter().zip(encode(&cleaned, encoder, progress)?) {
        one.vector = vector;
    }
    Ok(kept)
}
