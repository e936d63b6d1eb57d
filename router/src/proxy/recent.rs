//! A map of bounded size, which forgets what was put in longest ago.

use std::collections::HashMap;

use emb_gam_llm::Digest;

const GENERATION: usize = 1 << 14;

/// The young entries, and the old.
#[derive(Default)]
pub(super) struct Recent<T>([HashMap<Digest, T>; 2]);

impl<T> Recent<T> {
    pub(super) fn get(&self, key: Digest) -> Option<&T> {
        self.0.iter().find_map(|entries| entries.get(&key))
    }

    pub(super) fn remove(&mut self, key: Digest) -> Option<T> {
        let [young, old] = self.0.each_mut().map(|entries| entries.remove(&key));
        young.or(old)
    }

    pub(super) fn insert(&mut self, key: Digest, value: T) {
        if self.0[0].len() >= GENERATION {
            self.0[1] = std::mem::take(&mut self.0[0]);
        }
        self.0[0].insert(key, value);
    }
}
