//! A linear layer in 16-bit integers, for models that bytes are too coarse for. It takes twice
//! int8's multiplications and half of fp32's, and gives the same bits on every CPU that runs it.

use std::arch::x86_64::*;

use crate::vnni::{self, Line, PANEL};
use crate::{LANES, ROUNDING_SHIFT, larger, vectorized};

/// The Euclidean length to which every row of inputs or weights is scaled. No entry can then leave
/// 16 bits and, by Cauchy and Schwarz, no sum can leave 32, however large the outliers are.
const LENGTH: f32 = 32_000.0;
/// Tokens and outputs per tile without VNNI: 5 × 2 sums leave six registers.
const TILE: usize = 5;
const PART: usize = 16;

/// Two inputs of a token.
type Pair = [u8; 4];

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx2")
}

/// From `[outputs, inputs]`: the weights in the order in which [`linear`] reads them, and each
/// output's scale.
pub fn pack(weights: &[f32], inputs: usize) -> (Vec<u8>, Vec<f32>) {
    let ((levels, scales), steps) = (quantize(weights, inputs, false), inputs.div_ceil(2));
    let mut packed: Vec<Line> = vec![[0; 4 * PANEL]; scales.len().div_ceil(PANEL) * steps];
    for (output, pairs) in pairs(&levels).chunks_exact(steps).enumerate() {
        for (line, pair) in packed[output / PANEL * steps..].iter_mut().zip(pairs) {
            line[output % PANEL * 4..][..4].copy_from_slice(pair);
        }
    }
    (packed.into_flattened(), scales)
}

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub inputs: usize,
    /// Whether GELU is applied to the input first.
    pub after_gelu: bool,
    /// The two results of [`pack`].
    pub packed: &'a [u8],
    pub scales: &'a [f32],
    pub biases: &'a [f32],
}

/// `output = input × weights + biases`.
///
/// # Panics
/// Without AVX2, or if the sizes do not belong together.
pub fn linear(layer: Layer, input: &[f32], output: &mut [f32]) {
    linear_with(vnni::is_available(), layer, input, output);
}

fn linear_with(uses_vnni: bool, layer: Layer, input: &[f32], output: &mut [f32]) {
    let (levels, steps) = quantize(input, layer.inputs, layer.after_gelu);
    let (outputs, packed) = (layer.scales.len(), layer.packed.as_chunks().0);
    assert_eq!(packed.len(), outputs.div_ceil(PANEL) * layer.inputs.div_ceil(2));
    assert!(if uses_vnni { vnni::is_available() } else { is_available() });
    let mut finish = |row: usize, first: usize, products: &[i32; PANEL]| {
        let (step, output) = (steps[row], &mut output[row * outputs..][first..outputs]);
        let columns = layer.scales[first..].iter().zip(&layer.biases[first..]);
        for ((output, &product), (scale, bias)) in output.iter_mut().zip(products).zip(columns) {
            *output = product as f32 * step * scale + bias;
        }
    };
    // SAFETY: the CPU has what the chosen one needs.
    unsafe {
        match uses_vnni {
            true => {
                vnni::multiply::<true>(pairs(&levels), steps.len(), packed, |row, first, tile| {
                    (row..).zip(tile).for_each(|(row, products)| finish(row, first, products));
                })
            }
            false => multiply(pairs(&levels), steps.len(), packed, finish),
        }
    }
}

fn pairs(levels: &[i16]) -> &[Pair] {
    bytemuck::cast_slice(levels)
}

/// Each row's levels, padded to an even number, and its step.
fn quantize(values: &[f32], width: usize, after_gelu: bool) -> (Vec<i16>, Vec<f32>) {
    let (rows, padded) = (values.len() / width, width.next_multiple_of(2));
    let (mut levels, mut steps) = (vec![0; rows * padded], Vec::with_capacity(rows));
    let mut activated = vec![0.0; width];
    for (mut row, levels) in values.chunks_exact(width).zip(levels.chunks_exact_mut(padded)) {
        if after_gelu {
            crate::gelu(row, &mut activated);
            row = &activated;
        }
        steps.push(vectorized(
            #[inline(always)]
            || {
                // The floor is for rows so small that their squares vanish.
                let step = larger(length(row), 1e-15) / LENGTH;
                let inverse = step.recip();
                for (level, value) in levels.iter_mut().zip(row) {
                    *level = (value * inverse + ROUNDING_SHIFT).to_bits() as i16;
                }
                step
            },
        ));
    }
    (levels, steps)
}

