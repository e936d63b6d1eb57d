//! The teacher's own answers to frequent texts, found by a keyed hash. It holds no text.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use emb_gam_cascade::teacher::Answer;

use crate::threads::locked;

/// A text is frequent once it has come this often, while its place in the table of counts lasts.
const SIGHTINGS: u32 = 3;
const COUNTED_TEXTS: usize = 1 << 18;
/// For each of the two generations. An answer that is not asked for in a whole one is forgotten.
const GENERATION_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 80;
/// Each audit that disagrees adds one to the doubt, and each that agrees takes this off.
const AGREEMENT: f64 = 0.04;
/// At this much, the teacher has changed, and everything is forgotten.
const MOST_DOUBT: f64 = 3.0;

pub(super) struct Memory {
    /// Random, so that nobody can make a text that passes for another.
    keys: [RandomState; 2],
    state: Mutex<State>,
}

struct State {
    /// A text's tag in the high bits, and its sightings in the low two.
    counts: Vec<u32>,
    young: HashMap<u128, Answer>,
    old: HashMap<u128, Answer>,
    doubt: f64,
}

impl Memory {
    pub(super) fn new() -> Self {
        let (young, old) = Default::default();
        let state = State { counts: vec![0; COUNTED_TEXTS], young, old, doubt: 0.0 };
        Self { keys: Default::default(), state: Mutex::new(state) }
    }

    /// The answers that it has, by the positions of their texts. It counts the others.
    pub(super) fn recall(&self, texts: &[String]) -> Vec<(usize, Answer)> {
        let hashes: Vec<u128> = texts.iter().map(|text| self.hash(text)).collect();
        let mut state = locked(&self.state);
        let recall = |(at, hash): (usize, u128)| {
            if let Some(answer) = state.old.remove(&hash) {
                state.keep(hash, answer);
            }
            let answer = state.young.get(&hash).cloned();
            if answer.is_none() {
                let seen = state.sightings(hash);
                state.counts[hash as usize % COUNTED_TEXTS] = tag(hash) | (seen + 1).min(SIGHTINGS);
            }
            Some((at, answer?))
        };
        hashes.into_iter().enumerate().filter_map(recall).collect()
    }

    /// Keeps the answer if the text is frequent, and says whether that is news.
    pub(super) fn offer(&self, text: &str, answer: &Answer) -> bool {
        let (hash, mut state) = (self.hash(text), locked(&self.state));
        let is_news = state.sightings(hash) == SIGHTINGS && !state.young.contains_key(&hash);
        if is_news {
            state.keep(hash, answer.clone());
        }
        is_news
    }

    /// For a text that was frequent before a restart.
    pub(super) fn restore(&self, text: &str, answer: Answer) {
        locked(&self.state).keep(self.hash(text), answer);
    }

    /// Forgets an answer that the teacher no longer gives. Returns whether it forgot all of them.
    pub(super) fn audit(&self, text: &str, agreed: bool) -> bool {
        let (hash, mut state) = (self.hash(text), locked(&self.state));
        if agreed {
            state.doubt = (state.doubt - AGREEMENT).max(0.0);
            return false;
        }
        state.young.remove(&hash);
        state.old.remove(&hash);
        state.doubt += 1.0;
        let has_changed = state.doubt >= MOST_DOUBT;
        if has_changed {
            (state.young, state.old, state.doubt) = Default::default();
        }
        has_changed
    }

    fn hash(&self, text: &str) -> u128 {
        let [high, low] = self.keys.each_ref().map(|key| u128::from(key.hash_one(text)));
        high << 64 | low
    }
}

impl State {
    fn sightings(&self, hash: u128) -> u32 {
        let count = self.counts[hash as usize % COUNTED_TEXTS];
        if count & !3 == tag(hash) { count & 3 } else { 0 }
    }

    fn keep(&mut self, hash: u128, answer: Answer) {
        if self.young.len() * (ENTRY_BYTES + size_of_val(&*answer.logits)) > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(hash, answer);
    }
}

fn tag(hash: u128) -> u32 {
    (hash >> 96) as u32 & !3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_size_is_bounded_and_what_is_asked_for_stays() {
        let (memory, answer) =
            (Memory::new(), Answer { logits: vec![0.0; 4000], truncated: false });
        for text in (0..5000).map(|number| number.to_string()) {
            memory.recall(&[text.clone(), "0".into(), text.clone()]);
            assert!(!memory.offer(&text, &answer) || text == "0");
            memory.recall(std::slice::from_ref(&text));
            memory.offer(&text, &answer);
        }
        let found = memory.recall(&["0", "1", "4999"].map(String::from));
        assert_eq!(Vec::from_iter(found.iter().map(|(at, _)| *at)), [0, 2]);
    }
}
