//! The forward pass, which scoring and training share.
//!
//! Texts lie one after another, a row for each word, with a row of zeros around each. So a
//! convolution is one matrix product over overlapping rows, and no text sees another.

use std::ops::Range;

use emb_gam_core::model::softmax;
use emb_gam_kernels::floats::COLUMN_STEP;
use emb_gam_kernels::{exp_of_negative, vectorized};
use serde::{Deserialize, Serialize};

use crate::matrix::{Matrix, add_scaled, mean_product};

/// A layer's units read a word and its two neighbours.
pub(crate) const TAPS: usize = 3;
const NORM_FLOOR: f32 = 1e-5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// A multiple of 16.
    pub width: usize,
    pub layers: usize,
}

impl Size {
    /// On a usual core, by the count of multiplications. A Zen 5 core does 74e9 a second.
    pub fn seconds_per_word(self) -> f64 {
        (self.layers * (2 * TAPS + 1) * self.width * self.width) as f64 / 50e9
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} layers of width {}", self.layers, self.width)
    }
}

#[derive(Clone)]
pub(crate) struct Layer {
    /// Gives each unit's value, then each unit's gate.
    pub(crate) reading: Matrix,
    pub(crate) bias: Matrix,
    pub(crate) writing: Matrix,
}

#[derive(Clone)]
pub(crate) struct Network {
    pub(crate) size: Size,
    pub(crate) classes: usize,
    pub(crate) layers: Vec<Layer>,
    /// Gives a word's vote for each class, then the logit of its share, then padding.
    pub(crate) head: Matrix,
    pub(crate) head_bias: Matrix,
}

/// Rows scaled to a mean square of one.
#[derive(Default)]
pub(crate) struct Normed {
    pub(crate) rows: Matrix,
    pub(crate) scales: Vec<f32>,
}

#[derive(Default)]
pub(crate) struct LayerPass {
    pub(crate) input: Normed,
    /// Values, then gates after their sigmoid.
    pub(crate) gated: Matrix,
    pub(crate) units: Matrix,
}

/// Everything that one pass computes, kept for the gradients and so that it is allocated once.
#[derive(Default)]
pub(crate) struct Pass {
    /// Each text's rows.
    pub(crate) texts: Vec<Range<usize>>,
    /// The words' vectors, to which each layer adds.
    pub(crate) stream: Matrix,
    pub(crate) layers: Vec<LayerPass>,
    pub(crate) last: Normed,
    pub(crate) votes: Matrix,
    /// Each row's share of its text's logits.
    pub(crate) shares: Vec<f32>,
    pub(crate) logits: Matrix,
}

impl Pass {
    /// Makes room for texts of these lengths, whose vectors the caller then writes to `stream`.
    pub(crate) fn lay_out(&mut self, lengths: impl Iterator<Item = usize>, width: usize) {
        let mut rows = 1;
        self.texts.clear();
        for length in lengths {
            self.texts.push(rows..rows + length);
            rows += length + 1;
        }
        self.stream.reset(rows, width);
    }
}

/// Which of a layer's units remember the words before, which those after, and which nothing.
pub(crate) struct Units {
    pub(crate) forward: Range<usize>,
    pub(crate) backward: Range<usize>,
}

impl Units {
    pub(crate) fn of(width: usize) -> Self {
        Self { forward: 0..width / 4, backward: width / 4..width / 2 }
    }
}

impl Network {
    pub(crate) fn zeros(size: Size, classes: usize) -> Self {
        let (width, head) = (size.width, (classes + 1).next_multiple_of(COLUMN_STEP));
        let layer = Layer {
            reading: Matrix::zeros(TAPS * width, 2 * width),
            bias: Matrix::zeros(1, 2 * width),
            writing: Matrix::zeros(width, width),
        };
        let (head, head_bias) = (Matrix::zeros(width, head), Matrix::zeros(1, head));
        Self { size, classes, layers: vec![layer; size.layers], head, head_bias }
    }

