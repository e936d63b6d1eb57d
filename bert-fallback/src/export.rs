//! Writes a classifier as a folder that any ONNX Runtime can run.

use std::path::Path;

use crate::checkpoint::{CONFIG, Checkpoint, ONNX, TextTokenizer, Use, WEIGHTS};
use crate::error::{Error, InFile};
use crate::graph::{Design, Plan, Task};
use crate::onnx::{Storage, is_ours};
use crate::options::{Device, ModelOptions};

/// Protobuf stops at 2 GiB, and a checkpoint of halves doubles in fp32.
const LARGEST_INLINE_WEIGHTS: u64 = 1_000_000_000;

/// Writes `model.onnx`, `config.json` and the tokenizer. The folder is itself a valid model.
pub fn export(model: &str, options: &ModelOptions, folder: &Path) -> Result<(), Error> {
    let checkpoint = Checkpoint::open(model, options, Use::Classify)?;
    let has = |name: &&str| folder.join(name).exists();
    let would_replace = [ONNX, CONFIG, "tokenizer.json", "tokenizer_config.json"].iter().any(has);
    if WEIGHTS.iter().any(has) || (would_replace && !is_ours(&folder.join(ONNX))) {
        return Err("it holds a model, whose files would be replaced; export to a new folder")
            .in_file(folder);
    }
    let tokenizer = TextTokenizer::load(&checkpoint)?;
    let weights = checkpoint.weight_files()?.into_iter().filter_map(|file| file.metadata().ok());
    let is_large = weights.map(|file| file.len()).sum::<u64>() > LARGEST_INLINE_WEIGHTS;

    std::fs::create_dir_all(folder).in_file(folder)?;
    let staging = tempfile::tempdir_in(folder).in_file(folder)?;
    let plan = Plan::new(Task::Classify, options.precision, Device::Cpu)?.portable();
    let storage = if is_large { Storage::Beside } else { Storage::Within };
    let design = Design { checkpoint: &checkpoint, tokenizer: &tokenizer, plan };
    design.write(&staging.path().join(ONNX), storage)?;
    tokenizer.save(staging.path())?;
    let config = std::fs::read(checkpoint.folder.join(CONFIG)).in_file(&checkpoint.folder)?;
    std::fs::write(staging.path().join(CONFIG), config).in_file(folder)?;
    for file in staging.path().read_dir().in_file(folder)? {
        let file = file.in_file(folder)?;
        std::fs::rename(file.path(), folder.join(file.file_name())).in_file(folder)?;
    }
    Ok(())
}
