//! A model's vectors on disk, so that a fit resumes, and so that memory never holds them all.
//!
//! The file is a run of records of one size: a hash of the text, the vector in half precision,
//! and a checksum. It only grows. A record that a crash cut or garbled is computed again.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use half::f16;
use half::slice::HalfFloatSliceExt;
use hashbrown::HashMap;
use sha2::{Digest, Sha256};

use super::{FitError, Progress};
use crate::Readers;
use crate::calls::{Answer, Reply};
use crate::head::Head;
use crate::model::{Embedder, top_class};

type Key = [u8; 12];

const CHECKSUM_BYTES: usize = 4;
/// The most work that an interruption can lose.
const TEXTS_PER_CALL: usize = 512;
/// Fills the record of a reply that was no label. The top logit of an answer is stored as 0.
const NO_LABEL_MARK: f32 = -1.0;

/// A teacher's replies.
pub struct AnswerCache {
    records: Records,
    head: Head,
}

pub(super) struct Cache<'m> {
    model: &'m dyn Embedder,
    records: Records,
}

struct Records {
    width: usize,
    path: PathBuf,
    file: File,
    offsets: HashMap<Key, u64>,
}

impl AnswerCache {
    pub fn open(
        folder: &Path,
        fingerprint: &str,
        labels: &[String],
        head: Head,
    ) -> Result<Self, FitError> {
        let head_name = if head.is_single() { "" } else { head.name() };
        let identity = format!("{fingerprint} {labels:?}{head_name}");
        let path = path_of(folder, "answers", &identity, labels.len());
        Ok(Self { records: Records::open(path, labels.len())?, head })
    }

    pub fn get(&self, text: &str) -> Result<Option<Reply>, FitError> {
        if !self.records.has(text) {
            return Ok(None);
        }
        let mut logits = vec![0.0; self.records.width];
        self.records.read(text, &mut logits)?;
        let is_all = |mark: f32| self.head.is_single() && logits.iter().all(|&one| one == mark);
        Ok(if is_all(NO_LABEL_MARK) {
            Some(Reply::NoLabel(String::new()))
        } else if is_all(0.0) {
            // Earlier releases stored any refusal so, even one for a lack of credit.
            None
        } else {
            Some(Reply::Answer(Answer { logits, truncated: false }))
        })
    }

    /// Replaces an earlier reply, whose record stays in the file. A refusal may pass, and is not kept.
    pub fn put<'r>(
        &mut self,
        replies: impl Iterator<Item = (&'r str, &'r Reply)>,
    ) -> Result<(), FitError> {
        let (mut texts, mut rows) = (Vec::new(), Vec::new());
        for (text, reply) in replies {
            match reply {
                // Measured from the largest, so that half precision cannot change which that is.
                Reply::Answer(Answer { logits, .. }) => {
                    let top = if self.head.is_single() { logits[top_class(logits)] } else { 0.0 };
                    rows.extend(logits.iter().map(|logit| logit - top));
                }
                Reply::NoLabel(_) if self.head.is_single() => {
                    rows.resize(rows.len() + self.records.width, NO_LABEL_MARK);
                }
                Reply::NoLabel(_) | Reply::Refused => continue,
            }
            texts.push(text);
        }
        self.records.add(&texts, &rows)
    }

    /// Starts an empty file. The old one was paid for, so it stays under another name.
    pub fn set_aside(&mut self) -> Result<(), FitError> {
        let Records { path, width, .. } = &self.records;
        let mut names = (1..).map(|number| path.with_extension(format!("superseded-{number}")));
        let aside = names.find(|name| !name.exists()).expect("they never end");
        std::fs::rename(path, &aside).map_err(|cause| self.records.failed(cause))?;
        self.records = Records::open(path.clone(), *width)?;
        Ok(())
    }
}

impl<'m> Cache<'m> {
    pub(super) fn of_embeddings(model: &'m dyn Embedder, folder: &Path) -> Result<Self, FitError> {
        let path = path_of(folder, "embeddings", model.fingerprint(), model.width());
        Ok(Self { model, records: Records::open(path, model.width())? })
    }

    pub(super) fn width(&self) -> usize {
        self.records.width
    }

    /// Computes the vectors that the cache lacks.
    pub(super) fn fill<T: AsRef<str>>(
        &mut self,
        what: &str,
        texts: impl Iterator<Item = T>,
        progress: &dyn Progress,
    ) -> Result<(), FitError> {
        let mut missing: Vec<T> = texts.filter(|text| !self.records.has(text.as_ref())).collect();
        missing.sort_unstable_by(|a, b| a.as_ref().cmp(b.as_ref()));
        missing.dedup_by(|a, b| a.as_ref() == b.as_ref());
        // Mixed lengths in every call make the estimate of the time left a true one.
        fastrand::Rng::with_seed(0).shuffle(&mut missing);
        progress.start(what, missing.len());
        for texts in missing.chunks(TEXTS_PER_CALL) {
            progress.check()?;
            let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
            self.records.add(&texts, &self.model.embed(&texts).map_err(FitError::Model)?)?;
            progress.advance(texts.len());
        }
        Ok(())
    }

