//! Reads tensors one at a time, so that a checkpoint is never all in memory.

mod pickle;
mod safetensors;
mod torch;

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use half::{bf16, f16};

use crate::error::{Error, InFile};

/// `torch.compile` puts this before the names of what it wraps.
const COMPILED: &str = "_orig_mod.";

pub(crate) struct Weights {
    files: Vec<(PathBuf, File)>,
    /// With each one's position in `files`.
    tensors: HashMap<String, (usize, Stored)>,
}

/// Where a tensor is in its file. Each reader checks that all of it is there.
struct Stored {
    /// As safetensors spells it, such as `F32`.
    element: String,
    start: u64,
    /// The elements from its first to its last.
    extent: usize,
    shape: Vec<usize>,
    /// `None` if its rows follow each other.
    strides: Option<Vec<usize>>,
}

impl Weights {
    pub(crate) fn open(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut weights = Self { files: Vec::new(), tensors: HashMap::new() };
        for (index, path) in paths.iter().enumerate() {
            let file = File::open(path).in_file(path)?;
            for (name, stored) in list(path, &file).in_file(path)? {
                weights.tensors.insert(name.replace(COMPILED, ""), (index, stored));
            }
            weights.files.push((path.clone(), file));
        }
        Ok(weights)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// Reads a tensor of this shape, in which 0 stands for any size.
    pub(crate) fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let found = self.tensors.get(name);
        let (path, file) = &self.files[found.map_or(0, |(index, _)| *index)];
        let problem = |problem: String| Err(format!("the tensor `{name}` {problem}")).in_file(path);
        let Some((_, stored)) = found else { return problem("is missing".to_owned()) };
        let fits = |(&size, &due): (&usize, &usize)| size > 0 && (due == 0 || size == due);
        if stored.shape.len() != shape.len() || !stored.shape.iter().zip(shape).all(fits) {
            let shape = &stored.shape;
            return problem(format!("has the shape {shape:?}, which does not fit config.json"));
        }
        let halves = |widen: fn(u16) -> f32| {
            read_extent(file, stored).map(|bits| bits.into_iter().map(widen).collect())
        };
        let values: std::io::Result<Vec<f32>> = match stored.element.as_str() {
            "F32" => read_extent(file, stored),
            "F16" => halves(|bits| f16::from_bits(bits).to_f32()),
            "BF16" => halves(|bits| bf16::from_bits(bits).to_f32()),
            other => return problem(format!("is {other}; save the model as F32, F16 or BF16")),
        };
        let values = in_row_order(values.in_file(path)?, stored);
        // Quantizing would turn these into ordinary numbers and hide the damage.
        if values.iter().fold(false, |found, value| found | !value.is_finite()) {
            return problem("holds NaN or infinity".to_owned());
        }
        Ok(values)
    }
}

fn list(path: &Path, file: &File) -> Result<Vec<(String, Stored)>, String> {
    let (kind, listed) = match path.extension().is_some_and(|ending| ending == "bin") {
        true => ("PyTorch file of tensors", torch::list(file)),
        false => ("safetensors file", safetensors::list(file)),
    };
    listed
        .map_err(|cause| format!("not a whole {kind} ({cause}); download or save the model again"))
}

fn read_extent<T: bytemuck::Pod>(mut file: &File, stored: &Stored) -> std::io::Result<Vec<T>> {
    let mut values = vec![T::zeroed(); stored.extent];
    file.seek(SeekFrom::Start(stored.start))?;
    file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
    Ok(values)
}

/// Models that came from TensorFlow hold their matrices transposed.
fn in_row_order(values: Vec<f32>, stored: &Stored) -> Vec<f32> {
    let Some(strides) = &stored.strides else { return values };
    let places = stored.shape.iter().zip(strides).fold(vec![0], |places, (&size, &stride)| {
        places.iter().flat_map(|start| (0..size).map(move |at| start + at * stride)).collect()
    });
    places.into_iter().map(|place: usize| values[place]).collect()
}
