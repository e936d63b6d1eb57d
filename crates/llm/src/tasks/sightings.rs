//! Sorts turns with short replies by their templates. One model and prompt may serve several.

use super::template::{Edges, Template, shared};
use crate::wire::{Said, Usage};

/// So many turns with the same edges show a template.
const ENOUGH: usize = 16;
/// If this many show none, what they share in pairs is no template but a habit of their writers.
const MOST: usize = 256;
const MOST_BYTES: usize = 4 << 20;

/// A turn, and what the LLM said to it.
pub(super) struct Exchange {
    pub(super) turn: String,
    pub(super) said: Said,
    pub(super) limit: Option<u64>,
    pub(super) usage: Option<Usage>,
}

/// Each with the most that it shares with any other.
#[derive(Default)]
pub(super) struct Sightings(Vec<(Exchange, Edges)>);

pub(super) struct Cluster {
    /// What set these turns apart from the rest. `None` if nothing did.
    pub(super) mark: Option<Template>,
    pub(super) members: Vec<Exchange>,
}

impl Sightings {
    pub(super) fn add(&mut self, new: Exchange, is_alone: bool) -> Option<Cluster> {
        if self.0.iter().any(|(old, _)| old.turn == new.turn) {
            return None;
        }
        let wider = |a: Edges, b: Edges| if b.0 + b.1 > a.0 + a.1 { b } else { a };
        let mut own = (0, 0);
        for (old, edges) in &mut self.0 {
            let both = shared(&old.turn, &new.turn, is_alone);
            (*edges, own) = (wider(*edges, both), wider(own, both));
        }
        let mark = Template::at(&new.turn, own);
        self.0.push((new, own));
        let is_member =
            |(one, edges): &(Exchange, Edges)| *edges == own && mark.text_in(&one.turn).is_some();
        if self.0.iter().filter(|one| is_member(one)).count() >= ENOUGH {
            let members = self.0.extract_if(.., |one| is_member(one)).map(|it| it.0).collect();
            return Some(Cluster { mark: Some(mark), members });
        }
        let is_full = self.0.len() >= MOST || (self.0.len() >= ENOUGH && self.bytes() > MOST_BYTES);
        is_full.then(|| Cluster { mark: None, members: self.0.drain(..).map(|it| it.0).collect() })
    }

    pub(super) fn take(&mut self, template: &Template) -> Vec<Exchange> {
        let fitting = self.0.extract_if(.., |(one, _)| template.text_in(&one.turn).is_some());
        fitting.map(|it| it.0).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|(one, _)| one.turn.len() + size_of::<Exchange>() + 1024).sum()
    }
}
