//! The file of a student with an encoder. It holds the head, and names the encoder.

use std::path::Path;

use emb_gam_core::frame::{Frame, checksum_text};
use emb_gam_core::head::Head;
use serde::{Deserialize, Serialize};

use super::folds::Folds;
use crate::StudentError;
use crate::file::{body_of, numbers, read, split_header, to_body};
use crate::matrix::Matrix;

const FRAME: Frame = Frame { magic: b"EMB-ENC\n", format: 1 };

#[derive(Clone)]
pub struct EncoderHead {
    pub(super) header: Header,
    pub(super) folds: Folds,
    /// A row of intercepts, then a row for each of the folds' features.
    pub(super) weights: Matrix,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) labels: Vec<String>,
    #[serde(default, skip_serializing_if = "Head::is_single")]
    pub(super) head: Head,
    pub(super) encoder: String,
    pub(super) fingerprint: String,
    pub(super) width: u16,
    pub(super) planes: u16,
    pub(super) seconds_per_word: f64,
    pub(super) texts: usize,
}

impl EncoderHead {
    /// `None` for a file of another kind.
    pub fn load(path: &Path) -> Result<Option<Self>, StudentError> {
        read(&FRAME, path, |bytes| {
            bytes.starts_with(FRAME.magic).then(|| Self::from_bytes(bytes)).transpose()
        })
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self, StudentError> {
        let body = body_of(&FRAME, bytes)?;
        let (header, halves): (Header, _) = split_header(&body).map_err(StudentError::Corrupt)?;
        let (mut values, classes) =
            (numbers(halves).map_err(StudentError::Corrupt)?, header.labels.len());
        let (rows, planes) = (1 + usize::from(header.width), usize::from(header.planes));
        if classes < 2
            || planes == 0
            || values.len() != rows * planes + (rows + planes) * classes
            || !header.seconds_per_word.is_normal()
        {
            return Err(StudentError::Corrupt("its weights do not fit its header".into()));
        }
        let weights = Matrix { values: values.split_off(rows * planes), columns: classes };
        Ok(Self { header, folds: Folds(Matrix { values, columns: planes }), weights })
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
        to_body(&self.header, self.folds.0.values.iter().chain(&self.weights.values))
    }
}
