use super::*;
use crate::dequantize_rows;

/// Asserts the bits that 32-bit sums give, as VNNI's are, and returns the rows done again.
fn assert_exact(input: &[f32], weights: &[f32], inputs: usize) -> usize {
    let weights = QuantizedWeights::new(weights, inputs);
    let biases: Vec<f32> = (0..weights.scales.len()).map(|output| output as f32).collect();
    let columns = Columns { scales: &weights.scales, sums: &weights.sums, biases: &biases };
    let (mut bytes, mut scales) = (vec![0; input.len()], vec![[0.0; 2]; input.len() / inputs]);
    quantize_rows(input, inputs, &mut bytes, &mut scales);
    let mut products = Vec::new();
    for row in bytes.chunks(inputs) {
        products.extend(weights.values.chunks(inputs).map(|column| {
            row.iter().zip(column).map(|(&a, &w)| i32::from(a) * i32::from(w)).sum::<i32>()
        }));
    }
    let (mut expected, mut got) = (vec![0.0; products.len()], vec![0.0; products.len()]);
    dequantize_rows(&products, &scales, columns, &mut expected);
    let repeated = linear(input, &pack(&weights), &checksums(&weights), columns, &mut got);
    assert_eq!(got, expected);
    repeated
}

#[test]
fn any_shape_gives_the_exact_sums_on_the_fast_path() {
    let mut random = fastrand::Rng::with_seed(3);
    for rows in 1..=14 {
        let (inputs, outputs) = (random.usize(1..400), random.usize(1..70));
        let mut floats = |n| (0..n).map(|_| (random.f32() - 0.5).powi(5)).collect::<Vec<_>>();
        assert_eq!(assert_exact(&floats(rows * inputs), &floats(outputs * inputs), inputs), 0);
    }
}

#[test]
fn overflows_are_repaired_even_when_they_cancel() {
    let weights = [vec![1.0; 256], vec![-1.0; 256]].concat();
    let mut quiet_row = vec![0.0; 256];
    quiet_row[7] = 1.0;
    let input = [vec![1.0; 256], quiet_row, vec![-1.0; 256]].concat();
    assert_eq!(assert_exact(&input, &weights, 256), 2);
}
