//! The gradients of the forward pass, by hand. A test holds them to finite differences.

use std::ops::Range;

use emb_gam_kernels::floats::add_product;
use emb_gam_kernels::vectorized;

use crate::matrix::{Matrix, add_scaled, mean_product};
use crate::network::{LayerPass, Network, Normed, Pass, TAPS, Units, carry};

/// A network's weights, laid out to carry gradients from outputs to inputs.
pub(super) struct Reversed {
    /// Each layer's reading and writing.
    layers: Vec<(Matrix, Matrix)>,
    head: Matrix,
}

impl Reversed {
    pub(super) fn of(network: &Network) -> Self {
        let layers = network.layers.iter().map(|layer| {
            let Matrix { values, columns } = &layer.reading;
            let taps = values.chunks(values.len() / TAPS).rev();
            let taps = taps.map(|tap| Matrix { values: tap.to_vec(), columns: *columns });
            let values = taps.flat_map(|tap| tap.transposed().values).collect();
            (Matrix { values, columns: network.size.width }, layer.writing.transposed())
        });
        Self { layers: layers.collect(), head: network.head.transposed() }
    }
}

/// The loss's slope at each of a pass's results.
#[derive(Default)]
pub(super) struct Slopes {
    pub(super) logits: Matrix,
    /// After [`Self::run`], at the words' vectors.
    pub(super) stream: Matrix,
    votes: Matrix,
    normed: Matrix,
    units: Matrix,
    gated: Matrix,
}

impl Slopes {
    /// Starts from `self.logits`, and adds to `gradient`.
    pub(super) fn run(&mut self, pass: &Pass, reversed: &Reversed, gradient: &mut Network) {
        let (rows, width) = (pass.stream.rows(), pass.stream.columns);
        self.through_pooling(pass);
        gradient.head.add_product(pass.last.rows.strided().transposed(), &self.votes);
        add_rows(&mut gradient.head_bias, &self.votes);
        self.stream.reset(rows, width);
        self.normed.reset(rows, width);
        self.normed.add_product(self.votes.strided(), &reversed.head);
        self.through_norm(&pass.last, &pass.texts);

        let layers = pass.layers.iter().zip(&reversed.layers).zip(&mut gradient.layers);
        for ((layer, (reading, writing)), gradient) in layers.rev() {
            gradient.writing.add_product(layer.units.strided().transposed(), &self.stream);
            self.units.reset(rows, width);
            self.units.add_product(self.stream.strided(), writing);
            self.gated.reset(rows, 2 * width);
            pass.texts.iter().for_each(|text| self.through_units(text.clone(), layer));

            let windows = layer.input.rows.strided().transposed();
            let inner = &self.gated.values[self.gated.inner_rows()];
            add_product(&mut gradient.reading.values, windows, inner, 2 * width);
            add_rows(&mut gradient.bias, &self.gated);
            self.normed.reset(rows, width);
            self.normed.add_convolution(&self.gated, reading);
            self.through_norm(&layer.input, &pass.texts);
        }
    }

    fn through_pooling(&mut self, Pass { texts, votes, shares, logits, .. }: &Pass) {
        self.votes.reset(votes.rows(), votes.columns);
        for (at, text) in texts.iter().enumerate() {
            let (slopes, logits) = (self.logits.row(at), logits.row(at));
            for row in text.clone() {
                let leads = votes.row(row).iter().zip(logits).map(|(vote, logit)| vote - logit);
                let pull: f32 = leads.zip(slopes).map(|(lead, slope)| lead * slope).sum();
                let to = self.votes.row_mut(row);
                add_scaled(to, shares[row], slopes);
                to[slopes.len()] = shares[row] * pull;
            }
        }
    }

    fn through_norm(&mut self, normed: &Normed, texts: &[Range<usize>]) {
        let mut scratch = vec![0.0; self.stream.columns];
        vectorized(
            #[inline(always)]
            || {
                for text in texts {
                    for row in text.clone() {
                        let (slopes, values) = (self.normed.row(row), normed.rows.row(row));
                        let along = mean_product(slopes, values, &mut scratch);
                        add_scaled(self.stream.row_mut(row), normed.scales[row], slopes);
                        add_scaled(self.stream.row_mut(row), -normed.scales[row] * along, values);
                    }
                }
            },
        );
    }

