//! The student: a tiny network that reads each word in its context, and whose logits are a sum
//! over the words. Internal to emb-gam: not a stable API. docs/student.md describes it.
#![doc(hidden)]

mod encoder;
mod file;
mod matrix;
mod network;
mod scorer;
#[cfg(test)]
mod tests;
pub mod train;
mod vocabulary;

use std::sync::OnceLock;

use emb_gam_core::head::Head;
pub use encoder::{EncoderHead, EncoderScorer, EncoderStudent, HeadTrainer};
pub use file::StudentError;
use matrix::Matrix;
use network::Network;
pub use network::Size;
pub use scorer::Scorer;
use vocabulary::Vocabulary;

#[derive(Clone)]
pub struct Student {
    labels: Vec<String>,
    head: Head,
    vocabulary: Vocabulary,
    /// A row for each word's id, then one for each of a word's marks.
    table: Matrix,
    network: Network,
    /// The logits are divided by this to give the probabilities.
    temperature: f32,
    /// How many texts it learned from.
    texts: usize,
    version: OnceLock<String>,
}

impl Student {
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    pub fn head(&self) -> Head {
        self.head
    }

    pub fn size(&self) -> Size {
        self.network.size
    }

    pub fn words(&self) -> usize {
        self.vocabulary.words().len()
    }

    pub fn texts(&self) -> usize {
        self.texts
    }

    /// The checksum of the contents, as eight hex digits.
    pub fn version(&self) -> &str {
        self.version.get_or_init(|| emb_gam_core::frame::checksum_text(&self.encode()))
    }

    /// Make one for a batch or a thread: it reuses its buffers from text to text.
    pub fn scorer(&self) -> Scorer<'_> {
        Scorer::new(self)
    }
}

impl std::fmt::Debug for Student {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Student of {} for {:?}", self.size(), self.labels)
    }
}