    /// In the file's order.
    pub(crate) fn matrices(&self) -> impl Iterator<Item = &Matrix> {
        let layers = self.layers.iter().flat_map(|l| [&l.reading, &l.bias, &l.writing]);
        layers.chain([&self.head, &self.head_bias])
    }

    pub(crate) fn matrices_mut(&mut self) -> impl Iterator<Item = &mut Matrix> {
        let layers = self.layers.iter_mut();
        let layers = layers.flat_map(|l| [&mut l.reading, &mut l.bias, &mut l.writing]);
        layers.chain([&mut self.head, &mut self.head_bias])
    }

    pub(crate) fn forward(&self, pass: &mut Pass) {
        let Pass { texts, stream, layers, last, votes, shares, logits } = pass;
        let rows = stream.rows();
        layers.resize_with(self.layers.len(), LayerPass::default);
        for (layer, LayerPass { input, gated, units }) in self.layers.iter().zip(layers) {
            input.set(stream);
            gated.repeat(&layer.bias, rows);
            gated.add_convolution(&input.rows, &layer.reading);
            units.reset(rows, self.size.width);
            texts.iter().for_each(|text| run_units(text.clone(), gated, units));
            stream.add_product(units.strided(), &layer.writing);
        }
        last.set(stream);
        votes.repeat(&self.head_bias, rows);
        votes.add_product(last.rows.strided(), &self.head);

        shares.clear();
        shares.extend((0..rows).map(|row| votes.row(row)[self.classes]));
        logits.reset(texts.len(), self.classes);
        for (at, text) in texts.iter().enumerate() {
            softmax(&mut shares[text.clone()]);
            text.clone()
                .for_each(|row| add_scaled(logits.row_mut(at), shares[row], votes.row(row)));
        }
    }
}

impl Normed {
    fn set(&mut self, stream: &Matrix) {
        self.rows.reset(stream.rows(), stream.columns);
        self.scales.clear();
        vectorized(
            #[inline(always)]
            || {
                for row in 0..stream.rows() {
                    let (from, to) = (stream.row(row), self.rows.row_mut(row));
                    let scale = (mean_product(from, from, to) + NORM_FLOOR).sqrt().recip();
                    to.iter_mut().zip(from).for_each(|(to, from)| *to = from * scale);
                    self.scales.push(scale);
                }
            },
        );
    }
}

/// A unit is `gate × value`, plus, if it remembers, `(1 − gate) ×` what it held one word away.
fn run_units(text: Range<usize>, gated: &mut Matrix, units: &mut Matrix) {
    let width = units.columns;
    let Units { forward, backward } = Units::of(width);
    vectorized(
        #[inline(always)]
        || {
            for row in text.clone() {
                let (values, gates) = gated.row_mut(row).split_at_mut(width);
                for ((unit, value), gate) in units.row_mut(row).iter_mut().zip(values).zip(gates) {
                    *gate = sigmoid(*gate);
                    *unit = *gate * *value;
                }
            }
            for (row, mirrored) in text.clone().zip(text.rev()) {
                carry(units, row - 1, row, &forward, &gated.row(row)[width..]);
                carry(units, mirrored + 1, mirrored, &backward, &gated.row(mirrored)[width..]);
            }
        },
    );
}

/// Adds to some of a row's units what the gates let through of another row's.
#[inline(always)]
pub(crate) fn carry(
    units: &mut Matrix,
    from: usize,
    to: usize,
    which: &Range<usize>,
    gates: &[f32],
) {
    let within = |row: usize| row * units.columns + which.start..row * units.columns + which.end;
    let rows = [within(from), within(to)];
    let [from, to] = units.values.get_disjoint_mut(rows).expect("the rows differ");
    for ((to, from), gate) in to.iter_mut().zip(from).zip(&gates[which.clone()]) {
        *to += (1.0 - gate) * *from;
    }
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    // Held off zero, since gates multiply along a text and subnormals are slow.
    let small = exp_of_negative(-x.abs()) + 1e-6;
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}
