//! The choices that every command that runs the model offers.

use std::collections::HashSet;
use std::num::NonZero;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Each costs a pass of the model for every text.
const MOST_LABELS: usize = 1024;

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
#[command(next_help_heading = "Running a model")]
pub struct ModelOptions {
    /// The commit, tag or branch of a model on Hugging Face [default: the cached one, or main]
    #[arg(long, value_name = "COMMIT")]
    pub revision: Option<String>,

    /// Number format of the model's matrix products
    #[arg(long, value_enum, default_value_t)]
    pub precision: Precision,

    /// Where the model runs
    #[arg(long, value_enum, default_value_t)]
    pub device: Device,

    /// Cores for the model [default: all that the process may use]
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub threads: Option<usize>,

    /// The ONNX Runtime library [default: ORT_DYLIB_PATH, or found, or fetched with pip]
    #[arg(long, value_name = "FILE")]
    pub ort_library: Option<PathBuf>,

    #[command(flatten)]
    pub zero_shot: ZeroShot,
}

/// What makes an NLI model a classifier of single texts.
#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
pub struct ZeroShot {
    /// With an NLI model: the labels to choose among, by their names alone
    #[arg(long, alias = "candidate-labels", value_name = "A,B,...", value_delimiter = ',')]
    pub labels: Vec<String>,

    /// The sentence that an NLI model tests for each label [default: "This example is {}."]
    #[arg(long, value_name = "SENTENCE", requires = "labels")]
    pub hypothesis: Option<String>,
}

impl ZeroShot {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(|label| label.trim())
    }

    /// One for each label.
    pub(crate) fn hypotheses(&self) -> Vec<String> {
        let sentence = self.hypothesis.as_deref().unwrap_or("This example is {}.");
        self.names().map(|label| sentence.replace("{}", label)).collect()
    }

    pub fn check(&self) -> Result<(), String> {
        let mut seen = HashSet::new();
        let repeated = self.names().find(|label| !seen.insert(label.to_lowercase()));
        Err(match (repeated, &self.hypothesis) {
            _ if self.names().any(str::is_empty) => "one of the labels is empty".to_owned(),
            _ if self.labels.len() > MOST_LABELS => format!("there are over {MOST_LABELS} labels"),
            (Some(label), _) => format!("the labels name {label:?} twice"),
            (_, Some(_)) if self.labels.is_empty() => "a hypothesis needs labels".to_owned(),
            (_, Some(sentence)) if !sentence.contains("{}") => {
                "the hypothesis needs {} where the label goes, as in \"This is about {}.\"".into()
            }
            _ => return Ok(()),
        })
    }
}

impl ModelOptions {
    /// For another model than the one whose revision and labels these hold.
    pub fn unpinned(&self) -> Self {
        Self { revision: None, zero_shot: ZeroShot::default(), ..self.clone() }
    }

    /// A worker stops adding texts to a batch once it has this many tokens.
    pub(crate) fn batch_tokens(&self) -> usize {
        match self.device {
            Device::Cpu => 192,
            Device::Cuda => 6144,
        }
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
