//! Scores and explains texts. Both take the same path, so they cannot disagree.

use std::ops::Range;

use super::Dictionary;
use super::scopes::{self, Cue, ScopeSet};
use super::temperature::{Evidence, Pushes};
use crate::head::{Head, lead};
use crate::words::{Splitter, is_punctuation};

/// Allocates only when a text is longer than any before it.
pub struct Scorer<'d> {
    dictionary: &'d Dictionary,
    splitter: Splitter,
    /// These three hold an item per word.
    ids: Vec<u32>,
    cues: Vec<Cue>,
    within: Vec<ScopeSet>,
    hits: Vec<Hit>,
    probabilities: Vec<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score<'s> {
    pub class: usize,
    /// The probability of `class`.
    pub confidence: f32,
    pub probabilities: &'s [f32],
    /// Punctuation marks count as words.
    pub words: usize,
    pub unknown_words: usize,
    /// The text's words, so that nobody need split it again.
    pub text: &'s Splitter,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Explanation {
    pub class: usize,
    /// In a multi-label dictionary it is `class` again, whose rival is its own absence.
    pub runner_up: usize,
    pub confidence: f32,
    pub probabilities: Vec<f32>,
    /// The push toward `class` over `runner_up` before any n-gram.
    pub intercept: f32,
    /// The intercept plus every contribution's weight.
    pub margin: f32,
    /// The logits are divided by this to give the probabilities.
    pub temperature: f32,
    pub words: usize,
    pub unknown_words: usize,
    /// Every entry found in the text, in the text's order, shorter ones first.
    pub contributions: Vec<Contribution>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Contribution {
    pub ngram: String,
    /// The push toward the answer over the runner-up, after the scopes' gains.
    pub weight: f32,
    /// Bytes of the original text.
    pub span: Range<usize>,
    /// The names of the scopes that the n-gram starts in.
    pub scopes: Vec<String>,
}

/// One place where the text holds one of the lexicon's n-grams.
#[derive(Clone, Copy)]
struct Hit {
    id: u32,
    gain: f32,
    first_word: usize,
}

struct Weighed {
    class: usize,
    runner_up: usize,
    intercept: f32,
    temperature: f32,
    evidence: Evidence,
    knows_something: bool,
}

impl<'d> Scorer<'d> {
    pub(super) fn new(dictionary: &'d Dictionary) -> Self {
        Self {
            dictionary,
            splitter: Splitter::new(dictionary.splitting()),
            ids: Vec::new(),
            cues: Vec::new(),
            within: Vec::new(),
            hits: Vec::new(),
            probabilities: vec![0.0; dictionary.labels.len()],
        }
    }

