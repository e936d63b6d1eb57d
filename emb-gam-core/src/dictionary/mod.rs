//! The dictionary: a row of class weights for each n-gram, and what turns their sum into an answer.

mod edit;
mod error;
mod facts;
mod file;
pub(crate) mod lexicon;
pub(crate) mod scopes;
mod scorer;
pub(crate) mod sketch;
pub(crate) mod temperature;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

pub use error::DictionaryError;
pub use facts::Origin;
use lexicon::Lexicon;
use scopes::{Cue, Reaches};
pub use scopes::{Reach, Scope};
pub use scorer::{Contribution, Explanation, Score, Scorer};
use sketch::Sketch;
use temperature::Temperature;

use crate::head::Head;
use crate::words::Splitting;

/// The most words in an n-gram.
pub const MAX_ORDER: usize = 8;
/// Only a multi-label dictionary needs format 2, which keeps it from being read as a softmax.
const FORMAT: u32 = 2;
const MAX_CLASSES: usize = 4096;
const MAX_WEIGHT: f32 = 1000.0;
/// Weights are whole numbers of ten-thousandths, so a saved dictionary scores as the original did.
const UNITS_PER_WEIGHT: f64 = 10_000.0;

#[derive(Clone)]
pub struct Dictionary {
    labels: Vec<String>,
    head: Head,
    intercept: Vec<f32>,
    /// The logits of a text with no known word: the logarithm of each class's share.
    pub(crate) balance: Vec<f32>,
    pub(crate) temperature: Temperature,
    pub(crate) facts: Origin,
    pub(crate) fitted_texts: Sketch,
    /// Turns an embedding, with a 1 appended, into weights: a row per number, a column per class.
    pub(crate) projection: Vec<f32>,
    scopes: Vec<Scope>,
    reaches: Reaches,
    gains: Vec<f32>,
    lexicon: Lexicon,
    /// These three are indexed by the lexicon's ids.
    nodes: Vec<Node>,
    weights: Vec<f32>,
    counts: Vec<u32>,
    version: OnceLock<String>,
}

/// All that scoring asks about a word or an n-gram, apart from its weights.
#[derive(Clone, Copy, Default)]
struct Node {
    /// False for what is only a cue or a part of a longer entry. Its weights are then zero.
    is_entry: bool,
    is_punctuation: bool,
    /// Whether a longer n-gram starts with this one, and whether one ends with this word.
    is_prefix: bool,
    is_last: bool,
    cue: Cue,
    /// The class with the largest weight.
    favours: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry<'a> {
    pub ngram: String,
    /// In the order of the labels.
    pub weights: &'a [f32],
    /// How many of the fit's texts held it.
    pub count: u32,
}

impl Dictionary {
    /// A dictionary with no scopes and a temperature of 1.
    pub fn from_entries<N: AsRef<str>, W: AsRef<[f32]>>(
        labels: impl IntoIterator<Item = impl Into<String>>,
        intercept: impl Into<Vec<f32>>,
        entries: impl IntoIterator<Item = (N, W)>,
    ) -> Result<Self, DictionaryError> {
        let labels = labels.into_iter().map(Into::into).collect();
        let mut dictionary = Self::empty(labels, intercept.into())?;
        for (ngram, weights) in entries {
            dictionary.set(ngram.as_ref(), weights.as_ref())?;
        }
        Ok(dictionary)
    }

    pub(crate) fn empty(labels: Vec<String>, intercept: Vec<f32>) -> Result<Self, DictionaryError> {
        let classes = labels.len();
        let distinct = labels.iter().collect::<hashbrown::HashSet<_>>().len();
        if !(2..=MAX_CLASSES).contains(&classes) || distinct < classes {
            return Err(DictionaryError::Labels(labels));
        }
        check_weights("the intercept", &intercept, classes)?;
        Ok(Self {
            labels,
            head: Head::SingleLabel,
            balance: intercept.clone(),
            intercept,
            temperature: Temperature::default(),
            facts: Origin::default(),
            fitted_texts: Sketch::default(),
            projection: Vec::new(),
            scopes: Vec::new(),
            reaches: Reaches::default(),
            gains: vec![1.0; classes],
            lexicon: Lexicon::default(),
            nodes: vec![Node::default()],
            weights: vec![0.0; classes],
            counts: vec![0],
            version: OnceLock::new(),
        })
    }

    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    pub fn splitting(&self) -> Splitting {
        self.lexicon.splitting
    }

