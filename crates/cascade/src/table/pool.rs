//! The part of a table that is learned from: a random choice of its different texts, of bounded size.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

const MOST_TEXTS: usize = emb_gam_student::MOST_ENCODED;
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Pool {
    /// The texts with the least hashes, which is a random order, and how many rows have each.
    kept: BTreeMap<u64, (String, usize)>,
    bytes: usize,
    /// The least hash that was dropped. Each text below it has had all of its rows counted.
    dropped: Option<u64>,
    /// Of the whole table.
    pub(super) rows: usize,
}

/// The teacher is first asked about the texts for which this is least.
pub fn hash_of(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

impl Pool {
    pub(super) fn add(&mut self, text: &str) {
        self.rows += 1;
        let hash = hash_of(text);
        if self.dropped.is_some_and(|dropped| hash >= dropped) {
            return;
        }
        let new = || {
            self.bytes += text.len();
            (text.to_owned(), 0)
        };
        self.kept.entry(hash).or_insert_with(new).1 += 1;
        while (self.kept.len() > MOST_TEXTS || self.bytes > MOST_BYTES)
            && let Some((hash, (text, _))) = self.kept.pop_last()
        {
            (self.dropped, self.bytes) = (Some(hash), self.bytes - text.len());
        }
    }

    /// In a random order, each with its rows.
    pub(super) fn texts(&self) -> (Vec<&str>, Vec<usize>) {
        self.kept.values().map(|(text, rows)| (text.as_str(), *rows)).unzip()
    }

    /// Of the whole table. It is an estimate if some were dropped.
    pub(super) fn different_texts(&self) -> usize {
        let share = self.dropped.map_or(1.0, |dropped| dropped as f64 / u64::MAX as f64);
        ((self.kept.len() as f64 / share) as usize).min(self.rows)
    }
}
