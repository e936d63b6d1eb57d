//! Turns a checkpoint into an ONNX graph.

mod attention;
mod backward;
mod cache;
mod decoder;
mod distances;
mod forward;
mod linear;
mod network;
mod parameters;
mod texts;

use std::path::Path;

use emb_gam_core::model::Gradient;

use self::linear::Linears;
use self::parameters::Parameters;
use crate::checkpoint::{Checkpoint, TextTokenizer};
use crate::error::{Error, InFile};
use crate::onnx::{Element, Graph, Storage};
use crate::options::{Device, Precision};

/// The output with a row per text, and the one with a row per token.
pub(crate) const PER_TEXT: &str = "logits";
pub(crate) const PER_TOKEN: &str = "per_token";

/// The inputs of a packed graph: three with an entry per token, and each text's first token.
pub(crate) const TOKEN_IDS: &str = "input_ids";
pub(crate) const POSITIONS: &str = "position_ids";
pub(crate) const OWNERS: &str = "text_of_token";
pub(crate) const STARTS: &str = "text_starts";
/// An input of either layout, where the model tells the two texts of a pair apart.
pub(crate) const TYPES: &str = "token_type_ids";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    Classify,
    Embed(Pooling),
    /// For each token, the last layer's vector and then the middle one's.
    TwoLayers,
    Explain(Gradient),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// The last layer's mean, special tokens included.
    Mean,
    /// The layer that reads the first token: BERT's pooler, or the first of a classifier's head.
    Pooler,
    /// The mean, then the classifier's logits from the same pass.
    MeanAndLogits,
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
    /// Our 16-bit kernel, which only a packed graph has.
    #[cfg(target_arch = "x86_64")]
    Int16,
}

/// All but the checkpoint that decides what graph is built. Fingerprints hold its `Debug` form.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) task: Task,
    pub(crate) layout: Layout,
    pub(crate) numbers: Numbers,
}

impl Plan {
    pub(crate) fn new(task: Task, precision: Precision, device: Device) -> Result<Self, Error> {
        let numbers = match (precision, device) {
            _ if matches!(task, Task::Explain(_)) => {
                return Ok(Self { task, layout: Layout::Packed, numbers: Numbers::Fp32 });
            }
            (Precision::Fp32, _) => Numbers::Fp32,
            (Precision::Fp16, _) | (Precision::Auto, Device::Cuda) => Numbers::Fp16,
            (Precision::Int8 | Precision::Auto, _) => fastest_int8()?,
        };
        let packed = device == Device::Cpu && numbers != Numbers::Fp16;
        Ok(Self { task, layout: if packed { Layout::Packed } else { Layout::Padded }, numbers })
    }

    /// The plan that gives the same answers on any machine, with ONNX Runtime's operators alone.
    pub(crate) fn portable(self) -> Self {
        let numbers = if self.is_int8() { Numbers::Int8 } else { self.numbers };
        Self { task: self.task, layout: Layout::Padded, numbers }
    }

    /// The fastest way to fp32's labels, for a model that int8 is too coarse for.
    pub(crate) fn widened(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if emb_gam_kernels::int16::is_available() {
            return Self { numbers: Numbers::Int16, ..self };
        }
        Self { numbers: Numbers::Fp32, ..self }
    }

    pub(crate) fn is_int8(self) -> bool {
        matches!(self.numbers, Numbers::Int8 | Numbers::Int8Own(_))
    }
}

/// The variable lets one machine test and time our kernel beside ONNX Runtime's.
fn fastest_int8() -> Result<Numbers, Error> {
    match std::env::var("EMBGAM_INT8_KERNEL").unwrap_or_default().as_str() {
        "onnxruntime" => Ok(Numbers::Int8),
        "" | "own" => Ok(emb_gam_kernels::int8::fastest().map_or(Numbers::Int8, Numbers::Int8Own)),
        other => Err(Error::Setting(format!(
            "EMBGAM_INT8_KERNEL is `{other}`; it can be `own` or `onnxruntime`"
        ))),
    }
}

/// A checkpoint with all that decides its graph.
#[derive(Clone, Copy)]
pub(crate) struct Design<'a> {
    pub(crate) checkpoint: &'a Checkpoint,
    pub(crate) tokenizer: &'a TextTokenizer,
    pub(crate) plan: Plan,
}

impl Design<'_> {
    pub(crate) fn write(self, path: &Path, storage: Storage) -> Result<(), Error> {
        let parameters = Parameters::open(self.checkpoint, self.tokenizer.max_tokens())?;
        let float = if self.plan.numbers == Numbers::Fp16 { Element::F16 } else { Element::F32 };
        let graph = Graph::new(path, float, storage);
        match self.plan.task {
            Task::Explain(_) | Task::Embed(_) | Task::TwoLayers
                if parameters.model.decoder.is_some() =>
            {
                return Err(self.checkpoint.refuse(
                    "a model with a decoder only classifies; it gives no word importances, and \
                     --embedder must name an encoder",
                ));
            }
            Task::Explain(gradient) => backward::build(&graph, &parameters, gradient)?,
            _ => forward::build(&Linears { graph: &graph, plan: self.plan }, &parameters)?,
        }
        graph.save().in_file(path)
    }
}
