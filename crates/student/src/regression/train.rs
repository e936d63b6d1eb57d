//! Cross-fits the regressions: each fold's texts are scored by a student that has not seen them,
//! and the student that is kept is the mean of those.

use std::sync::Arc;

use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::fit::{FitError, Phrases, Progress};
use emb_gam_core::head::Head;
use emb_gam_core::words::Splitter;
use hashbrown::HashMap;
use rayon::prelude::*;

use super::blend::{Blend, Unseen, cooling};
use super::descent::{Descent, Loss, add_cells};
use super::file::Regression;
use super::student::{RegressionStudent, log_length};
use super::terms::{Cell, KINDS, Terms};
use super::vectors::Vectors;
use crate::matrix::{Matrix, add_scaled};

/// For the terms of one kind, over all classes.
const MOST_WEIGHTS: usize = 1_000_000;
/// With no more classes than this, a fit is so quick that several ways are tried and blended.
const FEW_CLASSES: usize = 8;
const TERM_RATES: [(Loss, f32); 2] = [(Loss::Logistic, 1.5), (Loss::Squared, 0.18)];
const VECTOR_RATES: [f32; 2] = [0.08, 0.008];
/// Encoding more words than this takes a while, so the first of them show whether it pays: it must
/// lower the loss by this share.
const TRIAL_WORDS: usize = 150_000;
const WORTH_ENCODING: f64 = 0.04;
const TRIAL_FOLDS: usize = 3;
/// Bounds the memory. Only the terms learn from later texts, which are not held out.
pub const MOST_ENCODED: usize = 40_000;

/// Reads its texts once, and can then be fitted again and again.
pub struct Trainer<'t> {
    texts: &'t [&'t str],
    labels: Vec<String>,
    head: Head,
    /// For each kind, the terms and each text's cells.
    terms: Vec<(Terms, Vec<Vec<Cell>>)>,
    words: Vec<usize>,
    usual_length: f32,
    vectors: Option<Vectors>,
}

/// What the teacher said about one of the trainer's texts.
pub struct Taught<'a> {
    pub row: usize,
    /// Texts with the same number are held out together.
    pub group: usize,
    pub logits: &'a [f32],
}

pub struct Fitted {
    /// For each lesson, the probabilities from the student that has not seen it, if that knew
    /// anything in the text.
    pub held_out: Vec<Option<Vec<f32>>>,
    /// For each kind of term, then for any vectors: a row of intercepts, and one for each column.
    weights: Vec<Matrix>,
    power: f32,
    /// The mean of the first regression alone.
    phrases: Matrix,
    /// With the vectors, and without them.
    losses: [f64; 2],
}

/// One regression, and the position of the features that it reads.
type Part = (usize, Matrix);

