//! Lists the tensors of a safetensors file.

use std::fs::File;
use std::io::{self, BufReader, Read};

use safetensors::tensor::Metadata;

use super::Stored;

pub(super) fn list(mut file: &File) -> io::Result<Vec<(String, Stored)>> {
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let header: Metadata = serde_json::from_reader(BufReader::new(file.take(length)))?;
    let data_start = length.saturating_add(8);
    let (found, due) =
        (file.metadata()?.len(), data_start.saturating_add(header.data_len() as u64));
    if found != due {
        return Err(io::Error::other(format!("{found} bytes, not {due}")));
    }
    let stored = header.tensors().into_iter().map(|(name, info)| {
        let stored = Stored {
            element: format!("{:?}", info.dtype),
            start: data_start + info.data_offsets.0 as u64,
            extent: info.shape.iter().product(),
            shape: info.shape.clone(),
            strides: None,
        };
        (name, stored)
    });
    Ok(stored.collect())
}
