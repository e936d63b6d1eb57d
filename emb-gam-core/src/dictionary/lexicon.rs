//! N-grams as a tree of integer ids, so that a text costs one string lookup per word.

use hashbrown::HashMap;

use crate::words::{Key, Splitter, Splitting, key_of};

/// Stands for every word that the lexicon lacks, and for the empty prefix of a single word.
pub(crate) const UNKNOWN: u32 = 0;

/// Gives each word and each n-gram an id. An n-gram is its prefix and its last word.
#[derive(Clone)]
pub(crate) struct Lexicon {
    pub(crate) splitting: Splitting,
    short_words: HashMap<Key, u32>,
    long_words: HashMap<Box<str>, u32>,
    extensions: HashMap<(u32, u32), u32>,
    parts: Vec<Parts>,
}

#[derive(Clone)]
pub(crate) enum Parts {
    Word(Box<str>),
    Longer { prefix: u32, last: u32 },
}

impl Default for Lexicon {
    fn default() -> Self {
        Self {
            splitting: Splitting::default(),
            short_words: HashMap::new(),
            long_words: HashMap::new(),
            extensions: HashMap::new(),
            parts: vec![Parts::Word("".into())],
        }
    }
}

impl Lexicon {
    /// One more than the largest id.
    pub(crate) fn len(&self) -> usize {
        self.parts.len()
    }

    pub(crate) fn parts(&self, id: u32) -> &Parts {
        &self.parts[id as usize]
    }

    #[inline]
    pub(crate) fn word_at(&self, splitter: &Splitter, at: usize) -> u32 {
        let id = match splitter.key(at) {
            Some(key) => self.short_words.get(&key),
            None => self.long_words.get(splitter.text(at)),
        };
        id.copied().unwrap_or(UNKNOWN)
    }

    #[inline]
    pub(crate) fn extension(&self, prefix: u32, last: u32) -> Option<u32> {
        self.extensions.get(&(prefix, last)).copied()
    }

    pub(crate) fn find(&self, ngram: &str) -> Option<u32> {
        let mut splitter = Splitter::new(self.splitting);
        splitter.split(ngram);
        let mut words = (0..splitter.len()).map(|at| self.word_at(&splitter, at));
        let first = words.next().filter(|&word| word != UNKNOWN)?;
        words.try_fold(first, |prefix, last| self.extension(prefix, last))
    }

    pub(crate) fn add_word(&mut self, word: &str) -> u32 {
        let next = self.next_id();
        let id = *match key_of(word) {
            Some(key) => self.short_words.entry(key).or_insert(next),
            None => self.long_words.entry(word.into()).or_insert(next),
        };
        if id == next {
            self.parts.push(Parts::Word(word.into()));
        }
        id
    }

    pub(crate) fn add_extension(&mut self, prefix: u32, last: u32) -> u32 {
        let next = self.next_id();
        let id = *self.extensions.entry((prefix, last)).or_insert(next);
        if id == next {
            self.parts.push(Parts::Longer { prefix, last });
        }
        id
    }

    /// The ids of an n-gram's words, last word first.
    pub(crate) fn words_backwards(&self, id: u32) -> impl Iterator<Item = u32> {
        let mut rest = Some(id);
        std::iter::from_fn(move || {
            let id = rest.take()?;
            let &Parts::Longer { prefix, last } = self.parts(id) else { return Some(id) };
            rest = Some(prefix);
            Some(last)
        })
    }

    pub(crate) fn order(&self, id: u32) -> usize {
        self.words_backwards(id).count()
    }

    pub(crate) fn spell(&self, id: u32) -> String {
        match self.parts(id) {
            Parts::Word(word) => word.to_string(),
            &Parts::Longer { prefix, last } => self.spell(prefix) + " " + &self.spell(last),
        }
    }

    fn next_id(&self) -> u32 {
        u32::try_from(self.parts.len()).expect("memory ends before the ids do")
    }
}
