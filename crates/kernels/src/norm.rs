//! The residual sum and layer norm that end each half of a layer.

use crate::{reduce, vectorized};

/// `output = norm(input + skip) × scales + shifts`, row by row. A `skip` of one row is repeated.
pub fn add_and_norm(
    [input, skip]: [&[f32]; 2],
    [scales, shifts]: [&[f32]; 2],
    epsilon: f32,
    output: &mut [f32],
) {
    let width = scales.len();
    let mut squares = vec![0.0; width];
    let rows = input.chunks_exact(width).zip(skip.chunks_exact(width).cycle());
    vectorized(
        #[inline(always)]
        || {
            for ((input, skip), row) in rows.zip(output.chunks_exact_mut(width)) {
                for (sum, (a, b)) in row.iter_mut().zip(input.iter().zip(skip)) {
                    *sum = a + b;
                }
                let mean = reduce(row, 0.0, |a, b| a + b) / width as f32;
                for (square, value) in squares.iter_mut().zip(&*row) {
                    *square = (value - mean) * (value - mean);
                }
                let variance = reduce(&squares, 0.0, |a, b| a + b) / width as f32;
                let inverse = (variance + epsilon).sqrt().recip();
                for (value, (scale, shift)) in row.iter_mut().zip(scales.iter().zip(shifts)) {
                    *value = (*value - mean) * inverse * scale + shift;
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    #[test]
    fn rows_are_normed_apart() {
        let mut output = [0.0; 4];
        let sum: [&[f32]; 2] = [&[1.0, 2.0, 50.0, 0.0], &[0.0, 1.0, 50.0, 0.0]];
        super::add_and_norm(sum, [&[2.0, 3.0], &[0.5, 0.0]], 0.0, &mut output);
        assert_eq!(output, [-1.5, 3.0, 2.5, -3.0]);
    }
}
