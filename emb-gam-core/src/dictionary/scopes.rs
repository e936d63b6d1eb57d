//! Stretches of a text, such as the words after "not", in which weights are multiplied.

use serde::{Deserialize, Serialize};

/// One bit for each of a dictionary's scopes.
pub(crate) type ScopeSet = u8;
pub(crate) const MAX_SCOPES: usize = ScopeSet::BITS as usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// From a cue back to the previous stop or the text's start.
    Before,
}

/// The scopes that a word opens and closes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cue {
    pub(crate) opens: ScopeSet,
    pub(crate) closes: ScopeSet,
}

/// The scopes that reach backwards.
pub(crate) fn backward(scopes: &[Scope]) -> ScopeSet {
    let bits = scopes.iter().enumerate().filter(|(_, scope)| scope.reach == Reach::Before);
    bits.fold(0, |set, (bit, _)| set | 1 << bit)
}

/// Finds the scopes that each word is in, and returns those that the text opens.
#[inline]
pub(crate) fn mark(cues: &[Cue], backward: ScopeSet, within: &mut Vec<ScopeSet>) -> ScopeSet {
    let (mut open, mut opened) = (0, 0);
    within.clear();
    within.extend(cues.iter().map(|cue| {
        let here = open & !cue.closes;
        open = here | (cue.opens & !backward);
        opened |= cue.opens;
        here
    }));
    if opened & backward != 0 {
        open = 0;
        for (cue, within) in cues.iter().zip(within).rev() {
            let here = open & !cue.closes;
            open = here | (cue.opens & backward);
            *within |= here;
        }
    }
    opened
}

/// The product of the gains of every set of scopes: a row per set, a column per favoured class.
pub(crate) fn gain_table(scopes: &[Scope], classes: usize) -> Vec<f32> {
    let mut table = vec![1.0; classes];
    for scope in scopes {
        let within = table.iter().zip(scope.gains.iter().cycle()).map(|(rest, gain)| rest * gain);
        table.extend(within.collect::<Vec<_>>());
    }
    table
}

pub(crate) fn members(set: ScopeSet) -> impl Iterator<Item = usize> {
    (0..MAX_SCOPES).filter(move |bit| set >> bit & 1 == 1)
}
