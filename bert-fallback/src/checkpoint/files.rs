//! Which files hold a checkpoint's weights or its own graph.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::JsonSettings;
use crate::error::{Error, InFile};
use crate::onnx::external_files;

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const ONNX: &str = "model.onnx";
pub(super) const GRAPHS: [&str; 2] = [ONNX, "onnx/model.onnx"];
/// In transformers' order of preference.
pub(crate) const WEIGHTS: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];

pub(super) fn first_present(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.exists())
}

/// The files that this one needs: an index's shards, or a graph's external data.
pub(crate) fn parts_of(file: &Path) -> Result<Vec<PathBuf>, Error> {
    let names: BTreeSet<String> = match file.extension().and_then(|ending| ending.to_str()) {
        Some("onnx") => external_files(file).in_file(file)?,
        Some("json") => {
            let map = JsonSettings::read(file)?.get::<BTreeMap<String, String>>("weight_map");
            map.in_file(file)?.ok_or("it has no weight_map").in_file(file)?.into_values().collect()
        }
        _ => BTreeSet::new(),
    };
    let beside = |name: String| {
        let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        match Path::new(&name).components().all(stays) {
            true => Ok(file.with_file_name(name)),
            false => Err(format!("it names `{name}`, which is outside its folder")).in_file(file),
        }
    };
    names.into_iter().map(beside).collect()
}
