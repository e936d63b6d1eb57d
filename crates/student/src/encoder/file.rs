//! The file of a student with an encoder. It holds the head, and names the encoder.

use std::path::Path;

use emb_gam_core::frame::{Frame, checksum_text};
use emb_gam_core::head::Head;
use serde::{Deserialize, Serialize};

use super::folds::Folds;
use super::neighbours::Neighbours;
use crate::StudentError;
use crate::file::{body_of, numbers, read, split_header, to_body};
use crate::matrix::Matrix;

const FRAME: Frame = Frame { magic: b"EMB-ENC\n", format: 1 };

#[derive(Clone)]
pub struct EncoderHead {
    pub(super) header: Header,
    pub(super) folds: Folds,
    /// A row of intercepts, then a row for each feature.
    pub(super) weights: Matrix,
    pub(super) neighbours: Neighbours,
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
    /// How many each class has.
    pub(super) neighbours: Vec<u16>,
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
        let (values, classes) =
            (numbers(halves).map_err(StudentError::Corrupt)?, header.labels.len());
        let (width, planes) = (usize::from(header.width), usize::from(header.planes));
        let mut shapes = vec![(1 + width, planes), (1 + width + planes + 2 * width, classes)];
        shapes.extend(header.neighbours.iter().map(|&texts| (usize::from(texts), width)));
        if classes < 2
            || width == 0
            || planes == 0
            || header.neighbours.len() != classes
            || values.len() != shapes.iter().map(|(rows, columns)| rows * columns).sum::<usize>()
            || !header.seconds_per_word.is_normal()
        {
            return Err(StudentError::Corrupt("its weights do not fit its header".into()));
        }
        let mut values = values.into_iter();
        let mut matrix = |&(rows, columns): &(usize, usize)| Matrix {
            values: values.by_ref().take(rows * columns).collect(),
            columns,
        };
        Ok(Self {
            header,
            folds: Folds(matrix(&shapes[0])),
            weights: matrix(&shapes[1]),
            neighbours: Neighbours(shapes[2..].iter().map(matrix).collect()),
        })
    }

    /// A folder, or a Hugging Face id with `@` and its commit. Earlier releases stored no commit.
    pub fn encoder(&self) -> &str {
        &self.header.encoder
    }

    pub fn encoder_fingerprint(&self) -> &str {
        &self.header.fingerprint
    }

    pub(super) fn version(&self) -> String {
        checksum_text(&self.body())
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        FRAME.wrap(&self.body())
    }

    fn body(&self) -> Vec<u8> {
        let matrices = [&self.folds.0, &self.weights].into_iter().chain(&self.neighbours.0);
        to_body(&self.header, matrices.flat_map(|matrix| &matrix.values))
    }
}
