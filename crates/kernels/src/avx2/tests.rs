use super::*;
use crate::quantize::tests::Case;

/// Asserts the bits that 32-bit sums give, as VNNI's are, and returns the rows done again.
fn assert_exact(case: &Case) -> usize {
    let (packed, checksums) = (pack(&case.weights), checksums(&case.weights));
    let mut got = vec![0.0; case.expected.len()];
    let repeated = linear(&case.input, &packed, &checksums, case.columns(), &mut got);
    assert_eq!(got, case.expected);
    repeated
}

#[test]
fn any_shape_gives_the_exact_sums_on_the_fast_path() {
    Case::of_many_shapes(1).for_each(|case| assert_eq!(assert_exact(&case), 0));
}

#[test]
fn overflows_are_repaired_even_when_they_cancel() {
    let weights = [vec![1.0; 256], vec![-1.0; 256]].concat();
    let mut quiet_row = vec![0.0; 256];
    quiet_row[7] = 1.0;
    let input = [vec![1.0; 256], quiet_row, vec![-1.0; 256]].concat();
    assert_eq!(assert_exact(&Case::new(input, &weights, 256)), 2);
}
