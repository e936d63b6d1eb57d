//! What every int8 kernel takes and offers.

use crate::{Columns, QuantizedWeights};

pub struct Kernel {
    /// Whether it runs on this CPU, and beats ONNX Runtime's there.
    pub is_fastest: fn() -> bool,
    /// A layer's inputs must be a multiple of this.
    pub input_step: usize,
    pub pack: fn(&QuantizedWeights) -> (Vec<u8>, Vec<i32>),
    /// `output = input × weights + biases`, with the same bits from every kernel.
    pub linear: fn(Layer<'_>, &[f32], &mut [f32]),
    /// The multiplications of that many rows of bytes and nothing else, for the benchmark to time.
    pub products_alone: fn(&[u8], usize, &[u8], &mut [i32]),
}

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub inputs: usize,
    /// Whether GELU is applied to the input first.
    pub after_gelu: bool,
    /// The two results of [`Kernel::pack`].
    pub packed: &'a [u8],
    pub checksums: &'a [i32],
    pub columns: Columns<'a>,
}
