//! The n-grams that a served dictionary may hold, numbered from the shortest up.

use crate::fit::corpus::Corpus;

/// From this many words on, bigrams seen once are not worth embedding.
const PLENTY_OF_WORDS: usize = 100_000;

pub(super) struct Entries {
    /// By entry: its id in the corpus.
    pub(super) ids: Vec<u32>,
    /// How many of the first entries are single words.
    pub(super) words: usize,
    /// By entry: how many of a fit's texts must hold it for the dictionary to store it.
    needed: Vec<u32>,
    orders: Vec<u8>,
    parts: Vec<Box<[u32]>>,
    /// By id.
    positions: Vec<Option<u32>>,
}

impl Entries {
    /// `vocabulary` has the corpus's first ids.
    pub(super) fn new(corpus: &Corpus, vocabulary: &[String], min_count: u32) -> Self {
        let needed = |id: u32| match corpus.needed(id, min_count) {
            _ if id as usize <= vocabulary.len() => 0,
            needed if corpus.holders[id as usize] >= needed => needed,
            _ => u32::MAX,
        };
        // A bigram too rare to store still shows how its words act in company.
        let words: usize = corpus.texts.iter().map(|text| text.words.len()).sum();
        let fewest = if words < PLENTY_OF_WORDS { 1 } else { 2 };
        let is_entry = |&id: &u32| match corpus.order(id) {
            1 => true,
            2 if corpus.counts[id as usize] >= fewest => true,
            _ => needed(id) < u32::MAX,
        };
        let mut ids: Vec<u32> = (1..corpus.lexicon.len() as u32).filter(is_entry).collect();
        ids.sort_by_key(|&id| corpus.order(id));
        let mut positions = vec![None; corpus.lexicon.len()];
        (0..).zip(&ids).for_each(|(entry, &id)| positions[id as usize] = Some(entry));
        let position =
            |id: u32| positions[id as usize].expect("a part is as frequent as the whole");
        Self {
            words: ids.partition_point(|&id| corpus.order(id) == 1),
            needed: ids.iter().map(|&id| needed(id)).collect(),
            orders: ids.iter().map(|&id| corpus.orders[id as usize]).collect(),
            parts: ids
                .iter()
                .map(|&id| corpus.parts(id).into_iter().map(position).collect())
                .collect(),
            ids,
            positions,
        }
    }

    pub(super) fn of(&self, id: u32) -> Option<usize> {
        self.positions[id as usize].map(|entry| entry as usize)
    }

    pub(super) fn order(&self, entry: usize) -> usize {
        usize::from(self.orders[entry])
    }

    pub(super) fn longest(&self) -> usize {
        self.order(self.ids.len() - 1)
    }

    pub(super) fn parts(&self, entry: usize) -> &[u32] {
        &self.parts[entry]
    }

    /// Whether a fit knows the entry, given how many of its texts hold it.
    pub(super) fn is_known(&self, entry: usize, count: u32) -> bool {
        count >= self.needed[entry]
    }

    /// Whether a fit knows the entry, and not just from one of the texts that hold it. Each text is
    /// fitted through these alone, so that fitting looks like serving.
    pub(super) fn is_known_from_others(&self, entry: usize, count: u32) -> bool {
        self.is_known(entry, if count > 1 { count } else { 0 })
    }
}
