//! The scopes that a fit tries, and where they fall in its texts.

use hashbrown::HashMap;

use crate::dictionary::scopes::{Cue, MAX_SCOPES, Reaches, ScopeSet};
use crate::fit::FitError;
use crate::fit::corpus::Corpus;
use crate::{Reach, Scope};

/// Words with fewer texts than this are not tried as cues.
const MIN_CUE_TEXTS: u32 = 30;
/// How many standard errors from nothing a cue's effect must be. Hundreds of words are tried.
const MIN_CUE_SCORE: f32 = 3.5;
/// How far [`Reach::Next`] goes.
const NEXT_WORDS: usize = 3;
const LEARNED_SCOPES: [(&str, f32); 2] = [("stressed", 1.0), ("muted", -1.0)];

pub(super) struct Marks {
    pub(super) scopes: Vec<Scope>,
    /// By text and word.
    pub(super) within: Vec<Vec<ScopeSet>>,
}

/// What one held-out text says about scaling up its words' weights.
pub(super) struct Benefits {
    pub(super) text: usize,
    /// By word: how fast the loss falls.
    pub(super) by_word: Vec<f32>,
    /// How much probability went to the wrong classes.
    pub(super) error: f32,
}

pub(super) fn checked(scopes: &[Scope]) -> Result<Vec<Scope>, FitError> {
    let most = MAX_SCOPES - LEARNED_SCOPES.len();
    if scopes.len() > most {
        return Err(FitError::Data(format!("a fit tries at most {most} scopes")));
    }
    let mut scopes = scopes.to_vec();
    scopes.iter_mut().try_for_each(|scope| scope.respell(Default::default()))?;
    Ok(scopes)
}

impl Marks {
    pub(super) fn new(corpus: &Corpus, scopes: Vec<Scope>) -> Self {
        let mut cues: HashMap<u32, Cue> = HashMap::new();
        for (bit, scope) in scopes.iter().enumerate() {
            for id in scope.cues.iter().filter_map(|word| corpus.lexicon.find(word)) {
                cues.entry(id).or_default().opens |= 1 << bit;
            }
            for id in scope.stops.iter().filter_map(|word| corpus.lexicon.find(word)) {
                cues.entry(id).or_default().closes |= 1 << bit;
            }
        }
        let reaches = Reaches::of(&scopes);
        let within = corpus.texts.iter().map(|text| {
            let cues = text.words.iter().map(|id| cues.get(id).copied().unwrap_or_default());
            let mut within = Vec::new();
            reaches.mark(&cues.collect::<Vec<_>>(), &mut within);
            within
        });
        Self { within: within.collect(), scopes }
    }
}

/// Finds cues in any language: the words after which the next few should count for more, or less.
pub(super) fn learn_scopes(corpus: &Corpus, benefits: &[Benefits]) -> Vec<Scope> {
    let mut sums: HashMap<u32, [f32; 3]> = HashMap::new();
    for Benefits { text, by_word, error } in benefits {
        for (at, &word) in corpus.texts[*text].words.iter().enumerate() {
            if corpus.holders[word as usize] >= MIN_CUE_TEXTS {
                let benefit: f32 = by_word[at + 1..].iter().take(NEXT_WORDS).sum();
                let [sum, squares, expected_squares] = sums.entry(word).or_default();
                *sum += benefit;
                *squares += benefit * benefit;
                // Counts the mistake that might have been. Without it, a word that by luck is in
                // no misleading text would pass for a cue.
                *expected_squares += benefit * benefit * (1.0 - error) / error.max(1e-6);
            }
        }
    }
    let scopes = LEARNED_SCOPES.map(|(name, sign)| {
        let cues = sums.iter().filter(|(_, [sum, squares, expected_squares])| {
            sign * sum > MIN_CUE_SCORE * squares.max(*expected_squares).sqrt()
        });
        let mut cues: Vec<String> = cues.map(|(&word, _)| corpus.spell(word)).collect();
        cues.sort_unstable();
        Scope { name: name.into(), reach: Reach::Next, cues, stops: Vec::new(), gains: Vec::new() }
    });
    scopes.into_iter().filter(|scope| !scope.cues.is_empty()).collect()
}