    /// Fills, then reads them all, one after another.
    pub(super) fn vectors<T: AsRef<str>>(
        mut self,
        what: &str,
        texts: &[T],
        progress: &dyn Progress,
    ) -> Result<Vec<f32>, FitError> {
        self.fill(what, texts.iter(), progress)?;
        let mut vectors = vec![0.0; texts.len() * self.width()];
        for (text, vector) in texts.iter().zip(vectors.chunks_mut(self.width())) {
            self.read(text.as_ref(), vector)?;
        }
        Ok(vectors)
    }

    /// Reads the vector of a text that [`Self::fill`] was given.
    pub(super) fn read(&self, text: &str, vector: &mut [f32]) -> Result<(), FitError> {
        self.records.read(text, vector)
    }
}

impl Records {
    fn open(path: PathBuf, width: usize) -> Result<Self, FitError> {
        let file = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| {
            // It serves every input, and a vector or a hash can confirm a guess at its text.
            Readers::OWNER.open(&path, File::options().read(true).write(true).create(true))
        });
        let file = file.map_err(|cause| FitError::Cache { path: path.clone(), cause })?;
        let mut records = Self { width, path, file, offsets: HashMap::new() };
        records.index().map_err(|cause| records.failed(cause))?;
        Ok(records)
    }

    fn has(&self, text: &str) -> bool {
        self.offsets.contains_key(&key(text))
    }

    fn add(&mut self, texts: &[&str], vectors: &[f32]) -> Result<(), FitError> {
        let usable = vectors.iter().all(|number| number.abs() <= f16::MAX.to_f32());
        if !usable || vectors.len() != texts.len() * self.width {
            return Err(FitError::Model("its output is not finite".into()));
        }
        self.append(texts, vectors).map_err(|cause| self.failed(cause))
    }

    fn read(&self, text: &str, vector: &mut [f32]) -> Result<(), FitError> {
        let offset = self.offsets[&key(text)] + size_of::<Key>() as u64;
        let mut bytes = vec![0; 2 * self.width];
        let mut file = &self.file;
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes));
        read.map_err(|cause| self.failed(cause))?;
        let halves: Vec<_> = bytes.as_chunks().0.iter().map(|&b| f16::from_le_bytes(b)).collect();
        halves.convert_to_f32_slice(vector);
        Ok(())
    }

    fn record_bytes(&self) -> usize {
        size_of::<Key>() + 2 * self.width + CHECKSUM_BYTES
    }

    fn index(&mut self) -> io::Result<()> {
        let mut record = vec![0; self.record_bytes()];
        let records = self.file.metadata()?.len() / record.len() as u64;
        let mut reader = BufReader::with_capacity(1 << 20, &self.file);
        for position in 0..records {
            reader.read_exact(&mut record)?;
            let (contents, checksum) = record.split_at(record.len() - CHECKSUM_BYTES);
            if crc32fast::hash(contents).to_le_bytes() == checksum {
                let key = *contents.first_chunk().expect("a record starts with its key");
                self.offsets.insert(key, position * record.len() as u64);
            }
        }
        Ok(())
    }

    fn append(&mut self, texts: &[&str], vectors: &[f32]) -> io::Result<()> {
        let mut records = Vec::with_capacity(texts.len() * self.record_bytes());
        for (text, vector) in texts.iter().zip(vectors.chunks(self.width)) {
            let start = records.len();
            records.extend(key(text));
            records.extend(vector.iter().flat_map(|&number| f16::from_f32(number).to_le_bytes()));
            records.extend(crc32fast::hash(&records[start..]).to_le_bytes());
        }
        // Another fit may share the file, and a crashed one may have left half a record.
        let size = self.record_bytes();
        self.file.lock()?;
        let end = self.file.metadata()?.len() / size as u64 * size as u64;
        self.file.seek(SeekFrom::Start(end))?;
        self.file.write_all(&records)?;
        self.file.unlock()?;
        self.offsets.extend(texts.iter().map(|text| key(text)).zip((end..).step_by(size)));
        Ok(())
    }

    fn failed(&self, cause: io::Error) -> FitError {
        FitError::Cache { path: self.path.clone(), cause }
    }
}

fn path_of(folder: &Path, kind: &str, identity: &str, width: usize) -> PathBuf {
    let name: String = key(identity).iter().map(|byte| format!("{byte:02x}")).collect();
    folder.join(format!("{kind}-{name}-{width}.v1"))
}

fn key(text: &str) -> Key {
    *Sha256::digest(text).first_chunk().expect("a digest has 32 bytes")
}
