//! The choices that every command that runs the transformer offers.

use std::num::NonZero;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// On a CPU int8, with more precision where that would change 1% of the labels; fp16 on a GPU
    #[default]
    Auto,
    /// The fastest on any CPU
    Int8,
    /// For GPUs
    Fp16,
    /// The checkpoint's own answers
    Fp32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    #[default]
    Cpu,
    Cuda,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Transformer")]
pub struct ModelOptions {
    /// The commit, tag or branch of a model on Hugging Face [default: the cached one, or main]
    #[arg(long, value_name = "COMMIT")]
    pub revision: Option<String>,

    /// Number format of the transformer's matrix products
    #[arg(long, value_enum, default_value_t)]
    pub precision: Precision,

    /// Where the transformer runs
    #[arg(long, value_enum, default_value_t)]
    pub device: Device,

    /// Cores for the transformer [default: all that the process may use]
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub threads: Option<usize>,

    /// The ONNX Runtime library [default: ORT_DYLIB_PATH, or found, or fetched with pip]
    #[arg(long, value_name = "FILE")]
    pub ort_library: Option<PathBuf>,
}

impl ModelOptions {
    /// For another model than the one whose revision these hold.
    pub fn unpinned(&self) -> Self {
        Self { revision: None, ..self.clone() }
    }

    /// One per core, within the cgroup's CPU limit. A GPU is fed by one.
    pub fn workers(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        match self.device {
            Device::Cpu => self.threads.unwrap_or_else(cores).max(1),
            Device::Cuda => 1,
        }
    }
}
