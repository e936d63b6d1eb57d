//! The replies that a task's LLM gives again and again.

use std::collections::HashMap;

use emb_gam_core::labels::{find, same};
use serde::{Deserialize, Serialize};

use super::naming::{Naming, is_in_words, marked};
use crate::digest::Digest;
use crate::wire::{Said, Usage};

const MOST_CLASSES: usize = 256;
const MOST_STRAYS: usize = 2048;
/// One odd reply, which a text may have talked the LLM into, does not replace the usual one.
const MOST_VOTES: u8 = 3;

/// A reply becomes a class once it has been given to two different texts, so it is about neither.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Classes {
    naming: Naming,
    labels: Vec<String>,
    replies: Vec<Class>,
    /// Digests of the replies that have come for one text only, and of that text.
    #[serde(skip)]
    strays: HashMap<Digest, Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Class {
    usual: Usual<Said>,
    /// A limit of this many tokens has room for it.
    tokens: u64,
}

/// What has lately come most often.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usual<T> {
    pub value: T,
    #[serde(skip)]
    votes: u8,
}

impl<T: PartialEq> Usual<T> {
    pub fn see(&mut self, value: T) {
        match self.votes {
            votes if self.value == value => self.votes = MOST_VOTES.min(votes + 1),
            0 | 1 => *self = Self { value, votes: 1 },
            _ => self.votes -= 1,
        }
    }
}

impl Classes {
    pub(super) fn new(naming: Naming) -> Self {
        Self { naming, ..Self::default() }
    }

    /// In the order in which they became classes.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The reply's label, whether or not it is a class yet. `limit` is that of its request.
    pub(super) fn hear(
        &mut self,
        text: &str,
        said: &Said,
        limit: Option<u64>,
        usage: Option<Usage>,
    ) -> Option<String> {
        let label = self.label(said)?;
        let bytes = || said.parts.iter().map(|part| part.content().len() as u64).sum();
        // Servers differ on whether the token that ends a reply is counted.
        let tokens = 1 + usage.map(|it| it.output).filter(|&it| it > 0).unwrap_or_else(bytes);
        let tokens = tokens.min(limit.unwrap_or(u64::MAX));
        if let Some(at) = self.labels.iter().position(|it| *it == label) {
            let class = &mut self.replies[at];
            class.usual.see(said.clone());
            class.tokens = class.tokens.min(tokens);
            return Some(label);
        }
        if self.strays.len() >= MOST_STRAYS {
            self.strays.retain(|_, _| fastrand::bool());
        }
        let stray =
            Digest::of([if is_in_words(said) { label.to_lowercase() } else { label.clone() }]);
        let text = Digest::of([text]);
        if *self.strays.entry(stray).or_insert(text) != text && self.labels.len() < MOST_CLASSES {
            self.strays.remove(&stray);
            self.labels.push(label.clone());
            self.replies.push(Class { usual: Usual { value: said.clone(), votes: 1 }, tokens });
        }
        Some(label)
    }

    /// Labels match in any letter case elsewhere, so one that must not gets a mark.
    pub(super) fn label(&self, said: &Said) -> Option<String> {
        let label = self.naming.label(said)?;
        Some(match find(&self.labels, &label).map(|at| &self.labels[at]) {
            Some(known) if is_in_words(said) => known.clone(),
            Some(known) if *known != label => marked(&label, ""),
            _ => label,
        })
    }

    /// What the LLM usually says for this label, and the tokens that it needs.
    pub fn reply(&self, label: &str) -> Option<(&Said, u64)> {
        let class = self.replies.get(self.labels.iter().position(|it| it == label)?)?;
        Some((&class.usual.value, class.tokens))
    }

    /// Takes up those that another router has found.
    pub fn merge(&mut self, other: Self) {
        for (label, class) in other.labels.into_iter().zip(other.replies) {
            if self.labels.len() < MOST_CLASSES && !self.labels.iter().any(|it| same(it, &label)) {
                self.labels.push(label);
                self.replies.push(class);
            }
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.labels.len() >= 2 && self.labels.len() == self.replies.len()
    }
}
