//! Between floats and bytes: one scale per token and one per weight column.

use crate::{LANES, ROUNDING_SHIFT, larger, reduce, smaller, vectorized};

/// Without VNNI, x86 adds two byte products in 16 bits and saturates. 2 × 255 × 63 still fits, so
/// every CPU gives the same sums.
const WEIGHT_LIMIT: f32 = 63.0;

/// A linear layer's weights as bytes, `[outputs, inputs]` as in the checkpoint.
pub struct QuantizedWeights {
    pub inputs: usize,
    pub values: Vec<i8>,
    pub scales: Vec<f32>,
    pub sums: Vec<i32>,
}

impl QuantizedWeights {
    pub fn new(weights: &[f32], inputs: usize) -> Self {
        let mut values = Vec::with_capacity(weights.len());
        let mut scales = Vec::new();
        for column in weights.chunks_exact(inputs) {
            let largest = reduce(column, f32::MIN_POSITIVE, |a, b| larger(a.abs(), b.abs()));
            scales.push(largest / WEIGHT_LIMIT);
            values.extend(
                column
                    .iter()
                    .map(|w| (w / largest * WEIGHT_LIMIT + ROUNDING_SHIFT).to_bits() as i8),
            );
        }
        let sums = values.chunks_exact(inputs).map(|c| c.iter().map(|&w| i32::from(w)).sum());
        Self { inputs, sums: sums.collect(), values, scales }
    }

    /// `[inputs, outputs]`, as a matrix product takes them.
    pub fn transposed(&self) -> Vec<i8> {
        let rows = (0..self.inputs).map(|input| self.values[input..].iter().step_by(self.inputs));
        rows.flatten().copied().collect()
    }
}

/// A row's step and the byte that stands for zero: `value = step × (byte − zero)`.
pub type RowScale = [f32; 2];

/// Spreads each row of `width` values over 0 to 255. A row of `bytes` may be wider.
///
/// The range is not centred, because GELU's output is nearly all positive.
pub fn quantize_rows(values: &[f32], width: usize, bytes: &mut [u8], scales: &mut [RowScale]) {
    let byte_rows = bytes.chunks_exact_mut(bytes.len() / scales.len());
    vectorized(
        #[inline(always)]
        || {
            for ((row, bytes), scale) in values.chunks_exact(width).zip(byte_rows).zip(scales) {
                let (low, high) = range(row);
                let step = larger((high - low) / 255.0, f32::MIN_POSITIVE);
                let (inverse, zero) = (1.0 / step, (-low / step).round_ties_even());
                for (byte, value) in bytes.iter_mut().zip(row) {
                    let level = smaller(larger(value * inverse + zero, 0.0), 255.0);
                    *byte = (level + ROUNDING_SHIFT).to_bits() as u8;
                }
                *scale = [step, zero];
            }
        },
    );
}

/// Zero is within it. Four vectors meet first, so that few steps must wait for the one before.
#[inline(always)]
fn range(row: &[f32]) -> (f32, f32) {
    let (chunks, rest) = row.as_chunks::<{ 4 * LANES }>();
    let (mut lows, mut highs) = ([0.0; LANES], [0.0; LANES]);
    for chunk in chunks {
        let meet = |ends: [f32; LANES], pick: fn(f32, f32) -> f32| {
            std::array::from_fn(|lane| {
                let at = |vector: usize| chunk[vector * LANES + lane];
                pick(ends[lane], pick(pick(at(0), at(1)), pick(at(2), at(3))))
            })
        };
        (lows, highs) = (meet(lows, smaller), meet(highs, larger));
    }
    let ends = (reduce(&lows, 0.0, smaller), reduce(&highs, 0.0, larger));
    rest.iter().fold(ends, |(low, high), &it| (smaller(low, it), larger(high, it)))
}

/// What turns a column of integer products into the layer's output.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub scales: &'a [f32],
    pub sums: &'a [i32],
    pub biases: &'a [f32],
}

