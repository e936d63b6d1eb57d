//! Writes a classifier as a folder that any ONNX Runtime can run.

use std::path::Path;

use crate::checkpoint::{CONFIG, Checkpoint, ONNX, TextTokenizer, Use};
use crate::error::{Error, InFile};
use crate::graph::{Plan, Task, write_graph};
use crate::options::{Device, Precision};

/// Protobuf stops at 2 GiB, and a checkpoint of halves doubles in fp32.
const LARGEST_INLINE_WEIGHTS: u64 = 1_000_000_000;

/// Writes `model.onnx`, `config.json` and `tokenizer.json`. The folder is itself a valid model.
pub fn export(model: &str, precision: Precision, folder: &Path) -> Result<(), Error> {
    let checkpoint = Checkpoint::open(model, Use::Classify)?;
    let weights = checkpoint.weights_file()?;
    if folder.join("model.safetensors").exists() {
        return Err("it holds a checkpoint, whose files would be replaced; export to a new folder")
            .in_file(folder);
    }
    let tokenizer = TextTokenizer::load(&checkpoint, checkpoint.config.max_tokens())?;
    let is_large = weights.metadata().in_file(&weights)?.len() > LARGEST_INLINE_WEIGHTS;

    std::fs::create_dir_all(folder).in_file(folder)?;
    let staging = tempfile::tempdir_in(folder).in_file(folder)?;
    let plan = Plan::new(Task::Classify, precision, Device::Cpu).portable();
    write_graph(&checkpoint, plan, &staging.path().join(ONNX), is_large)?;
    tokenizer.save(&staging.path().join("tokenizer.json"))?;
    let config = std::fs::read(checkpoint.folder.join(CONFIG)).in_file(&checkpoint.folder)?;
    std::fs::write(staging.path().join(CONFIG), config).in_file(folder)?;
    for file in staging.path().read_dir().in_file(folder)? {
        let file = file.in_file(folder)?;
        std::fs::rename(file.path(), folder.join(file.file_name())).in_file(folder)?;
    }
    Ok(())
}
