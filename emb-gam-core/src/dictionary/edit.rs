//! Every change to a dictionary.

use super::scopes::{self, Cue, MAX_SCOPES, Reaches};
use super::{
    Dictionary, DictionaryError, Entry, MAX_ORDER, Node, Scope, check_weights, from_units, to_units,
};
use crate::model::top_class;
use crate::words::is_punctuation;

const MAX_GAIN: f32 = 100.0;

impl Dictionary {
    /// Adds or replaces an entry. Weights are rounded to four decimals.
    pub fn set(&mut self, ngram: &str, weights: &[f32]) -> Result<(), DictionaryError> {
        self.set_counted(ngram, weights, 0)
    }

    /// Returns whether there was such an entry.
    pub fn remove(&mut self, ngram: &str) -> bool {
        self.entry_id(ngram).map(|id| self.clear(id)).is_some()
    }

    /// Removes the entries that `keep` refuses, and returns how many those were.
    pub fn retain(&mut self, mut keep: impl FnMut(&Entry<'_>) -> bool) -> usize {
        let refused: Vec<u32> = self.entry_ids().filter(|&id| !keep(&self.entry_at(id))).collect();
        refused.iter().for_each(|&id| self.clear(id));
        refused.len()
    }

    /// Removes the n-grams of two or more words that fewer of the fit's texts held.
    /// Single words stay, since most come from the model's vocabulary and not from the texts.
    pub fn prune_by_count(&mut self, min_count: u32) -> usize {
        self.retain(|entry| entry.count >= min_count || !entry.ngram.contains(' '))
    }

    /// Removes the n-grams of more than `order` words.
    pub fn limit_order(&mut self, order: usize) -> usize {
        self.retain(|entry| entry.ngram.split(' ').count() <= order)
    }

    /// Adds a line to the log in [`Origin::edits`](super::Origin::edits).
    pub fn record_edit(&mut self, description: impl Into<String>) {
        self.version.take();
        self.facts.edits.push(description.into());
    }

    /// Replaces the scopes. Each needs a gain for every label.
    pub fn set_scopes(&mut self, mut scopes: Vec<Scope>) -> Result<(), DictionaryError> {
        let classes = self.labels.len();
        for (position, scope) in scopes.iter_mut().enumerate() {
            scope.respell(self.splitting())?;
            check_scope(scope, position, classes)
                .map_err(|problem| DictionaryError::Scope { name: scope.name.clone(), problem })?;
        }
        self.version.take();
        self.nodes.iter_mut().for_each(|node| node.cue = Cue::default());
        for (bit, scope) in scopes.iter().enumerate() {
            for word in &scope.cues {
                let id = self.add_word(word);
                self.nodes[id as usize].cue.opens |= 1 << bit;
            }
            for word in &scope.stops {
                let id = self.add_word(word);
                self.nodes[id as usize].cue.closes |= 1 << bit;
            }
        }
        self.reaches = Reaches::of(&scopes);
        self.gains = scopes::gain_table(scopes.iter().map(|scope| &scope.gains[..]), classes);
        self.scopes = scopes;
        Ok(())
    }

    /// As [`Self::set`], and raises the entry's count to `count`.
    pub(crate) fn set_counted(
        &mut self,
        ngram: &str,
        weights: &[f32],
        count: u32,
    ) -> Result<(), DictionaryError> {
        check_weights(ngram, weights, self.labels.len())?;
        let words = self.splitting().split(ngram);
        if !(1..=MAX_ORDER).contains(&words.len()) {
            return Err(DictionaryError::Ngram(ngram.to_owned()));
        }
        let mut id = self.add_word(&words[0].text);
        for word in &words[1..] {
            let last = self.add_word(&word.text);
            id = self.add_extension(id, last);
        }
        self.fill(id, weights, count.max(self.counts[id as usize]));
        Ok(())
    }

    pub(super) fn add_word(&mut self, word: &str) -> u32 {
        let id = self.lexicon.add_word(word);
        self.grow();
        self.nodes[id as usize].is_punctuation = is_punctuation(word);
        id
    }

    pub(super) fn add_extension(&mut self, prefix: u32, last: u32) -> u32 {
        let id = self.lexicon.add_extension(prefix, last);
        self.grow();
        self.nodes[prefix as usize].is_prefix = true;
        self.nodes[last as usize].is_last = true;
        id
    }

    pub(super) fn fill(&mut self, id: u32, weights: &[f32], count: u32) {
        let row = self.row_mut(id);
        row.iter_mut().zip(weights).for_each(|(kept, &new)| *kept = from_units(to_units(new)));
        let favours = top_class(row) as u16;
        let node = &mut self.nodes[id as usize];
        (node.is_entry, node.favours) = (true, favours);
        self.counts[id as usize] = count;
    }

    fn clear(&mut self, id: u32) {
        self.row_mut(id).fill(0.0);
        self.nodes[id as usize].is_entry = false;
        self.counts[id as usize] = 0;
    }

    fn row_mut(&mut self, id: u32) -> &mut [f32] {
        self.version.take();
        let classes = self.labels.len();
        &mut self.weights[id as usize * classes..][..classes]
    }

    fn grow(&mut self) {
        let ids = self.lexicon.len();
        self.nodes.resize(ids, Node::default());
        self.weights.resize(ids * self.labels.len(), 0.0);
        self.counts.resize(ids, 0);
    }
}

fn check_scope(scope: &Scope, position: usize, classes: usize) -> Result<(), String> {
    if position >= MAX_SCOPES {
        return Err(format!("is one too many: a dictionary holds at most {MAX_SCOPES}"));
    }
    if scope.gains.len() != classes || !scope.gains.iter().all(|gain| gain.abs() <= MAX_GAIN) {
        return Err(format!("needs {classes} gains, one per label, each within ±{MAX_GAIN}"));
    }
    Ok(())
}
