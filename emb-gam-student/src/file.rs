//! The `.student` file. docs/student.md has the layout.

use std::io;
use std::path::{Path, PathBuf};

use bert_kernels::floats::COLUMN_STEP;
use emb_gam_core::frame::{Fault, Frame, checksum_text};
use emb_gam_core::words::RULES;
use half::f16;
use serde::{Deserialize, Serialize};

use crate::matrix::Matrix;
use crate::network::Network;
use crate::vocabulary::{MARKS, Vocabulary};
use crate::{Size, Student};

pub(crate) const FRAME: Frame = Frame { magic: b"EMB-STU\n", format: 1 };
const LARGEST: Size = Size { width: 512, layers: 16 };
const MAX_CLASSES: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum StudentError {
    #[error("cannot read the student {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    InFile { path: PathBuf, cause: Box<StudentError> },
    #[error("not an emb-gam student; make one with `emb-gam learn`")]
    NotAStudent,
    #[error("the student has format version {0}, newer than this program's; upgrade emb-gam")]
    Newer(u32),
    #[error("the student is cut short (truncated); copy or learn it again")]
    Truncated,
    #[error("the student is corrupt ({0}); copy or learn it again")]
    Corrupt(String),
}

#[derive(Serialize, Deserialize)]
struct Header {
    labels: Vec<String>,
    size: Size,
    temperature: f32,
    texts: usize,
    word_rules: String,
    words: Vec<String>,
}

impl Student {
    pub fn load(path: &Path) -> Result<Self, StudentError> {
        let bytes =
            FRAME.read(path).map_err(|cause| StudentError::Read { path: path.into(), cause })?;
        Self::from_bytes(&bytes)
            .map_err(|cause| StudentError::InFile { path: path.into(), cause: cause.into() })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        FRAME.wrap(&self.encode())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, StudentError> {
        let body = FRAME.unwrap(bytes).map_err(|fault| match fault {
            Fault::OtherKind => StudentError::NotAStudent,
            Fault::Newer(format) => StudentError::Newer(format),
            Fault::Truncated => StudentError::Truncated,
            Fault::Corrupt(problem) => StudentError::Corrupt(problem.to_owned()),
        })?;
        decode(&body).map_err(StudentError::Corrupt)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let header = Header {
            labels: self.labels.clone(),
            size: self.size(),
            temperature: self.temperature,
            texts: self.texts,
            word_rules: RULES.to_owned(),
            words: self.vocabulary.words().to_vec(),
        };
        let mut body = serde_json::to_vec(&header).expect("a header is plain data");
        body.push(b'\n');
        let numbers = self.network.matrices().chain([&self.table]).flat_map(|m| &m.values);
        body.extend(numbers.flat_map(|&number| f16::from_f32(number).to_le_bytes()));
        body
    }

    /// Rounds every weight as the file does, so that a saved student scores as the original did.
    pub(crate) fn round(&mut self) {
        let matrices = self.network.matrices_mut().chain([&mut self.table]);
        for number in matrices.flat_map(|matrix| &mut matrix.values) {
            *number = f16::from_f32(*number).to_f32();
        }
    }
}

fn decode(body: &[u8]) -> Result<Student, String> {
    let end = body.iter().position(|&byte| byte == b'\n').ok_or("it has no header")?;
    let Header { labels, size, temperature, texts, word_rules, words } =
        serde_json::from_slice(&body[..end]).map_err(|error| error.to_string())?;
    let is_possible = (1..=LARGEST.width).contains(&size.width)
        && size.width.is_multiple_of(COLUMN_STEP)
        && size.layers <= LARGEST.layers
        && (2..=MAX_CLASSES).contains(&labels.len())
        && temperature.is_normal()
        && temperature > 0.0
        && word_rules == RULES;
    if !is_possible {
        return Err("its header is impossible".into());
    }
    let (mut network, vocabulary) = (Network::zeros(size, labels.len()), Vocabulary::new(words));
    let in_network: usize = network.matrices().map(|matrix| matrix.values.len()).sum();
    let (rows, halves) = (vocabulary.ids() + MARKS, &body[end + 1..]);
    if halves.len() != size_of::<f16>() * (in_network + rows * size.width) {
        return Err("its weights do not fit its header".into());
    }
    let mut table = Matrix::zeros(rows, size.width);
    let numbers = network.matrices_mut().chain([&mut table]).flat_map(|m| &mut m.values);
    for (number, &half) in numbers.zip(halves.as_chunks().0) {
        *number = f16::from_le_bytes(half).to_f32();
        if !number.is_finite() {
            return Err("a weight is not a number".into());
        }
    }
    let version = checksum_text(body).into();
    Ok(Student { labels, vocabulary, table, network, temperature, texts, version })
}
