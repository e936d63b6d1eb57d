//! One thread's part of a batch, from its texts to their gradient.

use super::Lessons;
use super::backward::{Reversed, Slopes};
use super::words::{FEATURES, MARK_VALUE};
use crate::matrix::{Matrix, add_scaled};
use crate::network::{Network, Pass};
use crate::vocabulary::MARKS;

/// As many as keep a pass within the second-level cache.
const ROWS_PER_PASS: usize = 192;
const DROPOUT: f32 = 0.1;
const MASK_NUMBERS: usize = 1 << 13;

/// The network, the projection of the words' features, and their own vectors.
pub(super) type Weights<'w> = (&'w Network, &'w Matrix, &'w Matrix);

pub(super) struct Worker<'t> {
    targets: &'t Matrix,
    pub(super) network_gradient: Network,
    pub(super) projection_gradient: Matrix,
    /// The slope at each word that was read, and its id.
    pub(super) word_slopes: Vec<f32>,
    pub(super) ids: Vec<u32>,
    pass: Pass,
    slopes: Slopes,
    features: Matrix,
    /// Dropout's factors. Each row takes a run of them from a random place.
    mask: Vec<f32>,
    random: fastrand::Rng,
}

impl<'t> Worker<'t> {
    pub(super) fn new(network: &Network, targets: &'t Matrix, mut random: fastrand::Rng) -> Self {
        let factor = |_| f32::from(random.f32() >= DROPOUT) / (1.0 - DROPOUT);
        Self {
            targets,
            network_gradient: Network::zeros(network.size, network.classes),
            projection_gradient: Matrix::zeros(FEATURES, network.size.width),
            word_slopes: Vec::new(),
            ids: Vec::new(),
            pass: Pass::default(),
            slopes: Slopes::default(),
            features: Matrix::default(),
            mask: (0..MASK_NUMBERS).map(factor).collect(),
            random,
        }
    }

    pub(super) fn run(
        &mut self,
        mut texts: &[usize],
        lessons: &Lessons<'_>,
        weights: Weights<'_>,
        reversed: &Reversed,
    ) {
        let gradients = self.network_gradient.matrices_mut().chain([&mut self.projection_gradient]);
        gradients.for_each(|gradient| gradient.values.fill(0.0));
        self.word_slopes.clear();
        self.ids.clear();
        while !texts.is_empty() {
            let mut rows = 0;
            let has_room = |&&text: &&usize| {
                let before = rows;
                rows += lessons.tokens(text).len() + 1;
                before < ROWS_PER_PASS
            };
            let (now, later) = texts.split_at(texts.iter().take_while(has_room).count());
            self.pass_over(now, lessons, weights, reversed);
            texts = later;
        }
    }

    fn pass_over(
        &mut self,
        texts: &[usize],
        lessons: &Lessons<'_>,
        (network, projection, own): Weights<'_>,
        reversed: &Reversed,
    ) {
        let Self { targets, pass, slopes, features, mask, random, .. } = self;
        let width = network.size.width;
        pass.lay_out(texts.iter().map(|&text| lessons.tokens(text).len()), width);
        features.reset(pass.stream.rows(), FEATURES);
        let words = texts.iter().zip(&pass.texts);
        let words = words.flat_map(|(&text, rows)| lessons.tokens(text).iter().zip(rows.clone()));
        let mut masked =
            |(&token, row)| (token, row, &mask[random.usize(..MASK_NUMBERS - width)..]);
        let words: Vec<_> = words.map(&mut masked).collect();
        for &(token, row, _) in &words {
            let to = features.row_mut(row);
            to.copy_from_slice(lessons.words.features.row(token.id as usize));
            token.marks().for_each(|mark| to[FEATURES - MARKS + mark] = MARK_VALUE);
            add_scaled(pass.stream.row_mut(row), 1.0, own.row(token.id as usize));
        }
        pass.stream.add_product(features.strided(), projection);
        words.iter().for_each(|&(_, row, mask)| multiply(pass.stream.row_mut(row), mask));
        network.forward(pass);

        // The slope of the cross-entropy.
        slopes.logits.clone_from(&pass.logits);
        for (at, &text) in texts.iter().enumerate() {
            lessons.head.activate(slopes.logits.row_mut(at));
            add_scaled(slopes.logits.row_mut(at), -1.0, targets.row(text));
        }
        slopes.run(pass, reversed, &mut self.network_gradient);
        for (token, row, mask) in words {
            multiply(slopes.stream.row_mut(row), mask);
            self.word_slopes.extend_from_slice(slopes.stream.row(row));
            self.ids.push(token.id);
        }
        self.projection_gradient.add_product(features.strided().transposed(), &slopes.stream);
    }
}

fn multiply(values: &mut [f32], factors: &[f32]) {
    values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
}
