//! The inner loops that the CPU graph adds to ONNX Runtime.
//!
//! Every result depends on one text alone, and has the same bits on every CPU.

mod attention;
#[cfg(target_arch = "x86_64")]
mod avx2;
pub mod floats;
mod gelu;
#[cfg(target_arch = "x86_64")]
pub mod int16;
pub mod int8;
mod kernel;
mod mean;
mod norm;
mod quantize;
#[cfg(target_arch = "x86_64")]
mod vnni;

pub use attention::{Attention, Distances, Embedded, in_vectors};
pub use gelu::{gated_gelu, gelu, quantize_gelu};
pub use mean::mean_of_texts;
pub use norm::add_and_norm;
pub use quantize::{Columns, QuantizedWeights, RowScale, dequantize_rows, quantize_rows};

/// Runs `work` compiled for the CPU's widest vectors. Only code that is inlined into `work` gains.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if has_avx512() {
        #[target_feature(enable = "avx512bw")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the CPU has AVX-512.
        return unsafe { with_avx512(work) };
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the CPU has both.
        return unsafe { with_avx2(work) };
    }
    work()
}

#[inline(always)]
fn has_avx512() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512bw");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Adding this to a small float leaves its nearest integer in the low bits. Unlike `as`, that
/// vectorizes.
const ROUNDING_SHIFT: f32 = 12_582_912.0;

/// `f32::max` without the NaN handling that keeps it from being one instruction.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

const LANES: usize = 16;

/// Folds lane by lane, since the compiler may not reorder a plain float fold.
#[inline(always)]
pub fn reduce(values: &[f32], start: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (vectors, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for vector in vectors {
        lanes = std::array::from_fn(|lane| combine(lanes[lane], vector[lane]));
    }
    let half: [f32; 8] = std::array::from_fn(|lane| combine(lanes[lane], lanes[lane + 8]));
    let quarter: [f32; 4] = std::array::from_fn(|lane| combine(half[lane], half[lane + 4]));
    quarter.iter().chain(rest).copied().fold(start, combine)
}

/// `e^x` as `2^n × e^r`, with a Taylor series for the small rest `r`.
#[inline(always)]
pub fn exp_of_negative(x: f32) -> f32 {
    // Below this the result cannot matter, and products with it could be slow subnormals.
    let x = larger(x, -50.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDING_SHIFT);
    let rest = (shifted - ROUNDING_SHIFT).mul_add(-std::f32::consts::LN_2, x);
    let terms = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let series = terms.iter().fold(1.0 / 720.0, |sum: f32, &term| sum.mul_add(rest, term));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}