/// Turns the products of bytes and weights into the layer's output.
pub fn dequantize_rows(products: &[i32], rows: &[RowScale], columns: Columns, output: &mut [f32]) {
    let width = columns.scales.len();
    let (sums, biases) = (&columns.sums[..width], &columns.biases[..width]);
    let pairs = products.chunks_exact(width).zip(output.chunks_exact_mut(width));
    vectorized(
        #[inline(always)]
        || {
            for ((products, output), &[step, zero]) in pairs.zip(rows) {
                let zero = zero as i32;
                for column in 0..width {
                    let centred = products[column].wrapping_sub(zero.wrapping_mul(sums[column]));
                    output[column] = rescale(centred, step, columns.scales[column], biases[column]);
                }
            }
        },
    );
}

#[inline(always)]
pub(crate) fn rescale(centred_product: i32, step: f32, column_scale: f32, bias: f32) -> f32 {
    centred_product as f32 * step * column_scale + bias
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A linear layer's input, and the output that plain 32-bit sums give.
    pub(crate) struct Case {
        pub(crate) input: Vec<f32>,
        pub(crate) bytes: Vec<u8>,
        pub(crate) rows: Vec<RowScale>,
        pub(crate) weights: QuantizedWeights,
        pub(crate) expected: Vec<f32>,
        biases: Vec<f32>,
    }

    impl Case {
        pub(crate) fn new(input: Vec<f32>, weights: &[f32], inputs: usize) -> Self {
            let weights = QuantizedWeights::new(weights, inputs);
            let mut bytes = vec![0; input.len()];
            let mut scales = vec![[0.0; 2]; input.len() / inputs];
            quantize_rows(&input, inputs, &mut bytes, &mut scales);
            let mut products = Vec::new();
            for row in bytes.chunks(inputs) {
                products.extend(weights.values.chunks(inputs).map(|column| {
                    row.iter().zip(column).map(|(&a, &w)| i32::from(a) * i32::from(w)).sum::<i32>()
                }));
            }
            let biases = (0..weights.scales.len()).map(|output| output as f32).collect();
            let case = Self { input, bytes, rows: scales, weights, biases, expected: Vec::new() };
            let mut expected = vec![0.0; products.len()];
            dequantize_rows(&products, &case.rows, case.columns(), &mut expected);
            Self { expected, ..case }
        }

        pub(crate) fn of_many_shapes(multiple: usize) -> impl Iterator<Item = Self> {
            let mut random = fastrand::Rng::with_seed(3);
            (1..=14).map(move |rows| {
                let (inputs, outputs) =
                    (random.usize(1..400).next_multiple_of(multiple), random.usize(1..200));
                let mut floats =
                    |n| (0..n).map(|_| (random.f32() - 0.5).powi(5)).collect::<Vec<_>>();
                Self::new(floats(rows * inputs), &floats(outputs * inputs), inputs)
            })
        }

        pub(crate) fn columns(&self) -> Columns<'_> {
            Columns { scales: &self.weights.scales, sums: &self.weights.sums, biases: &self.biases }
        }
    }

    #[test]
    fn a_row_comes_back_within_half_a_step() {
        let mut random = fastrand::Rng::with_seed(1);
        for offset in [-5.0, -0.5, 0.0, 3.0] {
            let row: Vec<f32> = (0..77).map(|_| random.f32() + offset).collect();
            let (mut bytes, mut scale) = ([0; 77], [[0.0; 2]]);
            quantize_rows(&row, 77, &mut bytes, &mut scale);
            let [[step, zero]] = scale;
            for (value, byte) in row.iter().zip(bytes) {
                assert!((step * (f32::from(byte) - zero) - value).abs() <= step * 0.501);
            }
        }
    }

    #[test]
    fn zeros_stay_zero() {
        let (mut bytes, mut scale) = ([9; 4], [[9.0; 2]]);
        quantize_rows(&[0.0; 4], 4, &mut bytes, &mut scale);
        assert_eq!((bytes, scale[0][1]), ([0; 4], 0.0));
        assert_eq!(QuantizedWeights::new(&[0.0; 4], 4).values, [0; 4]);
    }

    #[test]
    fn weights_stay_within_the_limit_that_cannot_saturate() {
        let weights = QuantizedWeights::new(&[-2.0, 0.5, 0.0, 7.0, -7.0, 1.0], 3);
        assert_eq!(weights.values, [-63, 16, 0, 63, -63, 9]);
        assert_eq!(weights.sums, [-47, 9]);
        assert_eq!(weights.transposed(), [-63, 63, 16, -63, 0, 9]);
    }
}
