//! Recognises the texts of a fit without holding them.

use sha2::{Digest, Sha256};

use crate::words::Splitting;

pub(crate) const MAX_HASHES: usize = 4096;

/// The smallest hashes of a set of texts, in order: a uniform sample of bounded size.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sketch(pub(crate) Vec<u32>);

impl Sketch {
    pub(crate) fn of<T: AsRef<str>>(texts: &[T]) -> Self {
        let mut hashes: Vec<u32> = texts.iter().map(|text| hash(text.as_ref())).collect();
        hashes.sort_unstable();
        hashes.dedup();
        hashes.truncate(MAX_HASHES);
        Self(hashes)
    }

    /// Judges by the texts whose hashes fall in the range that the sketch holds in full.
    pub(crate) fn share_of<T: AsRef<str>>(&self, texts: &[T]) -> f64 {
        let limit = self.0.get(MAX_HASHES - 1).copied().unwrap_or(u32::MAX);
        let hashes = texts.iter().map(|text| hash(text.as_ref()));
        let sample: Vec<u32> = hashes.filter(|&hash| hash <= limit).collect();
        let found = sample.iter().filter(|hash| self.0.binary_search(hash).is_ok()).count();
        found as f64 / sample.len().max(1) as f64
    }
}

/// Files hold these, so it never changes.
fn hash(text: &str) -> u32 {
    let digest = Sha256::digest(Splitting::first().spell(text));
    u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]])
}
