//! Tells the texts that are like those a cascade was certified on from those that are not.
//!
//! A tier's confidence means little on a padded, repeated or foreign text, so such a text goes to
//! the teacher. Each limit is a high quantile of the user's own texts, and so costs a known share.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use emb_gam_core::rare::{FEWEST_HOLDERS, firsts};
use emb_gam_core::words::Splitter;
use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

/// The shares of the user's texts that the limits may turn away.
const LONGEST_SHARE: f64 = 0.005;
const ODDEST_SHARE: f64 = 0.003;
/// However alike the texts are, a limit leaves this much room.
const LEAST: Measures =
    Measures { words: 12.0, sentences: 2.0, sameness: 0.04, echo: 0.12, strangeness: 0.25 };
/// A model's tokenizer cuts some words into several tokens.
const TOKENS_PER_WORD: f32 = 1.25;
/// One word in this many that are not in the filter passes for one that is.
const BITS_PER_WORD: usize = 16;
/// One new word makes only three new triples, so few of those may pass for old.
const BITS_PER_TRIPLE: usize = 64;
const COUNTERS: usize = 2048;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Familiarity {
    pub(crate) limits: Measures,
    /// A bit for each word that several texts hold, at its hash.
    #[serde(with = "as_base64")]
    words: Vec<u8>,
    /// Where the texts are all of a few forms, a bit for each three neighbouring words in those.
    #[serde(default, with = "as_base64", skip_serializing_if = "Vec::is_empty")]
    triples: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Measures {
    words: f32,
    sentences: f32,
    /// The chance that two of its words are the same, which a word that is repeated raises.
    sameness: f32,
    /// How few different words it has for its length, which a passage that is repeated raises.
    echo: f32,
    /// The share of its words that the user's texts lack.
    strangeness: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfamiliar {
    Long,
    Repetitive,
    Foreign,
    NewForm,
}

impl Unfamiliar {
    pub const ALL: [Self; 4] = [Self::Long, Self::Repetitive, Self::Foreign, Self::NewForm];

    pub fn name(self) -> &'static str {
        match self {
            Self::Long => "length",
            Self::Repetitive => "repetition",
            Self::Foreign => "vocabulary",
            Self::NewForm => "form",
        }
    }
}

impl Familiarity {
    /// `max_tokens` is as much of a text as the teacher reads, or 0 if that is not known.
    pub fn learn(texts: &[&str], max_tokens: usize) -> Self {
        let texts = texts.iter().zip(firsts(texts)).filter(|(_, is_first)| *is_first);
        let texts: Vec<&str> = texts.map(|(text, _)| *text).collect();
        let (mut splitter, mut holders) = (Splitter::default(), HashMap::<u64, u32>::new());
        for text in &texts {
            splitter.split(text);
            let words: HashSet<u64> = splitter.hashes().collect();
            words.into_iter().for_each(|word| *holders.entry(word).or_default() += 1);
        }
        holders.retain(|_, count| *count >= FEWEST_HOLDERS);

        // A new text has not counted its own words, so these must not either.
        let is_known = |word| holders.get(&word).is_some_and(|&count| count > FEWEST_HOLDERS);
        let mut gauge = Gauge::default();
        let measured = texts.iter().map(|text| {
            splitter.split(text);
            gauge.measure(&splitter, is_known)
        });
        let measured: Vec<_> = measured.collect();
        let limit = |of: fn(&Measures) -> f32, share: f64| {
            let mut values: Vec<f32> = measured.iter().map(of).collect();
            values.sort_by(|a, b| b.total_cmp(a));
            let quantile = values.get((share * values.len() as f64) as usize);
            quantile.map_or(of(&LEAST), |quantile| quantile.max(of(&LEAST)))
        };
        let read = if max_tokens == 0 { f32::MAX } else { max_tokens as f32 / TOKENS_PER_WORD };
        let limits = Measures {
            words: limit(|text| text.words, LONGEST_SHARE).min(read),
            sentences: limit(|text| text.sentences, ODDEST_SHARE),
            sameness: limit(|text| text.sameness, ODDEST_SHARE / 2.0),
            echo: limit(|text| text.echo, ODDEST_SHARE / 2.0),
            strangeness: limit(|text| text.strangeness, LONGEST_SHARE),
        };
        Self { limits, words: filter(holders.into_keys(), BITS_PER_WORD), triples: Vec::new() }
    }

    /// For a sample that says nothing about a new kind of text, since it is all copies and
    /// templates. It admits only the wordings that recur in these texts.
    pub(crate) fn only_forms_of(self, texts: &[&str]) -> Self {
        let (mut splitter, mut holders) = (Splitter::default(), HashMap::<u64, u32>::new());
        for text in texts {
            splitter.split(text);
            let triples: HashSet<u64> = self.triples_in(&splitter).collect();
            triples.into_iter().for_each(|it| *holders.entry(it).or_default() += 1);
        }
        holders.retain(|_, count| *count > 1);
        Self { triples: filter(holders.into_keys(), BITS_PER_TRIPLE), ..self }
    }

    pub fn admits_only_known_forms(&self) -> bool {
        !self.triples.is_empty()
    }

    /// With the text's two ends. Numbers and rare words are all one word, as they fill a template.
    fn triples_in(&self, text: &Splitter) -> impl Iterator<Item = u64> {
        let is_fixed =
            |word: &str, hash| has(&self.words, hash) && !word.contains(char::is_numeric);
        let words = text.texts().zip(text.hashes());
        let words = words.map(move |(word, hash)| if is_fixed(word, hash) { hash } else { 2 });
        words.chain([1]).scan([1_u64; 2], |before, word| {
            let [first, second] = std::mem::replace(before, [before[1], word]);
            let run = first.rotate_left(46) ^ second.rotate_left(23) ^ word;
            Some(run.wrapping_mul(0x9e37_79b9_7f4a_7c15))
        })
    }

    pub(crate) fn judge(&self, text: &Splitter, gauge: &mut Gauge) -> Option<Unfamiliar> {
        let limits = &self.limits;
        if text.len() as f32 > limits.words {
            return Some(Unfamiliar::Long);
        }
        let found = gauge.measure(text, |word| has(&self.words, word));
        if found.sentences > limits.sentences {
            Some(Unfamiliar::Long)
        } else if found.sameness > limits.sameness || found.echo > limits.echo {
            Some(Unfamiliar::Repetitive)
        } else if found.strangeness > limits.strangeness {
            Some(Unfamiliar::Foreign)
        } else {
            let is_new = || self.triples_in(text).any(|it| !has(&self.triples, it));
            (self.admits_only_known_forms() && is_new()).then_some(Unfamiliar::NewForm)
        }
    }
}

fn filter(hashes: impl ExactSizeIterator<Item = u64>, bits_each: usize) -> Vec<u8> {
    let mut bits = vec![0; (bits_each * hashes.len() / 8).max(64)];
    for hash in hashes {
        let (byte, bit) = place(hash, bits.len());
        bits[byte] |= bit;
    }
    bits
}

fn has(filter: &[u8], hash: u64) -> bool {
    let (byte, bit) = place(hash, filter.len());
    filter.get(byte).is_some_and(|byte| byte & bit != 0)
}

fn place(word: u64, bytes: usize) -> (usize, u8) {
    ((((word >> 32) * bytes as u64) >> 32) as usize, 1 << (word >> 29 & 7))
}

/// Counts a text's words by their hashes, in a table that it reuses.
#[derive(Default)]
pub(crate) struct Gauge {
    counts: Vec<u16>,
    used: Vec<usize>,
}

impl Gauge {
    fn measure(&mut self, text: &Splitter, is_known: impl Fn(u64) -> bool) -> Measures {
        self.counts.resize(COUNTERS, 0);
        self.used.clear();
        let (mut pairs, mut strange, mut different) = (0_u64, 0_u32, 0_u32);
        let (mut sentences, mut has_ended) = (0_u32, true);
        for word in text.hashes() {
            let slot = (word >> 40) as usize % COUNTERS;
            let count = &mut self.counts[slot];
            (pairs, different) = (pairs + u64::from(*count), different + u32::from(*count == 0));
            *count = count.saturating_add(1);
            self.used.push(slot);
            strange += u32::from(!is_known(word));
            let is_end = Splitter::SENTENCE_ENDS.contains(&word);
            sentences += u32::from(has_ended & !is_end);
            has_ended = is_end;
        }
        self.used.iter().for_each(|&slot| self.counts[slot] = 0);
        // The constants keep a word or two from making a short text look extreme.
        let words = text.len() as f32;
        Measures {
            words,
            sentences: sentences as f32,
            sameness: 2.0 * pairs as f32 / (words + 10.0).powi(2),
            echo: 1.0 - (different as f32 + 4.0).ln() / (words + 4.0).ln(),
            strangeness: strange as f32 / (words + 2.0),
        }
    }
}

mod as_base64 {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{Engine, STANDARD};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'d, D: Deserializer<'d>>(from: D) -> Result<Vec<u8>, D::Error> {
        STANDARD.decode(String::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Words of a long-tailed vocabulary, in which `language` makes them all different.
    fn text(random: &mut fastrand::Rng, words: usize, language: char) -> String {
        let word = |_| format!("{language}{}", 3000_f32.powf(random.f32()) as usize);
        (0..words).map(word).collect::<Vec<_>>().join(" ") + "."
    }

    fn judge(gate: &Familiarity, text: &str) -> Option<Unfamiliar> {
        let mut splitter = Splitter::default();
        splitter.split(text);
        gate.judge(&splitter, &mut Gauge::default())
    }

    #[test]
    fn it_turns_away_odd_texts_and_few_usual_ones_whether_they_are_short_or_long() {
        let random = &mut fastrand::Rng::with_seed(1);
        for lengths in [8..30, 100..900] {
            let mut usual = || {
                let words = random.usize(lengths.clone());
                text(random, words, 'e')
            };
            let texts: Vec<_> = (0..2000).map(|_| usual()).collect();
            let gate = Familiarity::learn(&Vec::from_iter(texts.iter().map(String::as_str)), 0);
            let gate = serde_json::from_value(serde_json::to_value(gate).unwrap()).unwrap();
            let turned_away = (0..2000).filter(|_| judge(&gate, &usual()).is_some()).count();
            assert!(turned_away < 40, "{turned_away}");

            let short = text(random, lengths.start, 'e');
            let repeated = format!("{short}{}", " e1".repeat(lengths.start * 2));
            assert_eq!(judge(&gate, &repeated), Some(Unfamiliar::Repetitive));
            assert_eq!(judge(&gate, &short.replace('.', " ").repeat(3)), judge(&gate, &repeated));
            assert_eq!(judge(&gate, &text(random, 2 * lengths.end, 'e')), Some(Unfamiliar::Long));
            assert_eq!(judge(&gate, &short.replace(' ', ". ")), Some(Unfamiliar::Long));
            assert_eq!(judge(&gate, &text(random, lengths.start, 'd')), Some(Unfamiliar::Foreign));
        }
    }

    #[test]
    fn a_usual_text_is_unfamiliar_if_the_teacher_would_cut_it() {
        let random = &mut fastrand::Rng::with_seed(2);
        let texts: Vec<_> = (0..500).map(|words| text(random, 50 + words, 'e')).collect();
        let gate = Familiarity::learn(&Vec::from_iter(texts.iter().map(String::as_str)), 256);
        let found = [100, 300].map(|at| judge(&gate, &texts[at]));
        assert_eq!(found, [None, Some(Unfamiliar::Long)]);
    }
}
