use std::sync::OnceLock;

use emb_gam_core::head::Head;
use emb_gam_core::words::Splitting;

use crate::matrix::Matrix;
use crate::network::{Network, Size};
use crate::vocabulary::Vocabulary;

#[derive(Clone)]
pub struct Student {
    pub(crate) labels: Vec<String>,
    pub(crate) head: Head,
    pub(crate) splitting: Splitting,
    pub(crate) vocabulary: Vocabulary,
    /// A row for each word's id, then one for each of a word's marks.
    pub(crate) table: Matrix,
    pub(crate) network: Network,
    /// The logits are divided by this to give the probabilities.
    pub(crate) temperature: f32,
    /// How many texts it learned from.
    pub(crate) texts: usize,
    pub(crate) version: OnceLock<String>,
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
}

impl std::fmt::Debug for Student {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Student of {} for {:?}", self.size(), self.labels)
    }
}
