//! GELU with the same bits on every CPU: int8's rounding magnifies any difference.

use crate::{RowScale, exp_of_negative, larger, quantize_rows, vectorized};

/// `x Φ(x)`, with the normal tail from Abramowitz and Stegun's formula 26.2.17.
pub fn gelu(input: &[f32], output: &mut [f32]) {
    const DENSITY_AT_ZERO: f32 = 0.398_942_3;
    const TERMS: [f32; 4] = [-1.821_256, 1.781_477_9, -0.356_563_78, 0.319_381_53];
    vectorized(
        #[inline(always)]
        || {
            for (output, &x) in output.iter_mut().zip(input) {
                let t = x.abs().mul_add(0.231_641_9, 1.0).recip();
                let series =
                    TERMS.iter().fold(1.330_274_5, |sum: f32, &term| sum.mul_add(t, term)) * t;
                let tail = series * DENSITY_AT_ZERO * exp_of_negative(-0.5 * x * x);
                *output = (-x.abs()).mul_add(tail, larger(x, 0.0));
            }
        },
    );
}

/// [`gelu`] of the first half of each row of `width` values, times the second half.
pub fn gated_gelu(input: &[f32], width: usize, output: &mut [f32]) {
    for (row, output) in input.chunks_exact(width).zip(output.chunks_exact_mut(width / 2)) {
        gelu(row, output);
        let factors = output.iter_mut().zip(&row[width / 2..]);
        vectorized(
            #[inline(always)]
            || factors.for_each(|(output, factor)| *output *= factor),
        );
    }
}

/// [`gelu`] and then [`quantize_rows`], a row at a time, so that the floats stay in the cache.
pub fn quantize_gelu(input: &[f32], width: usize, bytes: &mut [u8], scales: &mut [RowScale]) {
    let mut activated = vec![0.0; width];
    let outputs = bytes.chunks_exact_mut(width).zip(scales.chunks_exact_mut(1));
    for (row, (bytes, scale)) in input.chunks_exact(width).zip(outputs) {
        gelu(row, &mut activated);
        quantize_rows(&activated, width, bytes, scale);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_follows_the_normal_distribution() {
        let input = [-40.0, -3.0, -1.0, 0.0, 0.5, 2.0, 40.0];
        let below = [0.0, 0.001_349_898, 0.158_655_25, 0.5, 0.691_462_46, 0.977_249_87, 1.0];
        let mut output = [0.0; 7];
        super::gelu(&input, &mut output);
        for ((x, below), got) in input.iter().zip(below).zip(output) {
            assert!((got - x * below).abs() < 1e-6, "gelu({x}) is not {got}");
        }
    }
}