    fn through_units(&mut self, text: Range<usize>, LayerPass { gated, units, .. }: &LayerPass) {
        let width = units.columns;
        let Units { forward, backward } = Units::of(width);
        let mut held = vec![0.0; width];
        vectorized(
            #[inline(always)]
            || {
                for (row, mirrored) in text.clone().zip(text.clone().rev()).skip(1) {
                    let (before, after) = (row - 1, mirrored + 1);
                    carry(&mut self.units, after, mirrored, &forward, &gated.row(after)[width..]);
                    carry(&mut self.units, before, row, &backward, &gated.row(before)[width..]);
                }
                for row in text {
                    for (from, which) in [(row - 1, &forward), (row + 1, &backward)] {
                        held[which.clone()].copy_from_slice(&units.row(from)[which.clone()]);
                    }
                    let (values, gates) = gated.row(row).split_at(width);
                    let (at_values, at_gates) = self.gated.row_mut(row).split_at_mut(width);
                    let (slopes, gates) = (self.units.row(row), &gates[..width]);
                    let (at_gates, held) = (&mut at_gates[..width], &held[..width]);
                    for unit in 0..width {
                        at_values[unit] = slopes[unit] * gates[unit];
                        at_gates[unit] =
                            at_values[unit] * (1.0 - gates[unit]) * (values[unit] - held[unit]);
                    }
                }
            },
        );
    }
}

fn add_rows(sum: &mut Matrix, rows: &Matrix) {
    vectorized(
        #[inline(always)]
        || {
            for row in 0..rows.rows() {
                add_scaled(&mut sum.values, 1.0, rows.row(row));
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Size;

    #[test]
    fn the_gradients_are_the_finite_differences() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut noise = |count: usize| (0..count).map(|_| random.f32() - 0.5).collect::<Vec<_>>();
        let size = Size { width: 16, layers: 2 };
        let mut network = Network::zeros(size, 3);
        network.matrices_mut().for_each(|matrix| matrix.values = noise(matrix.values.len()));
        let mut pass = Pass::default();
        let lengths = [5, 1, 0, 9];
        pass.lay_out(lengths.into_iter(), size.width);
        let (mut input, mut nudge) = (pass.stream.clone(), pass.stream.clone());
        for row in pass.texts.iter().flat_map(Range::clone) {
            input.row_mut(row).copy_from_slice(&noise(size.width));
            nudge.row_mut(row).copy_from_slice(&noise(size.width));
        }
        let weights = Matrix { values: noise(3 * lengths.len()), columns: 3 };
        let dot =
            |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();

        let (mut slopes, mut gradient) = (Slopes::default(), Network::zeros(size, 3));
        slopes.logits = weights.clone();
        pass.stream = input.clone();
        network.forward(&mut pass);
        slopes.run(&pass, &Reversed::of(&network), &mut gradient);

        let mut check = |exact: f64, change: &dyn Fn(&mut Network, &mut Matrix, f32)| {
            let [below, above] = [-1e-3, 1e-3].map(|step| {
                let mut network = network.clone();
                pass.stream = input.clone();
                change(&mut network, &mut pass.stream, step);
                network.forward(&mut pass);
                dot(&pass.logits.values, &weights.values)
            });
            let measured = (above - below) / 2e-3;
            assert!((exact - measured).abs() < 1e-3 + 0.005 * exact.abs(), "{exact} {measured}");
            assert!(exact.abs() > 1e-3, "a slope of {exact} proves nothing");
        };
        check(dot(&slopes.stream.values, &nudge.values), &|_, input, step| {
            add_scaled(&mut input.values, step, &nudge.values);
        });
        for (at, matrix) in gradient.matrices().enumerate() {
            let nudge = noise(matrix.values.len());
            check(dot(&matrix.values, &nudge), &|network, _, step| {
                add_scaled(&mut network.matrices_mut().nth(at).unwrap().values, step, &nudge);
            });
        }
    }
}