    pub fn score(&mut self, text: &str) -> Score<'_> {
        self.judge(text).0
    }

    /// Also says whether the text holds anything to go on, or the score is only the class balance.
    pub fn judge(&mut self, text: &str) -> (Score<'_>, bool) {
        let Weighed { class, evidence, knows_something, .. } = self.weigh(text);
        let score = Score {
            class,
            confidence: self.probabilities[class],
            probabilities: &self.probabilities,
            words: evidence.words,
            unknown_words: evidence.unknown_words,
            text: &self.splitter,
        };
        (score, knows_something)
    }

    pub fn explain(&mut self, text: &str) -> Explanation {
        let Weighed { class, runner_up, intercept, temperature, evidence, .. } = self.weigh(text);
        let dictionary = self.dictionary;
        self.hits.sort_by_key(|hit| hit.first_word);
        let entries = self.hits.iter().filter(|hit| dictionary.nodes[hit.id as usize].is_entry);
        let contributions: Vec<_> = entries
            .map(|&Hit { id, gain, first_word }| {
                let row = dictionary.row(id);
                let last_word = first_word + dictionary.lexicon.order(id) - 1;
                let scopes = scopes::members(self.within[first_word]);
                Contribution {
                    ngram: dictionary.lexicon.spell(id),
                    weight: gain * lead(row, (class, runner_up)),
                    span: self.splitter.span(first_word).start..self.splitter.span(last_word).end,
                    scopes: scopes.map(|bit| dictionary.scopes[bit].name.clone()).collect(),
                }
            })
            .collect();
        let pushes: f64 = contributions.iter().map(|found| f64::from(found.weight)).sum();
        Explanation {
            class,
            runner_up,
            confidence: self.probabilities[class],
            probabilities: self.probabilities.clone(),
            intercept,
            margin: (f64::from(intercept) + pushes) as f32,
            temperature,
            words: evidence.words,
            unknown_words: evidence.unknown_words,
            contributions,
        }
    }

    /// The logits before the temperature, and what it is made from. `None` for an unknown text.
    pub(crate) fn logits(&mut self, text: &str) -> Option<(&[f32], Evidence)> {
        let (mut evidence, knows_something) = self.find_hits(text);
        self.add_hits(&self.dictionary.intercept, &mut evidence);
        knows_something.then_some((&self.probabilities, evidence))
    }

    fn weigh(&mut self, text: &str) -> Weighed {
        let dictionary = self.dictionary;
        let (mut evidence, knows_something) = self.find_hits(text);
        let start = if knows_something { &dictionary.intercept } else { &dictionary.balance };
        let (class, runner_up) = self.add_hits(start, &mut evidence);
        let temperature = if knows_something { dictionary.temperature.of(&evidence) } else { 1.0 };
        self.probabilities.iter_mut().for_each(|logit| *logit /= temperature);
        dictionary.head.activate(&mut self.probabilities);
        let intercept = lead(start, (class, runner_up));
        Weighed { class, runner_up, intercept, temperature, evidence, knows_something }
    }

    /// Also says whether the text holds anything to go on. Each step is a loop of its own, so
    /// that the processor overlaps the cache misses of many words.
    fn find_hits(&mut self, text: &str) -> (Evidence, bool) {
        let Self { dictionary, splitter, ids, cues, within, hits, .. } = self;
        let Dictionary { lexicon, nodes, gains, .. } = dictionary;
        splitter.split(text);
        ids.clear();
        ids.extend((0..splitter.len()).map(|at| lexicon.word_at(splitter, at)));

        let (mut known, mut known_marks) = (0, 0);
        cues.clear();
        cues.extend(ids.iter().map(|&id| {
            let node = &nodes[id as usize];
            known += usize::from(node.is_entry);
            known_marks += usize::from(node.is_entry & node.is_punctuation);
            node.cue
        }));
        let opened = dictionary.reaches.mark(cues, within);

        let classes = dictionary.labels.len();
        let hit = |id: u32, first_word: usize| {
            let favours = usize::from(nodes[id as usize].favours);
            Hit { id, gain: gains[usize::from(within[first_word]) * classes + favours], first_word }
        };
        hits.clear();
        hits.extend(ids.iter().enumerate().map(|(at, &id)| hit(id, at)));
        for (first_word, &first) in ids.iter().enumerate() {
            let mut id = first;
            for &last in &ids[first_word + 1..] {
                if !(nodes[id as usize].is_prefix & nodes[last as usize].is_last) {
                    break;
                }
                let Some(longer) = lexicon.extension(id, last) else { break };
                id = longer;
                hits.push(hit(id, first_word));
            }
        }

        let words = ids.len();
        let evidence =
            Evidence { words, unknown_words: words - known, opened, ..Default::default() };
        let knows_something = known > known_marks || self.knows_more_than_marks(known);
        if !knows_something {
            self.hits.clear();
        }
        (evidence, knows_something)
    }

    /// For a text without a known word. A full stop after unknown words is no evidence, but a
    /// known phrase is, and so are the marks of a text that has nothing else.
    #[cold]
    fn knows_more_than_marks(&self, known_marks: usize) -> bool {
        let Dictionary { nodes, lexicon, .. } = self.dictionary;
        let has_a_word =
            |id| lexicon.words_backwards(id).any(|w| !nodes[w as usize].is_punctuation);
        self.hits.iter().any(|hit| nodes[hit.id as usize].is_entry && has_a_word(hit.id))
            || (known_marks > 0 && self.splitter.texts().all(is_punctuation))
    }

    /// Leaves the logits in `probabilities`, and returns the top two classes.
    fn add_hits(&mut self, start: &[f32], evidence: &mut Evidence) -> (usize, usize) {
        let (dictionary, logits) = (self.dictionary, &mut self.probabilities);
        logits.copy_from_slice(start);
        if let ([first, second], Head::SingleLabel) = (&mut logits[..], dictionary.head) {
            // One pass is enough, since the top two are known beforehand.
            let (rows, _) = dictionary.weights.as_chunks::<2>();
            let push = |hit: &Hit| hit.gain * (rows[hit.id as usize][1] - rows[hit.id as usize][0]);
            let pushes = Pushes::sum(self.hits.iter().map(push));
            *second += pushes.net();
            let class = usize::from(*second > *first);
            evidence.pushes = if class == 1 { pushes } else { pushes.reversed() };
            return (class, 1 - class);
        }
        for hit in &self.hits {
            let row = dictionary.row(hit.id);
            logits.iter_mut().zip(row).for_each(|(logit, weight)| *logit += hit.gain * weight);
        }
        let contest = dictionary.head.contest(logits);
        // Of independent labels, the one nearest to changing the answer says how far to trust it.
        let nearest =
            || (0..logits.len()).min_by(|&a, &b| logits[a].abs().total_cmp(&logits[b].abs()));
        let decisive = (!dictionary.head.is_single()).then(nearest).flatten();
        let decisive = decisive.map_or(contest, |class| (class, class));
        let push = |hit: &Hit| hit.gain * lead(dictionary.row(hit.id), decisive);
        let pushes = Pushes::sum(self.hits.iter().map(push));
        evidence.pushes = if lead(logits, decisive) < 0.0 { pushes.reversed() } else { pushes };
        contest
    }
}
