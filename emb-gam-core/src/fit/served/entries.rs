//! The n-grams that a served dictionary may hold, numbered from the shortest up.

use crate::fit::corpus::Corpus;

pub(super) struct Entries {
    /// By entry: its id in the corpus.
    pub(super) ids: Vec<u32>,
    /// How many of the first entries are single words.
    pub(super) words: usize,
    /// How many of those came from the model's vocabulary.
    vocabulary: usize,
    orders: Vec<u8>,
    parts: Vec<Box<[u32]>>,
    /// By id.
    positions: Vec<Option<u32>>,
}

impl Entries {
    /// `min_count` must not fall as the order rises, so that an entry's parts are entries too.
    pub(super) fn new(
        corpus: &Corpus,
        vocabulary: usize,
        min_count: impl Fn(usize) -> u32,
    ) -> Self {
        let mut ids = corpus.frequent(min_count);
        ids.sort_by_key(|&id| corpus.order(id));
        let mut positions = vec![None; corpus.lexicon.len()];
        (0..).zip(&ids).for_each(|(entry, &id)| positions[id as usize] = Some(entry));
        let position =
            |id: u32| positions[id as usize].expect("a part is as frequent as the whole");
        Self {
            words: ids.partition_point(|&id| corpus.order(id) == 1),
            vocabulary,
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
        entry < self.vocabulary || count > 0
    }

    /// Whether a fit would know the entry without one of the texts that hold it. Each text is
    /// fitted through these alone, so that fitting looks like serving.
    pub(super) fn is_known_from_others(&self, entry: usize, count: u32) -> bool {
        self.is_known(entry, count.saturating_sub(1))
    }
}