#[inline(always)]
fn length(row: &[f32]) -> f32 {
    let (vectors, rest) = row.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for vector in vectors {
        lanes = std::array::from_fn(|lane| lanes[lane] + vector[lane] * vector[lane]);
    }
    lanes.into_iter().chain(rest.iter().map(|value| value * value)).sum::<f32>().sqrt()
}

/// As [`vnni::multiply`].
#[target_feature(enable = "avx2")]
fn multiply(
    pairs: &[Pair],
    rows: usize,
    packed: &[Line],
    mut finish: impl FnMut(usize, usize, &[i32; PANEL]),
) {
    let steps = pairs.len() / rows;
    let mut products = [[0; PANEL]; TILE];
    for (index, panel) in packed.chunks_exact(steps).enumerate() {
        for first in (0..rows).step_by(TILE) {
            // A short tile repeats its last row.
            let tile = std::array::from_fn(|at| &pairs[(first + at).min(rows - 1) * steps..]);
            for part in 0..PANEL / PART {
                for (products, sums) in products.iter_mut().zip(multiply_tile(tile, panel, part)) {
                    products.as_chunks_mut::<PART>().0[part] = bytemuck::cast(sums);
                }
            }
            for (row, products) in (first..rows).zip(&products) {
                finish(row, index * PANEL, products);
            }
        }
    }
}

#[target_feature(enable = "avx2")]
fn multiply_tile(tile: [&[Pair]; TILE], panel: &[Line], part: usize) -> [[__m256i; 2]; TILE] {
    let tile = tile.map(|row| &row[..panel.len()]);
    let mut sums = [[_mm256_setzero_si256(); 2]; TILE];
    for (step, line) in panel.iter().enumerate() {
        let weights: [__m256i; 2] = bytemuck::cast(line.as_chunks::<{ 4 * PART }>().0[part]);
        for (sums, row) in sums.iter_mut().zip(tile) {
            let pair = _mm256_set1_epi32(i32::from_ne_bytes(row[step]));
            for (sum, weights) in sums.iter_mut().zip(weights) {
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pair, weights));
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the output against plain floats, and that both ways to multiply give its bits.
    fn check(input: &[f32], weights: &[f32], inputs: usize) {
        let (packed, scales) = pack(weights, inputs);
        let biases: Vec<f32> = (0..scales.len()).map(|output| output as f32 / 64.0).collect();
        let layer =
            Layer { inputs, after_gelu: false, packed: &packed, scales: &scales, biases: &biases };
        let mut got = vec![0.0; input.len() / inputs * scales.len()];
        let mut without_vnni = got.clone();
        linear(layer, input, &mut got);
        linear_with(false, layer, input, &mut without_vnni);
        assert_eq!(got, without_vnni);
        for (row, got) in input.chunks(inputs).zip(got.chunks(scales.len())) {
            for ((column, bias), got) in weights.chunks(inputs).zip(&biases).zip(got) {
                let due = row.iter().zip(column).map(|(a, w)| a * w).sum::<f32>() + bias;
                let tolerance = 1e-4 * length(row) * length(column) + 1e-6;
                assert!((got - due).abs() <= tolerance, "{got} is not {due}");
            }
        }
    }

    #[test]
    fn any_shape_is_near_the_floats_despite_outliers() {
        let mut random = fastrand::Rng::with_seed(5);
        for rows in 1..=14 {
            let (inputs, outputs) = (random.usize(1..400), random.usize(1..200));
            let mut floats = |n| (0..n).map(|_| random.f32() - 0.5).collect::<Vec<_>>();
            let (mut input, weights) = (floats(rows * inputs), floats(outputs * inputs));
            input[0] = 300.0;
            check(&input, &weights, inputs);
        }
    }

    #[test]
    fn the_largest_levels_and_sums_do_not_overflow() {
        let rows = [[1.0; 4096], [-1.0; 4096], [0.0; 4096], [0.0; 4096]];
        let mut rows = rows.as_flattened().to_vec();
        rows[2 * 4096] = -7.0;
        check(&rows, &rows, 4096);
    }
}
