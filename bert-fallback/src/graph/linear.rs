//! A linear layer over `[tokens, inputs]`, in each number format.

use emb_gam_kernels::QuantizedWeights;
use emb_gam_kernels::int8::KERNELS;

use super::parameters::Linear;
use super::{Layout, Numbers, Plan};
use crate::onnx::{Element, Graph, Value, int};

/// Adds the encoder's linear layers to a graph.
pub(super) struct Linears<'a> {
    pub(super) graph: &'a Graph,
    pub(super) plan: Plan,
}

impl Linears<'_> {
    /// Only a packed graph can apply GELU to the input first.
    pub(super) fn add(&self, input: Value, layer: Linear, after_gelu: bool) -> Value {
        let graph = self.graph;
        if self.plan.is_int8() {
            return int8_linear(graph, self.plan, input, &layer, after_gelu);
        }
        #[cfg(target_arch = "x86_64")]
        if self.plan.numbers == Numbers::Int16 {
            let (packed, scales) = emb_gam_kernels::int16::pack(&layer.weights, layer.inputs());
            let packed = graph.tensor(Element::U8, &[packed.len()], &packed);
            let [scales, biases] = [scales, layer.biases].map(|it| graph.floats(&[it.len()], &it));
            let choices = [int("after_gelu", after_gelu.into())];
            return graph.op_with("embgam:WideLinear", &[input, scales, biases, packed], choices);
        }
        let input = if after_gelu { graph.op("embgam:Gelu", &[input]) } else { input };
        float_linear(graph, input, &layer).0
    }
}

fn int8_linear(graph: &Graph, plan: Plan, input: Value, layer: &Linear, after_gelu: bool) -> Value {
    let weights = QuantizedWeights::new(&layer.weights, layer.inputs());
    let per_output = [layer.outputs()];
    let scales = graph.floats(&per_output, &weights.scales);
    let sums = graph.tensor(Element::I32, &per_output, &weights.sums);
    let biases = graph.floats(&per_output, &layer.biases);
    let multiply = |bytes| {
        let shape = [layer.inputs(), layer.outputs()];
        graph
            .op("MatMulInteger", &[bytes, graph.tensor(Element::I8, &shape, &weights.transposed())])
    };
    match (plan.layout, plan.numbers) {
        (Layout::Packed, Numbers::Int8Own(at))
            if layer.inputs().is_multiple_of(KERNELS[at].input_step) =>
        {
            let (packed, checksums) = (KERNELS[at].pack)(&weights);
            let packed = graph.tensor(Element::U8, &[packed.len()], &packed);
            let checksums = graph.tensor(Element::I32, &[checksums.len()], &checksums);
            let choices = [int("kernel", at as i64), int("after_gelu", after_gelu.into())];
            graph.op_with(
                "embgam:Linear",
                &[input, scales, sums, biases, packed, checksums],
                choices,
            )
        }
        (Layout::Packed, _) => {
            let quantizer = if after_gelu { "embgam:QuantizeGelu" } else { "embgam:QuantizeRows" };
            let [bytes, rows] = graph.op_outputs(quantizer, &[input], []);
            graph.op("embgam:DequantizeRows", &[multiply(bytes), scales, sums, biases, rows])
        }
        (Layout::Padded, _) => {
            let [bytes, step, zero] = quantize_rows(graph, input);
            let centred =
                graph.sub(multiply(bytes), graph.mul(graph.cast(zero, Element::I32), sums));
            graph.add(graph.mul(graph.mul(graph.cast(centred, Element::F32), step), scales), biases)
        }
    }
}

/// The output, and the weights for a backward pass.
pub(super) fn float_linear(graph: &Graph, input: Value, layer: &Linear) -> (Value, Value) {
    let weights = graph.floats(&[layer.outputs(), layer.inputs()], &layer.weights);
    let biases = graph.floats(&[layer.outputs()], &layer.biases);
    (graph.op_with("Gemm", &[input, weights, biases], [int("transB", 1)]), weights)
}

/// [`emb_gam_kernels::quantize_rows`] in standard operators: the bytes, each row's step and its zero.
fn quantize_rows(graph: &Graph, input: Value) -> [Value; 3] {
    let (nothing, top) = (graph.scalar(0.0), graph.scalar(255.0));
    let low = graph.op("Min", &[graph.reduce("ReduceMin", input), nothing]);
    let high = graph.op("Max", &[graph.reduce("ReduceMax", input), nothing]);
    let step = graph.div(graph.sub(high, low), top);
    let step = graph.op("Max", &[step, graph.scalar(f32::MIN_POSITIVE)]);
    let zero = graph.op("Round", &[graph.div(graph.op("Neg", &[low]), step)]);
    let levels = graph.add(graph.mul(input, graph.op("Reciprocal", &[step])), zero);
    [graph.op("QuantizeLinear", &[levels, graph.scalar(1.0)]), step, zero]
}
