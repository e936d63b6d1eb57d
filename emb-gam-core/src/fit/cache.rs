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
use crate::model::{Classifier, Embedder, ModelError, top_class};

type Key = [u8; 12];
type Compute<'m> = Box<dyn Fn(&[&str]) -> Result<Vec<f32>, ModelError> + 'm>;

const CHECKSUM_BYTES: usize = 4;
/// The most work that an interruption can lose.
const TEXTS_PER_CALL: usize = 512;

/// A row for each text. The model is asked only about those that it has never answered.
pub fn cached_logits(
    texts: &[&str],
    model: &dyn Classifier,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<Vec<f32>, FitError> {
    AnswerCache::open(model, folder)?.logits(texts, TEXTS_PER_CALL, progress)
}

pub struct AnswerCache<'m>(Cache<'m>);

impl<'m> AnswerCache<'m> {
    pub fn open(model: &'m dyn Classifier, folder: &Path) -> Result<Self, FitError> {
        // Measured from the largest, so that half precision cannot change which that is.
        let below_the_top = |logits: Vec<f32>| {
            let top = if model.head().is_single() { logits[top_class(&logits)] } else { 0.0 };
            logits.into_iter().map(move |logit| logit - top)
        };
        let compute = move |texts: &[&str]| {
            Ok(model.logits(texts)?.into_iter().flat_map(below_the_top).collect())
        };
        let head = if model.head().is_single() { "" } else { model.head().name() };
        let identity = format!("{} {:?}{head}", model.fingerprint(), model.labels());
        let cache =
            Cache::open(folder, "answers", &identity, model.labels().len(), Box::new(compute));
        cache.map(Self)
    }

    /// Those that the model would be asked about, each once.
    pub fn missing<'t>(&self, texts: &[&'t str]) -> Vec<&'t str> {
        self.0.missing(texts.iter().copied())
    }

    /// An interruption loses the answers to at most `step` texts.
    pub fn logits(
        mut self,
        texts: &[&str],
        step: usize,
        progress: &dyn Progress,
    ) -> Result<Vec<f32>, FitError> {
        self.0.step = step;
        self.0.vectors("Labelling texts", texts, progress)
    }
}

pub(super) struct Cache<'m> {
    compute: Compute<'m>,
    width: usize,
    step: usize,
    path: PathBuf,
    file: File,
    offsets: HashMap<Key, u64>,
}

impl<'m> Cache<'m> {
    pub(super) fn of_embeddings(model: &'m dyn Embedder, folder: &Path) -> Result<Self, FitError> {
        let compute = Box::new(|texts: &[&str]| model.embed(texts));
        Self::open(folder, "embeddings", model.fingerprint(), model.width(), compute)
    }

    fn open(
        folder: &Path,
        kind: &str,
        fingerprint: &str,
        width: usize,
        compute: Compute<'m>,
    ) -> Result<Self, FitError> {
        let name: String = key(fingerprint).iter().map(|byte| format!("{byte:02x}")).collect();
        let path = folder.join(format!("{kind}-{name}-{width}.v1"));
        let file = std::fs::create_dir_all(folder).and_then(|()| {
            File::options().read(true).write(true).create(true).truncate(false).open(&path)
        });
        let file = file.map_err(|cause| FitError::Cache { path: path.clone(), cause })?;
        let mut cache =
            Self { compute, width, step: TEXTS_PER_CALL, path, file, offsets: HashMap::new() };
        cache.index().map_err(|cause| cache.failed(cause))?;
        Ok(cache)
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    fn missing<T: AsRef<str>>(&self, texts: impl Iterator<Item = T>) -> Vec<T> {
        let mut missing: Vec<T> =
            texts.filter(|text| !self.offsets.contains_key(&key(text.as_ref()))).collect();
        missing.sort_unstable_by(|a, b| a.as_ref().cmp(b.as_ref()));
        missing.dedup_by(|a, b| a.as_ref() == b.as_ref());
        missing
    }

    /// Computes the vectors that the cache lacks.
    pub(super) fn fill<T: AsRef<str>>(
        &mut self,
        what: &str,
        texts: impl Iterator<Item = T>,
        progress: &dyn Progress,
    ) -> Result<(), FitError> {
        let mut missing = self.missing(texts);
        // Mixed lengths in every call make the estimate of the time left a true one.
        fastrand::Rng::with_seed(0).shuffle(&mut missing);
        progress.start(what, missing.len());
        for texts in missing.chunks(self.step) {
            let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
            let vectors = (self.compute)(&texts).map_err(FitError::Model)?;
            let usable = vectors.iter().all(|number| number.abs() <= f16::MAX.to_f32());
            if !usable || vectors.len() != texts.len() * self.width {
                return Err(FitError::Model("its output is not finite".into()));
            }
            self.append(&texts, &vectors).map_err(|cause| self.failed(cause))?;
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
        let mut vectors = vec![0.0; texts.len() * self.width];
        for (text, vector) in texts.iter().zip(vectors.chunks_mut(self.width)) {
            self.read(text.as_ref(), vector)?;
        }
        Ok(vectors)
    }

    /// Reads the vector of a text that [`Self::fill`] was given.
    pub(super) fn read(&self, text: &str, vector: &mut [f32]) -> Result<(), FitError> {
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

fn key(text: &str) -> Key {
    *Sha256::digest(text).first_chunk().expect("a digest has 32 bytes")
}