    pub fn head(&self) -> Head {
        self.head
    }

    pub fn with_head(self, head: Head) -> Result<Self, DictionaryError> {
        if head.check(self.labels.len()).is_err() {
            return Err(DictionaryError::Labels(self.labels));
        }
        Ok(Self { head, version: OnceLock::new(), ..self })
    }

    pub fn intercept(&self) -> &[f32] {
        &self.intercept
    }

    pub fn facts(&self) -> &Origin {
        &self.facts
    }

    pub fn scopes(&self) -> &[Scope] {
        &self.scopes
    }

    /// The checksum of the contents, as eight hex digits. Any edit changes it.
    pub fn version(&self) -> &str {
        self.version.get_or_init(|| file::version_of(self))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entry_ids().count()
    }

    pub fn is_empty(&self) -> bool {
        self.entry_ids().next().is_none()
    }

    /// The number of words in the longest entry.
    pub fn order(&self) -> usize {
        self.entry_ids().map(|id| self.lexicon.order(id)).max().unwrap_or(0)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.entry_ids().map(|id| self.entry_at(id))
    }

    /// `ngram` may be spelled in any way that splits into the same words.
    pub fn entry(&self, ngram: &str) -> Option<Entry<'_>> {
        self.entry_id(ngram).map(|id| self.entry_at(id))
    }

    pub fn weights(&self, ngram: &str) -> Option<&[f32]> {
        self.entry_id(ngram).map(|id| self.row(id))
    }

    /// Estimates the share of `texts` that the dictionary was fitted on, from 0 to 1.
    pub fn fitted_share<T: AsRef<str>>(&self, texts: &[T]) -> f64 {
        self.fitted_texts.share_of(texts)
    }

    /// Replaces the texts that [`Self::fitted_share`] recognises.
    pub fn set_fitted_texts<T: AsRef<str>>(&mut self, texts: &[T]) {
        self.fitted_texts = Sketch::of(texts);
        self.version = OnceLock::new();
    }

    /// Make one for a batch or a thread: it reuses its buffers from text to text.
    pub fn scorer(&self) -> Scorer<'_> {
        Scorer::new(self)
    }

    fn entry_ids(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.nodes).filter(|(_, node)| node.is_entry).map(|(id, _)| id)
    }

    fn entry_id(&self, ngram: &str) -> Option<u32> {
        self.lexicon.find(ngram).filter(|&id| self.nodes[id as usize].is_entry)
    }

    fn entry_at(&self, id: u32) -> Entry<'_> {
        let count = self.counts[id as usize];
        Entry { ngram: self.lexicon.spell(id), weights: self.row(id), count }
    }

    #[inline]
    fn row(&self, id: u32) -> &[f32] {
        let classes = self.labels.len();
        &self.weights[id as usize * classes..][..classes]
    }
}

impl std::fmt::Debug for Dictionary {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Dictionary of {} entries for {:?}", self.len(), self.labels)
    }
}

fn check_weights(ngram: &str, weights: &[f32], classes: usize) -> Result<(), DictionaryError> {
    if weights.len() == classes && weights.iter().all(|weight| weight.abs() <= MAX_WEIGHT) {
        return Ok(());
    }
    Err(DictionaryError::Weights { ngram: ngram.to_owned(), classes })
}

fn to_units(weight: f32) -> i64 {
    (f64::from(weight) * UNITS_PER_WEIGHT).round() as i64
}

fn from_units(units: i64) -> f32 {
    (units as f64 / UNITS_PER_WEIGHT) as f32
}
