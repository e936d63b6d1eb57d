//! The weights while they are trained.

use rayon::prelude::*;

use super::Lessons;
use super::optimizer::{Moments, OwnVectors};
use super::words::{FEATURES, MARK_VALUE};
use super::worker::Worker;
use crate::matrix::{Matrix, add_scaled};
use crate::network::{Network, Units};
use crate::vocabulary::{MARKS, UNKNOWN};
use crate::{Size, Student};

const RATE: f32 = 0.008;
/// Low, since a word's own vector is where a student learns its texts by heart.
const OWN_RATE: f32 = 0.01;
const DECAY: f32 = 0.2;

/// A student whose table is still in two parts: the words' features under a projection, which
/// carries over to words that it never met, and a vector of each word's own.
pub(super) struct Learner {
    pub(super) network: Network,
    pub(super) projection: Matrix,
    pub(super) own: OwnVectors,
}

impl Learner {
    pub(super) fn new(lessons: &Lessons<'_>, size: Size, random: &mut fastrand::Rng) -> Self {
        let mut network = Network::zeros(size, lessons.labels.len());
        let mut projection = Matrix::zeros(FEATURES, size.width);
        let mut fill = |matrix: &mut Matrix, gain: f32| {
            let reach = gain * (12.0 / matrix.rows() as f32).sqrt();
            matrix.values.fill_with(|| reach * (random.f32() - 0.5));
        };
        fill(&mut projection, 0.5);
        fill(&mut network.head, 0.1);
        let Units { forward, backward } = Units::of(size.width);
        for layer in &mut network.layers {
            fill(&mut layer.reading, 1.0);
            fill(&mut layer.writing, 0.3);
            // Memories that last from two words to about twenty.
            for units in [forward.clone(), backward.clone()] {
                for (at, unit) in units.clone().enumerate() {
                    layer.bias.values[size.width + unit] = -3.0 * at as f32 / units.len() as f32;
                }
            }
        }
        Self {
            network,
            projection,
            own: OwnVectors::zeros(lessons.words.vocabulary.ids(), size.width),
        }
    }

    /// Starts as `earlier` ended. Its table becomes the words' own vectors.
    pub(super) fn resume(&mut self, earlier: &Student, lessons: &Lessons<'_>) {
        let (vocabulary, width) = (&lessons.words.vocabulary, earlier.table.columns);
        self.network = earlier.network.clone();
        self.own
            .vectors
            .values
            .chunks_mut(width)
            .for_each(|row| row.copy_from_slice(earlier.table.row(UNKNOWN as usize)));
        for word in vocabulary.words() {
            let (new, old) = (vocabulary.find(word).id as usize, earlier.vocabulary.find(word).id);
            self.own.vectors.values[new * width..][..width]
                .copy_from_slice(earlier.table.row(old as usize));
        }
        let marks = &earlier.table.values[earlier.vocabulary.ids() * width..];
        self.projection.values.fill(0.0);
        let of_marks = self.projection.values[(FEATURES - MARKS) * width..].iter_mut();
        of_marks.zip(marks).for_each(|(weight, mark)| *weight = mark / MARK_VALUE);
    }

    /// `pace` is the share of each full rate.
    pub(super) fn step(&mut self, workers: &[Worker<'_>], moments: &mut [Moments], pace: f32) {
        let Self { network, projection, own } = self;
        let (width, in_layers) = (network.size.width, 3 * network.size.layers);
        let matrices: Vec<_> = network.matrices_mut().chain([projection]).zip(moments).collect();
        let last = matrices.len() - 1;
        let step_matrix = |(at, (weights, moments)): (usize, (&mut Matrix, &mut Moments))| {
            let mut sum = Matrix::zeros(weights.rows(), weights.columns);
            for worker in workers {
                let gradient = worker.network_gradient.matrices().nth(at);
                add_scaled(
                    &mut sum.values,
                    1.0,
                    &gradient.unwrap_or(&worker.projection_gradient).values,
                );
            }
            let rate = pace * RATE;
            if weights.rows() > 1 {
                let kept = 1.0 - rate * DECAY;
                weights.values.iter_mut().for_each(|weight| *weight *= kept);
            }
            if weights.rows() > 1 && (at < in_layers || at == last) {
                moments.muon(weights, &sum, rate);
            } else {
                moments.adam(weights, &sum, rate);
            }
        };
        let step_own = || {
            for worker in workers {
                let slopes = worker.ids.iter().zip(worker.word_slopes.chunks(width));
                slopes.for_each(|(&id, slope)| own.add_slope(id, slope));
            }
            own.step(pace * OWN_RATE);
        };
        rayon::join(step_own, || matrices.into_par_iter().enumerate().for_each(step_matrix));
    }

    pub(super) fn graduate(self, lessons: &Lessons<'_>) -> Student {
        let mut table = self.own.vectors;
        table.add_product(lessons.words.features.strided(), &self.projection);
        let marks = &self.projection.values[(FEATURES - MARKS) * table.columns..];
        table.values.extend(marks.iter().map(|weight| MARK_VALUE * weight));
        let mut student = Student {
            labels: lessons.labels.to_vec(),
            head: lessons.head,
            splitting: Default::default(),
            vocabulary: lessons.words.vocabulary.clone(),
            table,
            network: self.network,
            temperature: 1.0,
            texts: lessons.texts(),
            version: Default::default(),
        };
        student.round();
        student
    }
}
