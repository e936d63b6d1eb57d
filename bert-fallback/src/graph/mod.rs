//! Turns a checkpoint into an ONNX graph.

mod backward;
mod cache;
mod forward;
mod linear;
mod parameters;

use std::path::Path;

pub(crate) use self::cache::{cached_graph, fingerprint};
use self::parameters::Parameters;
use crate::checkpoint::Checkpoint;
use crate::error::{Error, InFile};
use crate::onnx::{Element, Graph, Value};
use crate::{Device, Gradient, Pooling, Precision};

/// The output with a row per text, and the one with a row per token.
pub(crate) const PER_TEXT: &str = "logits";
pub(crate) const PER_TOKEN: &str = "per_token";

/// The inputs of a packed graph: three with an entry per token, and each text's first token.
pub(crate) const TOKEN_IDS: &str = "input_ids";
pub(crate) const POSITIONS: &str = "position_ids";
pub(crate) const OWNERS: &str = "text_of_token";
pub(crate) const STARTS: &str = "text_starts";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    Classify,
    Embed(Pooling),
    Explain(Gradient),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// All texts in one row of tokens, without padding. Uses our own operators.
    Packed,
    /// `input_ids` and `attention_mask` of `[texts, tokens]`, which any ONNX Runtime can run.
    Padded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Numbers {
    Fp32,
    Fp16,
    /// ONNX Runtime's integer product, which uses VNNI, AMX or Arm's dot product.
    Int8,
    /// The same sums from one of our own kernels, by its position in their table.
    Int8Own(usize),
}

/// Everything but the checkpoint that decides what graph is built.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) task: Task,
    pub(crate) layout: Layout,
    pub(crate) numbers: Numbers,
}

impl Plan {
    pub(crate) fn new(task: Task, precision: Precision, device: Device) -> Self {
        let numbers = match (precision, device) {
            _ if matches!(task, Task::Explain(_)) => {
                return Self { task, layout: Layout::Packed, numbers: Numbers::Fp32 };
            }
            (Precision::Fp32, _) => Numbers::Fp32,
            (Precision::Fp16, _) | (Precision::Auto, Device::Cuda) => Numbers::Fp16,
            (Precision::Int8 | Precision::Auto, _) => fastest_int8(),
        };
        let packed = device == Device::Cpu && numbers != Numbers::Fp16;
        Self { task, layout: if packed { Layout::Packed } else { Layout::Padded }, numbers }
    }

    /// The plan that gives the same answers on any machine, with ONNX Runtime's operators alone.
    pub(crate) fn portable(self) -> Self {
        let numbers = if self.is_int8() { Numbers::Int8 } else { self.numbers };
        Self { task: self.task, layout: Layout::Padded, numbers }
    }

    fn is_int8(self) -> bool {
        !matches!(self.numbers, Numbers::Fp32 | Numbers::Fp16)
    }
}

/// The variable lets one machine test and time our kernel beside ONNX Runtime's.
fn fastest_int8() -> Numbers {
    match std::env::var("EMBGAM_INT8_KERNEL").as_deref() {
        Ok("onnxruntime") => Numbers::Int8,
        _ => bert_kernels::int8::fastest().map_or(Numbers::Int8, Numbers::Int8Own),
    }
}

pub(crate) fn write_graph(
    checkpoint: &Checkpoint,
    plan: Plan,
    path: &Path,
    external_data: bool,
) -> Result<(), Error> {
    let parameters = Parameters::open(checkpoint)?;
    let float = if plan.numbers == Numbers::Fp16 { Element::F16 } else { Element::F32 };
    let graph = Graph::new(path, float, external_data);
    match plan.task {
        Task::Explain(gradient) => backward::build(&graph, &parameters, gradient)?,
        _ => forward::build(&graph, &parameters, plan)?,
    }
    graph.save().in_file(path)
}

/// Each token's word embedding, and what is added to it for its position and type.
fn embeddings(
    graph: &Graph,
    parameters: &Parameters,
    [ids, positions]: [Value; 2],
    half_table: bool,
) -> Result<[Value; 2], Error> {
    let shape = |table: &[f32]| [table.len() / parameters.model.width, parameters.model.width];
    let (words, places) = (parameters.word_embeddings()?, parameters.place_embeddings()?);
    let words = if half_table {
        graph.cast(graph.op("Gather", &[graph.halves(&shape(&words), &words), ids]), graph.float)
    } else {
        graph.op("Gather", &[graph.floats(&shape(&words), &words), ids])
    };
    Ok([words, graph.op("Gather", &[graph.floats(&shape(&places), &places), positions])])
}
