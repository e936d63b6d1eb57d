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

pub(super) fn checked(scopes: &[Scope]) -> Result<Vec<Scope>, FitError> {
    let most = MAX_SCOPES - LEARNED_SCOPES.len();
    if scopes.len() > most {
        return Err(FitError::Data(format!("a fit tries at most {most} scopes")));
    }
    let mut scopes = scopes.to_vec();
    scopes.iter_mut().try_for_each(Scope::respell)?;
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
///
/// `benefits` gives, by text and word, how fast the loss falls as that word's weight is scaled up.
pub(super) fn learn_scopes(corpus: &Corpus, benefits: &[(usize, Vec<f32>)]) -> Vec<Scope> {
    let mut sums: HashMap<u32, (f32, f32)> = HashMap::new();
    for (text, benefits) in benefits {
        for (at, &word) in corpus.texts[*text].words.iter().enumerate() {
            if corpus.counts[word as usize] >= MIN_CUE_TEXTS {
                let benefit: f32 = benefits[at + 1..].iter().take(NEXT_WORDS).sum();
                let (sum, squares) = sums.entry(word).or_default();
                *sum += benefit;
                *squares += benefit * benefit;
            }
        }
    }
    let scopes = LEARNED_SCOPES.map(|(name, sign)| {
        let cues =
            sums.iter().filter(|(_, (sum, squares))| sign * sum > MIN_CUE_SCORE * squares.sqrt());
        let mut cues: Vec<String> = cues.map(|(&word, _)| corpus.spell(word)).collect();
        cues.sort_unstable();
        Scope { name: name.into(), reach: Reach::Next, cues, stops: Vec::new(), gains: Vec::new() }
    });
    scopes.into_iter().filter(|scope| !scope.cues.is_empty()).collect()
}
