//! The `.student` file. docs/formats.md has the layout.

use std::io;
use std::path::{Path, PathBuf};

use emb_gam_core::frame::{Fault, Frame, checksum_text};
use emb_gam_core::head::Head;
use emb_gam_core::words::Splitting;
use emb_gam_kernels::floats::COLUMN_STEP;
use half::f16;
use serde::de::DeserializeOwned;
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
    #[error("the encoder {0} is not the one that the student was trained on; learn it again")]
    OtherEncoder(String),
}

#[derive(Serialize, Deserialize)]
struct Header {
    labels: Vec<String>,
    #[serde(default, skip_serializing_if = "Head::is_single")]
    head: Head,
    size: Size,
    temperature: f32,
    texts: usize,
    word_rules: Splitting,
    words: Vec<String>,
}

impl Student {
    pub fn load(path: &Path) -> Result<Self, StudentError> {
        read(&FRAME, path, Self::from_bytes)
    }

    /// The checksum of the contents, as eight hex digits.
    pub fn version(&self) -> &str {
        self.version.get_or_init(|| checksum_text(&self.encode()))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        FRAME.wrap(&self.encode())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, StudentError> {
        let body = body_of(&FRAME, bytes)?;
        decode(&body).map_err(StudentError::Corrupt)
    }

    fn encode(&self) -> Vec<u8> {
        let header = Header {
            labels: self.labels.clone(),
            head: self.head,
            size: self.size(),
            temperature: self.temperature,
            texts: self.texts,
            word_rules: self.splitting,
            words: self.vocabulary.words().to_vec(),
        };
        to_body(&header, self.network.matrices().chain([&self.table]).flat_map(|m| &m.values))
    }

    /// Rounds every weight as the file does, so that a saved student scores as the original did.
    pub(crate) fn round(&mut self) {
        let matrices = self.network.matrices_mut().chain([&mut self.table]);
        for number in matrices.flat_map(|matrix| &mut matrix.values) {
            *number = as_stored(*number);
        }
    }
}

fn decode(body: &[u8]) -> Result<Student, String> {
    let (Header { labels, head, size, temperature, texts, word_rules, words }, halves) =
        split_header(body)?;
    let is_possible = (1..=LARGEST.width).contains(&size.width)
        && size.width.is_multiple_of(COLUMN_STEP)
        && size.layers <= LARGEST.layers
        && (2..=MAX_CLASSES).contains(&labels.len())
        && temperature.is_normal()
        && temperature > 0.0;
    if !is_possible {
        return Err("its header is impossible".into());
    }
    let (mut network, vocabulary) = (Network::zeros(size, labels.len()), Vocabulary::new(words));
    let in_network: usize = network.matrices().map(|matrix| matrix.values.len()).sum();
    let rows = vocabulary.ids() + MARKS;
    if halves.len() != size_of::<f16>() * (in_network + rows * size.width) {
        return Err("its weights do not fit its header".into());
    }
    let mut table = Matrix::zeros(rows, size.width);
    let places = network.matrices_mut().chain([&mut table]).flat_map(|m| &mut m.values);
    places.zip(numbers(halves)?).for_each(|(place, number)| *place = number);
    let version = checksum_text(body).into();
    Ok(Student {
        labels,
        head,
        splitting: word_rules,
        vocabulary,
        table,
        network,
        temperature,
        texts,
        version,
    })
}

pub(crate) fn read<T>(
    frame: &Frame,
    path: &Path,
    parse: impl Fn(&[u8]) -> Result<T, StudentError>,
) -> Result<T, StudentError> {
    let bytes =
        frame.read(path).map_err(|cause| StudentError::Read { path: path.into(), cause })?;
    parse(&bytes).map_err(|cause| StudentError::InFile { path: path.into(), cause: cause.into() })
}

pub(crate) fn body_of(frame: &Frame, bytes: &[u8]) -> Result<Vec<u8>, StudentError> {
    frame.unwrap(bytes).map_err(|fault| match fault {
        Fault::OtherKind => StudentError::NotAStudent,
        Fault::Newer(format) => StudentError::Newer(format),
        Fault::Truncated => StudentError::Truncated,
        Fault::Corrupt(problem) => StudentError::Corrupt(problem.to_owned()),
    })
}

/// A line of JSON, then the numbers in half precision.
pub(crate) fn to_body<'n>(
    header: &impl Serialize,
    numbers: impl Iterator<Item = &'n f32>,
) -> Vec<u8> {
    let mut body = serde_json::to_vec(header).expect("a header is plain data");
    body.push(b'\n');
    body.extend(numbers.flat_map(|&number| f16::from_f32(number).to_le_bytes()));
    body
}

pub(crate) fn split_header<H: DeserializeOwned>(body: &[u8]) -> Result<(H, &[u8]), String> {
    let end = body.iter().position(|&byte| byte == b'\n').ok_or("it has no header")?;
    Ok((serde_json::from_slice(&body[..end]).map_err(|error| error.to_string())?, &body[end + 1..]))
}

pub(crate) fn numbers(halves: &[u8]) -> Result<Vec<f32>, String> {
    let numbers: Vec<f32> =
        halves.as_chunks().0.iter().map(|&half| f16::from_le_bytes(half).to_f32()).collect();
    numbers
        .iter()
        .all(|number| number.is_finite())
        .then_some(numbers)
        .ok_or("a weight is not a number".into())
}

/// What a file gives back for this number.
pub(crate) fn as_stored(number: f32) -> f32 {
    f16::from_f32(number).to_f32()
}
