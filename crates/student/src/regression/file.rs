//! The file of a regression student. It holds the weights, and names any encoder.

use std::path::Path;

use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::frame::{Frame, checksum_text};
use emb_gam_core::head::Head;
use serde::{Deserialize, Serialize};

use super::folds::Folds;
use super::neighbours::Neighbours;
use super::terms::{KINDS, Terms};
use crate::StudentError;
use crate::file::{as_stored, body_of, numbers, read, split_header, to_body};
use crate::matrix::Matrix;

/// Format 1 has no `terms` or `temperature`, and has neighbours.
const FRAME: Frame = Frame { magic: b"EMB-ENC\n", format: 2 };
/// On a usual core: for the terms, and for each number of an encoder's vectors.
const SECONDS_PER_WORD: (f64, f64) = (4e-7, 1e-7);

#[derive(Clone)]
pub struct Regression {
    pub(super) header: Header,
    /// Each with a row of intercepts, then a row for each term.
    pub(super) terms: Vec<(Terms, Matrix)>,
    pub(super) of_vectors: Option<VectorWeights>,
}

#[derive(Clone)]
pub(super) struct VectorWeights {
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
    /// Without an encoder, these two are empty and the next two are 0.
    encoder: String,
    fingerprint: String,
    pub(super) width: u16,
    planes: u16,
    /// How many each class has.
    neighbours: Vec<u16>,
    pub(super) seconds_per_word: f64,
    texts: usize,
    /// How many there are of each kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    terms: Vec<u32>,
    /// The power of a text's length, and the logarithm of the length at which it is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) temperature: Option<[f32; 2]>,
}

/// The encoder that a student's file needs.
pub struct NeededEncoder<'a> {
    /// A folder, or a Hugging Face id with `@` and its commit. Earlier releases stored no commit.
    pub name: &'a str,
    pub fingerprint: &'a str,
    /// Of a token's vector.
    pub width: usize,
}

impl Regression {
    /// Rounds every weight as the file does, so that a saved student scores as the original did.
    pub(super) fn new(
        (labels, head, texts): (&[String], Head, usize),
        mut terms: Vec<(Terms, Matrix)>,
        mut vectors: Option<(&dyn TokenEncoder, Folds, Matrix)>,
        temperature: [f32; 2],
    ) -> Self {
        let matrices = terms.iter_mut().map(|it| &mut it.1);
        let matrices = matrices.chain(vectors.iter_mut().map(|it| &mut it.2));
        matrices.flat_map(|matrix| &mut matrix.values).for_each(|it| *it = as_stored(*it));
        let encoder = vectors.as_ref().map(|it| it.0);
        let width = encoder.map_or(0, TokenEncoder::width);
        let header = Header {
            labels: labels.to_vec(),
            head,
            encoder: encoder.map_or("", TokenEncoder::name).to_owned(),
            fingerprint: encoder.map_or("", TokenEncoder::fingerprint).to_owned(),
            width: width as u16,
            planes: vectors.as_ref().map_or(0, |it| it.1.0.columns as u16),
            neighbours: Vec::new(),
            seconds_per_word: SECONDS_PER_WORD.0 + SECONDS_PER_WORD.1 * width as f64,
            texts,
            terms: terms.iter().map(|(terms, _)| terms.hashes.len() as u32).collect(),
            temperature: Some(temperature),
        };
        let of_vectors = vectors.map(|(_, folds, weights)| VectorWeights {
            folds,
            weights,
            neighbours: Neighbours(Vec::new()),
        });
        Self { header, terms, of_vectors }
    }

    /// `None` for a file of another kind.
    pub fn load(path: &Path) -> Result<Option<Self>, StudentError> {
        read(&FRAME, path, |bytes| {
            bytes.starts_with(FRAME.magic).then(|| Self::from_bytes(bytes)).transpose()
        })
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self, StudentError> {
        Self::decode(&body_of(&FRAME, bytes)?).map_err(StudentError::Corrupt)
    }

    fn decode(body: &[u8]) -> Result<Self, String> {
        let (header, rest): (Header, _) = split_header(body)?;
        let (width, planes) = (usize::from(header.width), usize::from(header.planes));
        let (classes, counts) = (header.labels.len(), header.terms.iter().map(|&it| it as usize));
        let mut shapes = Vec::new();
        if width > 0 {
            shapes.extend([(1 + width, planes), (1 + width + planes + 2 * width, classes)]);
            shapes.extend(header.neighbours.iter().map(|&texts| (usize::from(texts), width)));
        }
        let of_vectors = shapes.len();
        shapes.extend(counts.clone().flat_map(|terms| [(terms, 1), (1 + terms, classes)]));
        let halves = 2 * shapes.iter().map(|(rows, columns)| rows * columns).sum::<usize>();
        if classes < 2
            || shapes.is_empty()
            || (width == 0) != (planes == 0)
            || ![0, classes].contains(&header.neighbours.len())
            || ![0, KINDS.len()].contains(&header.terms.len())
            || rest.len() != halves + size_of::<u32>() * counts.sum::<usize>()
            || !header.seconds_per_word.is_normal()
            || header.temperature.iter().flatten().any(|number| !number.is_finite())
        {
            return Err("its weights do not fit its header".into());
        }
        let mut values = numbers(&rest[..halves])?.into_iter();
        let mut hashes = rest[halves..].as_chunks().0.iter().copied().map(u32::from_le_bytes);
        let mut matrix = |&(rows, columns): &(usize, usize)| Matrix {
            values: values.by_ref().take(rows * columns).collect(),
            columns,
        };
        let (vector_shapes, term_shapes) = shapes.split_at(of_vectors);
        let of_vectors = (width > 0).then(|| VectorWeights {
            folds: Folds(matrix(&vector_shapes[0])),
            weights: matrix(&vector_shapes[1]),
            neighbours: Neighbours(vector_shapes[2..].iter().map(&mut matrix).collect()),
        });
        let terms = KINDS.into_iter().zip(term_shapes.chunks(2)).map(|(kind, shapes)| {
            let hashes = hashes.by_ref().take(shapes[0].0).collect();
            (Terms::new(kind, hashes, matrix(&shapes[0]).values), matrix(&shapes[1]))
        });
        Ok(Self { terms: terms.collect(), header, of_vectors })
    }

    pub fn encoder(&self) -> Option<NeededEncoder<'_>> {
        let Header { encoder, fingerprint, width, .. } = &self.header;
        let width = usize::from(*width);
        self.of_vectors.as_ref().map(|_| NeededEncoder { name: encoder, fingerprint, width })
    }

    pub(super) fn version(&self) -> String {
        checksum_text(&self.body())
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        FRAME.wrap(&self.body())
    }

    fn body(&self) -> Vec<u8> {
        let matrices = self.of_vectors.iter().flat_map(|vectors| {
            [&vectors.folds.0, &vectors.weights].into_iter().chain(&vectors.neighbours.0)
        });
        let of_terms = self.terms.iter().flat_map(|(terms, it)| [&terms.rarities, &it.values]);
        let numbers = matrices.map(|matrix| &matrix.values).chain(of_terms);
        let mut body = to_body(&self.header, numbers.flatten());
        let hashes = self.terms.iter().flat_map(|(terms, _)| &terms.hashes);
        body.extend(hashes.flat_map(|hash| hash.to_le_bytes()));
        body
    }
}
