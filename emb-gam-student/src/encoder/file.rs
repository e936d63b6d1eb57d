//! The file of a student with an encoder. It holds the head, and names the encoder.

use std::path::Path;

use emb_gam_core::frame::{Frame, checksum_text};
use emb_gam_core::head::Head;
use serde::{Deserialize, Serialize};

use crate::StudentError;
use crate::file::{body_of, numbers, read, split_header, to_body};
use crate::matrix::Matrix;

const FRAME: Frame = Frame { magic: b"EMB-ENC\n", format: 1 };

#[derive(Clone)]
pub struct LinearHead {
    pub(super) header: Header,
    /// A row of intercepts, then a row for each of a vector's numbers.
    pub(super) weights: Matrix,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) labels: Vec<String>,
    #[serde(default, skip_serializing_if = "Head::is_single")]
    pub(super) head: Head,
    pub(super) encoder: String,
    pub(super) fingerprint: String,
    pub(super) seconds_per_word: f64,
    pub(super) texts: usize,
}

impl LinearHead {
    /// `None` for a file of another kind.
    pub fn load(path: &Path) -> Result<Option<Self>, StudentError> {
        read(&FRAME, path, |bytes| {
            bytes.starts_with(FRAME.magic).then(|| Self::from_bytes(bytes)).transpose()
        })
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self, StudentError> {
        let body = body_of(&FRAME, bytes)?;
        let (header, halves): (Header, _) = split_header(&body).map_err(StudentError::Corrupt)?;
        let (values, columns) =
            (numbers(halves).map_err(StudentError::Corrupt)?, header.labels.len());
        if columns < 2
            || !values.len().is_multiple_of(columns)
            || !header.seconds_per_word.is_normal()
        {
            return Err(StudentError::Corrupt("its weights do not fit its header".into()));
        }
        Ok(Self { header, weights: Matrix { values, columns } })
    }

    /// A Hugging Face id or a folder.
    pub fn encoder(&self) -> &str {
        &self.header.encoder
    }

    pub(super) fn version(&self) -> String {
        checksum_text(&self.body())
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        FRAME.wrap(&self.body())
    }

    fn body(&self) -> Vec<u8> {
        to_body(&self.header, self.weights.values.iter())
    }
}
