//! Stretches of a text, such as the words after "not", in which weights are multiplied.

use serde::{Deserialize, Serialize};

use crate::DictionaryError;
use crate::words::Splitting;

/// One bit for each of a dictionary's scopes.
pub(crate) type ScopeSet = u16;
/// The table of gains doubles with each one.
pub(crate) const MAX_SCOPES: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    pub name: String,
    pub reach: Reach,
    /// The words that open the scope.
    pub cues: Vec<String>,
    /// The words that close it.
    #[serde(default)]
    pub stops: Vec<String>,
    /// What an n-gram that starts in the scope is multiplied by, for each class that it may favour.
    #[serde(default)]
    pub gains: Vec<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// From a cue to the next stop or the text's end.
    After,
    /// As `After`, but for three words at most.
    Next,
    /// From a cue back to the previous stop or the text's start.
    Before,
}

/// The scopes that a word opens and closes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cue {
    pub(crate) opens: ScopeSet,
    pub(crate) closes: ScopeSet,
}

impl Scope {
    /// Respells the cues and stops as the splitter gives them.
    pub(crate) fn respell(&mut self, splitting: Splitting) -> Result<(), DictionaryError> {
        for word in self.cues.iter_mut().chain(&mut self.stops) {
            let spelled = splitting.spell(word);
            if spelled.is_empty() || spelled.contains(' ') {
                let problem = format!("lists {word:?}, which reads as {spelled:?}: not one word");
                return Err(DictionaryError::Scope { name: self.name.clone(), problem });
            }
            *word = spelled;
        }
        Ok(())
    }
}

/// The scopes of each [`Reach`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Reaches {
    after: ScopeSet,
    next: ScopeSet,
    before: ScopeSet,
}

impl Reaches {
    pub(crate) fn of(scopes: &[Scope]) -> Self {
        let set = |reach| {
            let bits = scopes.iter().enumerate().filter(|(_, scope)| scope.reach == reach);
            bits.fold(0, |set, (bit, _)| set | 1 << bit)
        };
        Self { after: set(Reach::After), next: set(Reach::Next), before: set(Reach::Before) }
    }

    /// Finds the scopes that each word is in, and returns those that the text opens.
    #[inline]
    pub(crate) fn mark(self, cues: &[Cue], within: &mut Vec<ScopeSet>) -> ScopeSet {
        // `open[n]` holds the scopes that reach more than `n` words further.
        let (mut open, mut opened) = ([0; 3], 0);
        within.clear();
        within.extend(cues.iter().map(|cue| {
            let [here, second, third] = open.map(|open| open & !cue.closes);
            let near = cue.opens & self.next;
            open = [(here | cue.opens) & self.after | second | near, third | near, near];
            opened |= cue.opens;
            here
        }));
        if opened & self.before != 0 {
            let mut open = 0;
            for (cue, within) in cues.iter().zip(within).rev() {
                let here = open & !cue.closes;
                open = here | (cue.opens & self.before);
                *within |= here;
            }
        }
        opened
    }
}

/// The product of the gains of every set of scopes: a row per set, a column per favoured class.
pub(crate) fn gain_table<'a>(scopes: impl Iterator<Item = &'a [f32]>, classes: usize) -> Vec<f32> {
    let mut table = vec![1.0; classes];
    for gains in scopes {
        let within = table.iter().zip(gains.iter().cycle()).map(|(rest, gain)| rest * gain);
        table.extend(within.collect::<Vec<_>>());
    }
    table
}

pub(crate) fn members(set: ScopeSet) -> impl Iterator<Item = usize> {
    (0..MAX_SCOPES).filter(move |bit| set >> bit & 1 == 1)
}
