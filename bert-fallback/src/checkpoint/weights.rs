//! Reads tensors from a safetensors file one at a time, so that the file is never all in memory.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use safetensors::tensor::{Dtype, Metadata};

use crate::error::{Error, InFile};

pub(crate) struct Weights {
    path: PathBuf,
    file: File,
    header: Metadata,
    data_start: u64,
}

pub(crate) struct Tensor {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<f32>,
}

impl Weights {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let damaged = |cause: String| {
            format!("not a whole safetensors file ({cause}); download or save the model again")
        };
        let file = File::open(path).in_file(path)?;
        let (header, data_start) =
            read_header(&file).map_err(|e| damaged(e.to_string())).in_file(path)?;
        let (found, due) =
            (file.metadata().in_file(path)?.len(), data_start + header.data_len() as u64);
        if found != due {
            return Err(damaged(format!("{found} bytes, not {due}"))).in_file(path);
        }
        Ok(Self { path: path.to_owned(), file, header, data_start })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    /// Reads a tensor whose last dimension is `width`.
    pub(crate) fn read(&self, name: &str, width: usize) -> Result<Tensor, Error> {
        let problem =
            |problem: String| Err(format!("the tensor `{name}` {problem}")).in_file(&self.path);
        let Some(info) = self.header.info(name) else { return problem("is missing".to_owned()) };
        if info.shape.last() != Some(&width) || info.shape.contains(&0) {
            return problem(format!(
                "has the shape {:?}, which does not fit config.json",
                info.shape
            ));
        }
        let (start, count) = (info.data_offsets.0, info.shape.iter().product());
        let halves = |widen: fn(u16) -> f32| {
            self.read_at(start, count).map(|bits| bits.into_iter().map(widen).collect())
        };
        let values: Vec<f32> = match info.dtype {
            Dtype::F32 => self.read_at(start, count)?,
            Dtype::F16 => halves(|bits| f16::from_bits(bits).to_f32())?,
            Dtype::BF16 => halves(|bits| bf16::from_bits(bits).to_f32())?,
            other => return problem(format!("is {other:?}; save the model as F32, F16 or BF16")),
        };
        // Quantizing would turn these into ordinary numbers and hide the damage.
        if values.iter().fold(false, |found, value| found | !value.is_finite()) {
            return problem("holds NaN or infinity".to_owned());
        }
        Ok(Tensor { shape: info.shape.clone(), values })
    }

    fn read_at<T: bytemuck::Pod>(&self, start: usize, count: usize) -> Result<Vec<T>, Error> {
        let (mut file, mut values) = (&self.file, vec![T::zeroed(); count]);
        file.seek(SeekFrom::Start(self.data_start + start as u64)).in_file(&self.path)?;
        file.read_exact(bytemuck::cast_slice_mut(&mut values)).in_file(&self.path)?;
        Ok(values)
    }
}

fn read_header(mut file: &File) -> std::io::Result<(Metadata, u64)> {
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let header = serde_json::from_reader(std::io::BufReader::new(file.take(length)))?;
    Ok((header, length.saturating_add(8)))
}
