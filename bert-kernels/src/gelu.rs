//! GELU with the same bits on every CPU: int8's rounding magnifies any difference.

use crate::{exp_of_negative, larger, vectorized};

/// `x Φ(x)`, with the normal tail from Abramowitz and Stegun's formula 26.2.17.
pub fn gelu(input: &[f32], output: &mut [f32]) {
    const DENSITY_AT_ZERO: f32 = 0.398_942_3;
    const TERMS: [f32; 4] = [-1.821_256, 1.781_477_9, -0.356_563_78, 0.319_381_53];
    vectorized(
        #[inline(always)]
        || {
            for (output, &x) in output.iter_mut().zip(input) {
                let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
                let series = TERMS.iter().fold(1.330_274_5, |sum, term| sum * t + term) * t;
                let tail = series * DENSITY_AT_ZERO * exp_of_negative(-0.5 * x * x);
                *output = larger(x, 0.0) - x.abs() * tail;
            }
        },
    );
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
