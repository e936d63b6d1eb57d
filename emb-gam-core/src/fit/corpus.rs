//! The texts of a fit, as the ids of their words and n-grams.

use crate::dictionary::lexicon::{Lexicon, Parts};
use crate::rare::{FEWEST_HOLDERS, firsts};
use crate::words::Splitter;

pub(super) struct Corpus {
    pub(super) lexicon: Lexicon,
    pub(super) texts: Vec<Text>,
    /// By id: how many texts hold the n-gram.
    pub(super) counts: Vec<u32>,
    /// By id: how many of those are not copies of another.
    pub(super) holders: Vec<u32>,
    /// By id: how many words it has.
    pub(super) orders: Vec<u8>,
}

pub(super) struct Text {
    pub(super) words: Vec<u32>,
    pub(super) ngrams: Vec<Occurrence>,
}

#[derive(Clone, Copy)]
pub(super) struct Occurrence {
    pub(super) id: u32,
    pub(super) first_word: u32,
}

impl Corpus {
    /// The words of `vocabulary` get the first ids, whether or not a text holds them.
    pub(super) fn new(texts: &[&str], order: usize, vocabulary: &[String]) -> Self {
        let (mut lexicon, mut splitter) = (Lexicon::default(), Splitter::default());
        for word in vocabulary {
            lexicon.add_word(word);
        }
        let different = firsts(texts).enumerate().filter(|&(_, is_first)| is_first);
        let texts = texts.iter().map(|text| {
            splitter.split(text);
            let words: Vec<u32> = splitter.texts().map(|word| lexicon.add_word(word)).collect();
            let mut ngrams = Vec::with_capacity(words.len() * order);
            for (first_word, &first) in (0..).zip(&words) {
                let mut id = first;
                ngrams.push(Occurrence { id, first_word });
                for &last in words[first_word as usize + 1..].iter().take(order - 1) {
                    id = lexicon.add_extension(id, last);
                    ngrams.push(Occurrence { id, first_word });
                }
            }
            Text { words, ngrams }
        });
        let texts: Vec<Text> = texts.collect();
        let orders = (0..lexicon.len() as u32).map(|id| lexicon.order(id) as u8).collect();
        let mut corpus = Self { lexicon, texts, counts: Vec::new(), holders: Vec::new(), orders };
        corpus.counts = corpus.count(0..corpus.texts.len());
        corpus.holders = corpus.count(different.map(|(text, _)| text));
        corpus
    }

    /// By id: how many of these texts hold the n-gram.
    pub(super) fn count(&self, texts: impl IntoIterator<Item = usize>) -> Vec<u32> {
        let mut counts = vec![0; self.lexicon.len()];
        let mut last_seen = vec![usize::MAX; self.lexicon.len()];
        for text in texts {
            for found in &self.texts[text].ngrams {
                let id = found.id as usize;
                counts[id] += u32::from(std::mem::replace(&mut last_seen[id], text) != text);
            }
        }
        counts
    }

    pub(super) fn order(&self, id: u32) -> usize {
        usize::from(self.orders[id as usize])
    }

    /// How many texts must hold the n-gram for a dictionary to store it.
    pub(super) fn needed(&self, id: u32, min_count: u32) -> u32 {
        if self.order(id) == 1 { min_count.min(FEWEST_HOLDERS) } else { min_count }
    }

    /// What a dictionary may store: what enough texts hold, and the sorted `vocabulary`'s words.
    pub(super) fn storable(&self, min_count: u32, vocabulary: &[String]) -> Vec<u32> {
        let is_storable = |&id: &u32| {
            self.holders[id as usize] >= self.needed(id, min_count)
                || (self.order(id) == 1 && vocabulary.binary_search(&self.spell(id)).is_ok())
        };
        (1..self.lexicon.len() as u32).filter(is_storable).collect()
    }

    pub(super) fn spell(&self, id: u32) -> String {
        self.lexicon.spell(id)
    }

    /// Every shorter run of words in the n-gram, by first word and then by length.
    pub(super) fn parts(&self, id: u32) -> Vec<u32> {
        if matches!(self.lexicon.parts(id), Parts::Word(_)) {
            return Vec::new();
        }
        let mut words: Vec<u32> = self.lexicon.words_backwards(id).collect();
        words.reverse();
        let runs = (0..words.len()).flat_map(|start| {
            let mut rest = words[start + 1..].iter();
            std::iter::successors(Some(words[start]), move |&prefix| {
                self.lexicon.extension(prefix, *rest.next()?)
            })
        });
        runs.filter(|&part| part != id).collect()
    }
}

pub(super) const FOLDS: usize = 3;

/// For each fold, the rows to fit on and the rows held out. The examples are already shuffled.
pub(super) fn folds(rows: usize) -> impl Iterator<Item = (Vec<usize>, Vec<usize>)> {
    (0..FOLDS).map(move |fold| (0..rows).partition(|row| row % FOLDS != fold))
}