impl<'t> Trainer<'t> {
    /// The texts are in a random order, and there is at least one.
    pub fn new(texts: &'t [&'t str], labels: &[String], head: Head) -> Self {
        let terms = KINDS.par_iter().map(|&kind| {
            let terms = Terms::common(kind, texts, MOST_WEIGHTS / labels.len());
            let cells = each_split(texts, |text| {
                let mut cells = Vec::new();
                terms.read(text, &mut cells);
                cells.shrink_to_fit();
                cells
            });
            (terms, cells)
        });
        let words = each_split(texts, Splitter::len);
        let usual_length = words.iter().copied().map(log_length).sum::<f32>() / texts.len() as f32;
        let (labels, terms) = (labels.to_vec(), terms.collect());
        Self { texts, labels, head, terms, words, usual_length, vectors: None }
    }

    /// Reads the texts through the encoder too, unless the lessons show that it adds little.
    pub fn try_encoder(
        &mut self,
        encoder: Arc<dyn TokenEncoder>,
        lessons: &[Taught<'_>],
        progress: &dyn Progress,
    ) -> Result<(), FitError> {
        let mut words = 0;
        let texts = &self.texts[..self.texts.len().min(MOST_ENCODED)];
        let tried = self.words[..texts.len()].iter().take_while(|&&more| {
            words += more;
            words - more < TRIAL_WORDS
        });
        let (tried, rest) = texts.split_at(tried.count());
        progress.start("Encoding texts", tried.len());
        self.vectors = Some(Vectors::new(encoder, tried, progress)?);
        if rest.len() > tried.len() {
            let [with, without] = self.fit(lessons, TRIAL_FOLDS, progress)?.losses;
            self.vectors.take_if(|_| with > (1.0 - WORTH_ENCODING) * without);
        }
        if let Some(vectors) = self.vectors.as_mut().filter(|_| !rest.is_empty()) {
            progress.start("Encoding the other texts", rest.len());
            vectors.extend(rest, progress)?;
        }
        Ok(())
    }

    /// How many texts and classes it has, and its head.
    pub fn shape(&self) -> (usize, usize, Head) {
        (self.texts.len(), self.labels.len(), self.head)
    }

    pub fn fit(
        &self,
        lessons: &[Taught<'_>],
        folds: usize,
        progress: &dyn Progress,
    ) -> Result<Fitted, FitError> {
        progress.start("Fitting regressions", folds);
        let (head, classes) = (self.head, self.labels.len());
        let mut targets = Matrix::zeros(0, classes);
        lessons.iter().for_each(|lesson| targets.values.extend(lesson.logits));
        targets.values.chunks_mut(classes).for_each(|row| head.activate(row));
        let mut shares = vec![1.0 / (lessons.len() + classes) as f32; classes];
        let share = shares[0];
        targets.values.chunks(classes).for_each(|row| add_scaled(&mut shares, share, row));
        let prior = Vec::from_iter(shares.iter().map(|&share| head.logit(share)));

        let parts = (0..folds).into_par_iter().map(|fold| {
            let others = lessons.iter().enumerate().filter(|(_, it)| it.group % folds != fold);
            let lessons = &Vec::from_iter(others.map(|(at, it)| (it.row, targets.row(at))));
            let parts =
                self.fit_parts(Descent { head, lessons, shares: &shares, prior: &prior, progress });
            progress.advance(1);
            parts
        });
        let parts = parts.collect::<Result<Vec<_>, _>>()?;

        // While an encoder is on trial, only the texts that it has read can be compared.
        let encoded = self.vectors.as_ref().map_or(usize::MAX, |it| it.rows.rows());
        let lessons = Vec::from_iter(lessons.iter().filter(|lesson| lesson.row < encoded));
        let unseen = lessons.par_iter().map(|lesson| {
            let mut logits = Matrix { values: prior.clone(), columns: classes };
            for (view, weights) in &parts[lesson.group % folds] {
                logits.values.extend(self.logits(lesson.row, *view, weights));
            }
            Unseen { logits, length: self.length(lesson.row), answer: head.answer(lesson.logits) }
        });
        let unseen: Vec<_> = unseen.collect();
        // The last has all the folds, and no vectors.
        let blends = (0..=folds).into_par_iter().map(|fold| {
            let others = unseen.iter().zip(&lessons).filter(|(_, it)| it.group % folds != fold);
            let counted = parts[0].iter().filter(|(view, _)| fold < folds || *view < KINDS.len());
            Blend::fit(others.map(|(text, _)| text), (1 + counted.count(), head), progress)
        });
        let blends = blends.collect::<Result<Vec<_>, _>>()?;

        let held_out = lessons.iter().zip(&unseen).map(|(lesson, text)| {
            self.activated(lesson.row, blends[lesson.group % folds].logits(text))
        });
        let mut fitted = self.mean(&parts, &blends[..folds], &prior);
        (fitted.held_out, fitted.losses[1]) = (held_out.collect(), blends[folds].loss);
        Ok(fitted)
    }

    fn fit_parts(&self, descent: Descent<'_>) -> Result<Vec<Part>, FitError> {
        let (ways, mut parts) = (if self.labels.len() <= FEW_CLASSES { 2 } else { 1 }, Vec::new());
        for (view, (terms, cells)) in self.terms.iter().enumerate() {
            for &way in TERM_RATES[..ways].iter().filter(|_| view == 0 || !terms.hashes.is_empty())
            {
                parts.push((view, descent.on_terms((cells, terms.hashes.len()), way)?));
            }
        }
        if let Some(Vectors { rows, .. }) = &self.vectors {
            let encoded = descent.lessons.iter().copied().filter(|&(row, _)| row < rows.rows());
            let descent = Descent { lessons: &Vec::from_iter(encoded), ..descent };
            for &rate in &VECTOR_RATES[..ways] {
                parts.push((KINDS.len(), descent.on_vectors(rows, rate)?));
            }
        }
        Ok(parts)
    }

    fn mean(&self, parts: &[Vec<Part>], blends: &[Blend], prior: &[f32]) -> Fitted {
        let rows = self.terms.iter().map(|(terms, _)| 1 + terms.hashes.len());
        let rows = rows.chain(self.vectors.iter().map(|vectors| vectors.rows.columns));
        let weights = Vec::from_iter(rows.map(|rows| Matrix::zeros(rows, prior.len())));
        let (phrases, share) = (weights[0].clone(), (blends.len() as f32).recip());
        let mut mean = Fitted { held_out: vec![], weights, power: 0.0, phrases, losses: [0.0; 2] };
        mean.phrases.row_mut(0).copy_from_slice(prior);
        for (parts, blend) in parts.iter().zip(blends) {
            add_scaled(mean.weights[0].row_mut(0), share * blend.weights[0], prior);
            for ((view, part), weight) in parts.iter().zip(&blend.weights[1..]) {
                add_scaled(&mut mean.weights[*view].values, share * weight, &part.values);
            }
            add_scaled(&mut mean.phrases.values, share, &parts[0].1.values);
            mean.power += share * blend.power;
            mean.losses[0] += f64::from(share) * blend.loss;
        }
        mean
    }

    fn logits(&self, row: usize, view: usize, weights: &Matrix) -> Vec<f32> {
        let Some((_, cells)) = self.terms.get(view) else {
            let vectors = self.vectors.as_ref().expect("they have weights");
            return weights.affine(&vectors.rows.row(row)[1..]);
        };
        let mut logits = vec![0.0; weights.columns];
        add_cells(&mut logits, weights, &cells[row]);
        logits
    }

    fn length(&self, row: usize) -> f32 {
        log_length(self.words[row]) - self.usual_length
    }

    fn activated(&self, row: usize, mut logits: Vec<f32>) -> Option<Vec<f32>> {
        self.head.activate(&mut logits);
        let is_encoded = self.vectors.is_some() && self.words[row] > 0;
        (is_encoded || self.terms.iter().any(|(_, cells)| !cells[row].is_empty())).then_some(logits)
    }

    /// What the student gives one of the trainer's texts, unless it knows nothing in it.
    pub fn probabilities(&self, fitted: &Fitted, row: usize) -> Option<Vec<f32>> {
        let (mut logits, scale) =
            (vec![0.0; self.labels.len()], cooling(fitted.power, self.length(row)));
        for (view, weights) in fitted.weights.iter().enumerate() {
            add_scaled(&mut logits, scale, &self.logits(row, view, weights));
        }
        self.activated(row, logits)
    }

    pub fn student(&self, fitted: &Fitted) -> RegressionStudent {
        let terms = self.terms.iter().map(|(terms, _)| terms.clone());
        let vectors = self.vectors.as_ref().map(|vectors| {
            (
                &*vectors.encoder,
                vectors.folds.clone(),
                vectors.unscale(&fitted.weights[KINDS.len()]),
            )
        });
        let regression = Regression::new(
            (&self.labels, self.head, self.texts.len()),
            terms.zip(fitted.weights.iter().cloned()).collect(),
            vectors,
            [fitted.power, self.usual_length],
        );
        let encoder = self.vectors.as_ref().map(|vectors| vectors.encoder.clone());
        RegressionStudent::new(encoder, regression).expect("it is this encoder's")
    }

    /// The regression on phrases, as nearly as a dictionary can hold it: each text is taken to be
    /// as long as a usual one.
    pub fn phrases(&self, fitted: &Fitted) -> Phrases {
        let ((terms, cells), mut splitter) = (&self.terms[0], Splitter::default());
        let mut spellings = HashMap::new();
        for text in self.texts {
            splitter.split(text);
            terms.find(&splitter, |column, words| {
                let spell = || Vec::from_iter(words.map(|at| splitter.text(at))).join(" ");
                spellings.entry(column as usize).or_insert_with(spell);
            });
        }
        let scales = cells.iter().filter_map(|cells| cells.last());
        let scales = Vec::from_iter(scales.map(|&(at, it)| it / terms.rarities[at as usize]));
        let scale = scales.iter().sum::<f32>() / scales.len() as f32;
        let mut counts = vec![0; terms.hashes.len()];
        cells.iter().flatten().for_each(|&(column, _)| counts[column as usize] += 1);
        let entries = counts.into_iter().enumerate().map(|(column, count)| {
            let weights = fitted.phrases.row(1 + column).iter();
            let weights = weights.map(|weight| weight * scale * terms.rarities[column]);
            (spellings.remove(&column).expect("a text holds it"), weights.collect(), count)
        });
        Phrases { intercept: fitted.phrases.row(0).to_vec(), entries: entries.collect() }
    }
}

fn each_split<T: Send>(texts: &[&str], read: impl Fn(&Splitter) -> T + Sync) -> Vec<T> {
    let read = |splitter: &mut Splitter, text: &&str| {
        splitter.split(text);
        read(splitter)
    };
    texts.par_iter().map_init(Splitter::default, read).collect()
}
