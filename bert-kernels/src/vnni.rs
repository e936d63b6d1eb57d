//! An int8 linear layer for x86 CPUs with AVX-512 VNNI.
//!
//! Unlike ONNX Runtime's, it reads the weights where they are mapped, fetches them ahead of use,
//! which keeps small batches fast, and rescales each sum before it leaves the cache.

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::quantize::{Columns, QuantizedWeights, quantize_rows, rescale};

/// Outputs per panel: four vectors of sixteen 32-bit sums.
const PANEL: usize = 64;
const VECTORS: usize = 4;
/// Tokens per tile: 6 × 4 sums, 4 weights and an input fit the 32 registers.
const TILE: usize = 6;
const CACHE_LINE: usize = 64;

/// Four weights for each output of a panel.
type Line = [u8; 4 * PANEL];
type Vectors = [__m512i; VECTORS];

fn is_available() -> bool {
    is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw")
}

/// Whether this kernel runs here and beats ONNX Runtime's, which is faster where it can use AMX.
pub fn is_fastest() -> bool {
    const AMX_INT8: u32 = 1 << 25;
    is_available() && __cpuid_count(7, 0).edx & AMX_INT8 == 0
}

/// Lays the weights out in the order in which [`linear`] reads them.
pub fn pack(weights: &QuantizedWeights) -> Vec<u8> {
    let steps = weights.inputs.div_ceil(4);
    let mut packed: Vec<Line> = vec![[0; 4 * PANEL]; weights.scales.len().div_ceil(PANEL) * steps];
    for (output, column) in weights.values.chunks_exact(weights.inputs).enumerate() {
        for (line, four) in packed[output / PANEL * steps..].iter_mut().zip(column.chunks(4)) {
            line[output % PANEL * 4..][..four.len()].copy_from_slice(bytemuck::cast_slice(four));
        }
    }
    packed.into_flattened()
}

/// `output = input × weights + biases`, for rows of floats.
///
/// # Panics
/// Without VNNI, or if the sizes do not belong together.
pub fn linear(input: &[f32], packed: &[u8], columns: Columns, output: &mut [f32]) {
    assert!(is_available());
    // SAFETY: the CPU has VNNI.
    unsafe { linear_with_vnni(input, packed.as_chunks().0, columns, output) }
}

/// The multiplications of [`linear`] and nothing else, for the benchmark to time.
///
/// # Panics
/// As [`linear`] does.
pub fn products_alone(bytes: &[u8], rows: usize, packed: &[u8]) {
    assert!(is_available());
    let discard = |_, _, products: &[i32; PANEL]| _ = std::hint::black_box(products);
    // SAFETY: the CPU has VNNI.
    unsafe { multiply(bytes.as_chunks().0, rows, packed.as_chunks().0, discard) }
}

#[target_feature(enable = "avx512vnni,avx512bw")]
fn linear_with_vnni(input: &[f32], packed: &[Line], columns: Columns, output: &mut [f32]) {
    let outputs = columns.scales.len();
    let rows = output.len() / outputs;
    let inputs = input.len() / rows;
    assert_eq!(packed.len(), outputs.div_ceil(PANEL) * inputs.div_ceil(4));

    let (mut fours, mut scales) = (vec![[0; 4]; rows * inputs.div_ceil(4)], vec![[0.0; 2]; rows]);
    quantize_rows(input, inputs, fours.as_flattened_mut(), &mut scales);
    multiply(&fours, rows, packed, |row, first, products| {
        let (step, zero) = (scales[row][0], scales[row][1] as i32);
        let mut finish = |width: usize| {
            let (output, sums) = (&mut output[row * outputs + first..], &columns.sums[first..]);
            let (scales, biases) = (&columns.scales[first..][..width], &columns.biases[first..]);
            let (output, sums, biases) = (&mut output[..width], &sums[..width], &biases[..width]);
            for at in 0..width {
                let centred = products[at].wrapping_sub(zero.wrapping_mul(sums[at]));
                output[at] = rescale(centred, step, scales[at], biases[at]);
            }
        };
        // A width that is known when compiling gives whole vectors.
        if first + PANEL <= outputs { finish(PANEL) } else { finish(outputs - first) }
    });
}

/// Gives `finish` each row's number, a panel's first output, and their products.
#[target_feature(enable = "avx512vnni,avx512bw")]
fn multiply(
    fours: &[[u8; 4]],
    rows: usize,
    packed: &[Line],
    mut finish: impl FnMut(usize, usize, &[i32; PANEL]),
) {
    let steps = fours.len() / rows;
    // Weights are read once a batch, so they come from memory: each tile fetches its share of the
    // next panel meanwhile.
    let pace = size_of::<Line>().div_ceil(rows.div_ceil(TILE)).min(CACHE_LINE);
    let mut sums = [[0; PANEL]; TILE];
    for (index, panel) in packed.chunks_exact(steps).enumerate() {
        let next: *const i8 = panel.as_ptr_range().end.cast();
        for (tile, fours) in fours.chunks(TILE * steps).enumerate() {
            let ahead = (next.wrapping_add(tile * steps * pace), pace);
            let rows = fours.len() / steps;
            match rows {
                1 => multiply_tile::<1>(fours, panel, ahead, &mut sums),
                2 => multiply_tile::<2>(fours, panel, ahead, &mut sums),
                3 => multiply_tile::<3>(fours, panel, ahead, &mut sums),
                4 => multiply_tile::<4>(fours, panel, ahead, &mut sums),
                5 => multiply_tile::<5>(fours, panel, ahead, &mut sums),
                _ => multiply_tile::<TILE>(fours, panel, ahead, &mut sums),
            }
            for (row, sums) in sums[..rows].iter().enumerate() {
                finish(tile * TILE + row, index * PANEL, sums);
            }
        }
    }
}

#[target_feature(enable = "avx512vnni,avx512bw")]
#[inline(never)]
fn multiply_tile<const ROWS: usize>(
    fours: &[[u8; 4]],
    panel: &[Line],
    (ahead, pace): (*const i8, usize),
    products: &mut [[i32; PANEL]; TILE],
) {
    let rows: [_; ROWS] = std::array::from_fn(|row| &fours[row * panel.len()..][..panel.len()]);
    let mut sums = [[_mm512_setzero_si512(); VECTORS]; ROWS];
    for step in 0..panel.len() {
        _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(step * pace));
        // SAFETY: both types are plain bytes.
        let weights = unsafe { transmute::<Line, Vectors>(panel[step]) };
        for row in 0..ROWS {
            let four = _mm512_set1_epi32(i32::from_ne_bytes(rows[row][step]));
            for vector in 0..VECTORS {
                sums[row][vector] = _mm512_dpbusd_epi32(sums[row][vector], four, weights[vector]);
            }
        }
    }
    for row in 0..ROWS {
        // SAFETY: both types are plain bytes.
        products[row] = unsafe { transmute::<Vectors, [i32; PANEL]>(sums[row]) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quantize::tests::Case;

    #[test]
    fn any_shape_gives_the_exact_sums_or_a_cpu_without_vnni_is_refused() {
        for case in Case::of_many_shapes() {
            let got = std::panic::catch_unwind(|| {
                let mut got = vec![0.0; case.expected.len()];
                linear(&case.input, &pack(&case.weights), case.columns(), &mut got);
                got
            });
            assert_eq!(got.ok(), is_available().then_some(case.expected));
        }
    }
}
