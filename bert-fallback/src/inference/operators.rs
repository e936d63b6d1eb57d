//! Offers `emb-gam-kernels` to ONNX Runtime as the operators of the `embgam` domain.

use bytemuck::{cast_slice, cast_slice_mut};
use emb_gam_kernels::int8::{KERNELS, Layer};
use emb_gam_kernels::{
    Attention, Columns, Distances, Embedded, RowScale, quantize_gelu, quantize_rows,
};
use ort::value::TensorElementType::{Float32, Int32, Int64, Uint8};

use super::custom::{Attributes, Call, Operator};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new(c"Attention", &[Float32, Float32, Int64], &[Float32], |call| {
        attention(call, Distances::Unseen)
    }),
    Operator::new(c"BiasedAttention", &[Float32, Float32, Int64, Float32], &[Float32], |call| {
        attention(call, Distances::Biased(call.input(3)?))
    }),
    Operator::new(c"RotaryAttention", &[Float32, Float32, Int64, Float32], &[Float32], |call| {
        attention(call, Distances::Rotary(call.input(3)?))
    }),
    Operator::new(
        c"DisentangledAttention",
        &[Float32, Float32, Int64, Int32, Float32, Float32],
        &[Float32],
        |call| {
            let (rows, keys, queries) = (call.input(3)?, call.input(4)?, call.input(5)?);
            attention(call, Distances::Disentangled(Embedded { rows, keys, queries }))
        },
    ),
    Operator::new(c"MeanOfTexts", &[Float32, Int64], &[Float32], mean_of_texts),
    Operator::new(c"GatedGelu", &[Float32], &[Float32], gated_gelu),
    Operator::new(c"AddAndNorm", &[Float32; 4], &[Float32], add_and_norm),
    Operator::new(c"Gelu", &[Float32], &[Float32], gelu),
    Operator::new(c"QuantizeRows", &[Float32], &[Uint8, Float32], |call| {
        quantize(call, quantize_rows)
    }),
    Operator::new(c"QuantizeGelu", &[Float32], &[Uint8, Float32], |call| {
        quantize(call, quantize_gelu)
    }),
    Operator::new(
        c"DequantizeRows",
        &[Int32, Float32, Int32, Float32, Float32],
        &[Float32],
        dequantize_rows,
    ),
    Operator::new(c"Linear", &[Float32, Float32, Int32, Float32, Uint8, Int32], &[Float32], linear),
    #[cfg(target_arch = "x86_64")]
    Operator::new(c"WideLinear", &[Float32, Float32, Float32, Uint8], &[Float32], wide_linear),
];

/// Inputs 1 to 3 of the int8 operators.
fn columns<'a>(call: &'a Call) -> ort::Result<Columns<'a>> {
    Ok(Columns { scales: call.input(1)?, sums: call.input(2)?, biases: call.input(3)? })
}

fn attention(call: &Call, distances: Distances) -> ort::Result<()> {
    let (width, Attributes { heads, scale, window, is_causal, .. }) =
        (call.width(), *call.attributes);
    let attention = Attention { width, heads, scale, window, is_causal, distances };
    attention.attend(call.input(0)?, call.input(1)?, call.input(2)?, call.output(0, width)?);
    Ok(())
}

fn mean_of_texts(call: &Call) -> ort::Result<()> {
    let starts = call.input(1)?;
    let output = call.output_of(0, [starts.len(), call.width()])?;
    emb_gam_kernels::mean_of_texts(call.input(0)?, starts, output);
    Ok(())
}

fn gated_gelu(call: &Call) -> ort::Result<()> {
    emb_gam_kernels::gated_gelu(call.input(0)?, call.width(), call.output(0, call.width() / 2)?);
    Ok(())
}

fn add_and_norm(call: &Call) -> ort::Result<()> {
    let (terms, norm) = ([call.input(0)?, call.input(1)?], [call.input(2)?, call.input(3)?]);
    emb_gam_kernels::add_and_norm(
        terms,
        norm,
        call.attributes.epsilon,
        call.output(0, call.width())?,
    );
    Ok(())
}

fn gelu(call: &Call) -> ort::Result<()> {
    emb_gam_kernels::gelu(call.input(0)?, call.output(0, call.width())?);
    Ok(())
}

fn quantize(call: &Call, kernel: fn(&[f32], usize, &mut [u8], &mut [RowScale])) -> ort::Result<()> {
    let (bytes, scales) = (call.output(0, call.width())?, call.output::<f32>(1, 2)?);
    kernel(call.input(0)?, call.width(), bytes, cast_slice_mut(scales));
    Ok(())
}

fn dequantize_rows(call: &Call) -> ort::Result<()> {
    let (products, rows) = (call.input(0)?, cast_slice(call.input::<f32>(4)?));
    emb_gam_kernels::dequantize_rows(products, rows, columns(call)?, call.output(0, call.width())?);
    Ok(())
}

fn linear(call: &Call) -> ort::Result<()> {
    let (columns, packed, checksums) = (columns(call)?, call.input(4)?, call.input(5)?);
    let Attributes { after_gelu, kernel, .. } = *call.attributes;
    let layer = Layer { inputs: call.width(), after_gelu, packed, checksums, columns };
    (KERNELS[kernel].linear)(layer, call.input(0)?, call.output(0, columns.scales.len())?);
    Ok(())
}

#[cfg(target_arch = "x86_64")]
fn wide_linear(call: &Call) -> ort::Result<()> {
    use emb_gam_kernels::int16::{Layer, linear};

    let (scales, biases, packed) = (call.input(1)?, call.input(2)?, call.input(3)?);
    let after_gelu = call.attributes.after_gelu;
    let layer = Layer { inputs: call.width(), after_gelu, packed, scales, biases };
    linear(layer, call.input(0)?, call.output(0, scales.len())?);
    Ok(())
}
