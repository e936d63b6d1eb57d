//! Offers `bert-kernels` to ONNX Runtime as the operators of the `embgam` domain.

use bert_kernels::int8::{KERNELS, Layer};
use bert_kernels::{Columns, RowScale, quantize_gelu, quantize_rows};
use bytemuck::{cast_slice, cast_slice_mut};
use ort::operator::{
    BoxedKernel, ComputeContext, KernelContext, Operator, OperatorDomain, OperatorInput,
    OperatorOutput,
};
use ort::value::TensorElementType::{self, Float32, Int32, Int64, Uint8};
use ort::value::{ValueRef, ValueRefMut};

pub(super) fn domain() -> ort::Result<OperatorDomain> {
    let kernel = |name, inputs, outputs, compute| Kernel { name, inputs, outputs, compute };
    let domain = OperatorDomain::new("embgam")?
        .add(kernel("Attention", &[Float32, Float32, Int64], &[Float32], attention))?
        .add(kernel("AddAndNorm", &[Float32; 4], &[Float32], add_and_norm))?
        .add(kernel("Gelu", &[Float32], &[Float32], gelu))?
        .add(kernel("QuantizeRows", &[Float32], &[Uint8, Float32], |call| {
            quantize(call, quantize_rows)
        }))?
        .add(kernel("QuantizeGelu", &[Float32], &[Uint8, Float32], |call| {
            quantize(call, quantize_gelu)
        }))?
        .add(kernel(
            "DequantizeRows",
            &[Int32, Float32, Int32, Float32, Float32],
            &[Float32],
            dequantize_rows,
        ))?
        .add(kernel(
            "Linear",
            &[Float32, Float32, Int32, Float32, Uint8, Int32],
            &[Float32],
            linear,
        ))?;
    Ok(domain)
}

struct Kernel {
    name: &'static str,
    inputs: &'static [TensorElementType],
    outputs: &'static [TensorElementType],
    compute: fn(&Call) -> ort::Result<()>,
}

impl Operator for Kernel {
    type Kernel<'attr> = BoxedKernel<'attr>;

    fn name(&self) -> &str {
        self.name
    }

    fn inputs(&self) -> impl IntoIterator<Item = OperatorInput> {
        self.inputs.iter().copied().map(OperatorInput::required)
    }

    fn outputs(&self) -> impl IntoIterator<Item = OperatorOutput> {
        self.outputs.iter().copied().map(OperatorOutput::required)
    }

    fn create_kernel<'attr>(&self, node: &KernelContext<'attr>) -> ort::Result<BoxedKernel<'attr>> {
        let number = |name| node.get::<i64>(name).unwrap_or_default() as usize;
        let (heads, kernel, after_gelu) =
            (number("num_heads"), number("kernel"), number("after_gelu") == 1);
        let epsilon = node.get("epsilon").unwrap_or_default();
        let (compute, count) = (self.compute, self.inputs.len());
        Ok(Box::new(move |context: &ComputeContext| {
            let input = |index| context.input(index)?.ok_or_else(|| ort::Error::new("no input"));
            let inputs = (0..count).map(input).collect::<ort::Result<_>>()?;
            compute(&Call { context, inputs, heads, epsilon, kernel, after_gelu })
        }))
    }
}

/// One run of a node, whose first input is `[rows, width]`.
struct Call<'a> {
    context: &'a ComputeContext,
    inputs: Vec<ValueRef<'a>>,
    heads: usize,
    epsilon: f32,
    kernel: usize,
    after_gelu: bool,
}

impl Call<'_> {
    fn input<T: ort::value::PrimitiveTensorElementType>(&self, index: usize) -> ort::Result<&[T]> {
        Ok(self.inputs[index].try_extract_tensor()?.1)
    }

    fn width(&self) -> usize {
        self.inputs[0].shape()[1] as usize
    }

    /// Inputs 1 to 3 of the int8 operators.
    fn columns(&self) -> ort::Result<Columns<'_>> {
        Ok(Columns { scales: self.input(1)?, sums: self.input(2)?, biases: self.input(3)? })
    }

    fn output(&self, index: usize, width: usize) -> ort::Result<ValueRefMut<'_>> {
        let output = self.context.output(index, [self.inputs[0].shape()[0], width as i64])?;
        output.ok_or_else(|| ort::Error::new("no output"))
    }
}

fn attention(call: &Call) -> ort::Result<()> {
    let (queries, keys_values, starts) = (call.input(0)?, call.input(1)?, call.input(2)?);
    let mut output = call.output(0, call.width())?;
    let output = output.try_extract_tensor_mut()?.1;
    bert_kernels::attend(queries, keys_values, starts, call.width(), call.heads, output);
    Ok(())
}

fn add_and_norm(call: &Call) -> ort::Result<()> {
    let (terms, norm) = ([call.input(0)?, call.input(1)?], [call.input(2)?, call.input(3)?]);
    let mut output = call.output(0, call.width())?;
    bert_kernels::add_and_norm(terms, norm, call.epsilon, output.try_extract_tensor_mut()?.1);
    Ok(())
}

fn gelu(call: &Call) -> ort::Result<()> {
    let mut output = call.output(0, call.width())?;
    bert_kernels::gelu(call.input(0)?, output.try_extract_tensor_mut()?.1);
    Ok(())
}

fn quantize(call: &Call, kernel: fn(&[f32], usize, &mut [u8], &mut [RowScale])) -> ort::Result<()> {
    let (mut bytes, mut scales) = (call.output(0, call.width())?, call.output(1, 2)?);
    let scales = cast_slice_mut(scales.try_extract_tensor_mut::<f32>()?.1);
    let bytes = bytes.try_extract_tensor_mut()?.1;
    kernel(call.input(0)?, call.width(), bytes, scales);
    Ok(())
}

fn dequantize_rows(call: &Call) -> ort::Result<()> {
    let (products, rows) = (call.input(0)?, cast_slice(call.input::<f32>(4)?));
    let mut output = call.output(0, call.width())?;
    bert_kernels::dequantize_rows(
        products,
        rows,
        call.columns()?,
        output.try_extract_tensor_mut()?.1,
    );
    Ok(())
}

fn linear(call: &Call) -> ort::Result<()> {
    let (columns, packed, checksums) = (call.columns()?, call.input(4)?, call.input(5)?);
    let layer =
        Layer { inputs: call.width(), after_gelu: call.after_gelu, packed, checksums, columns };
    let mut output = call.output(0, columns.scales.len())?;
    (KERNELS[call.kernel].linear)(layer, call.input(0)?, output.try_extract_tensor_mut()?.1);
    Ok(())
}
