//! The served model's loss and its gradient.
//!
//! An entry's weights are its priors times their multipliers, plus its correction. A text's logits
//! are the intercept plus its entries' weights, each times the gains of the scopes that it is in.

use std::ops::Range;

use ndarray::Array2;

use super::entries::Entries;
use super::priors::Priors;
use crate::dictionary::scopes::{MAX_SCOPES, ScopeSet, gain_table, members};
use crate::fit::minimize::{add_scaled, dot};
use crate::fit::regression::{row, row_mut};
use crate::head::Head;

/// Where each kind of parameter is in the one vector that holds them all.
#[derive(Clone)]
pub(super) struct Layout {
    pub(super) classes: usize,
    pub(super) intercept: Range<usize>,
    pub(super) multipliers: Range<usize>,
    /// A scope's gain is 1, plus a shift for all classes, plus a shift for the favoured one.
    pub(super) shared_shifts: Range<usize>,
    pub(super) class_shifts: Range<usize>,
    /// A row per corrected entry, or nothing, runs from here to the end.
    pub(super) corrections: usize,
}

impl Layout {
    pub(super) fn new(classes: usize, multipliers: usize) -> Self {
        let mut end = 0;
        let [intercept, multipliers, shared_shifts, class_shifts] =
            [classes, multipliers, MAX_SCOPES, MAX_SCOPES * classes].map(|length| {
                end += length;
                end - length..end
            });
        Self { classes, intercept, multipliers, shared_shifts, class_shifts, corrections: end }
    }

    /// A row per scope.
    pub(super) fn gains(&self, point: &[f32]) -> Vec<f32> {
        let shifts = point[self.class_shifts.clone()].iter().enumerate();
        let shared = &point[self.shared_shifts.clone()];
        shifts.map(|(at, shift)| 1.0 + shared[at / self.classes] + shift).collect()
    }

    /// The positions of one scope's parameters.
    pub(super) fn scope(&self, scope: usize) -> impl Iterator<Item = usize> + use<> {
        let first = self.class_shifts.start + scope * self.classes;
        (first..first + self.classes).chain([self.shared_shifts.start + scope])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Hit {
    /// A position in [`Texts::entries`].
    pub(super) slot: u32,
    pub(super) first_word: u32,
}

/// Some of the corpus's texts, with the entries that they show.
pub(super) struct Texts {
    pub(super) rows: Vec<(usize, Vec<Hit>)>,
    /// Starts with the corrected entries.
    pub(super) entries: Vec<u32>,
}

pub(super) struct Objective<'a> {
    pub(super) layout: &'a Layout,
    pub(super) entries: &'a Entries,
    pub(super) priors: &'a Priors,
    pub(super) within: &'a [Vec<ScopeSet>],
    pub(super) head: Head,
    pub(super) targets: &'a Array2<f32>,
}

impl Objective<'_> {
    /// A row for each of `entries`, which starts with the corrected ones.
    pub(super) fn weights(&self, point: &[f32], entries: &[u32]) -> Array2<f32> {
        let mut weights = point[self.layout.corrections..].to_vec();
        weights.resize(entries.len() * self.layout.classes, 0.0);
        let multipliers = &point[self.layout.multipliers.clone()];
        for (&entry, weights) in entries.iter().zip(weights.chunks_exact_mut(self.layout.classes)) {
            let terms = self.priors.terms(entry as usize, self.entries.order(entry as usize));
            terms.for_each(|(at, term)| add_scaled(weights, multipliers[at], term));
        }
        Array2::from_shape_vec((entries.len(), self.layout.classes), weights).expect("sized above")
    }

    /// Returns the loss. `visit` gets each text's number and errors, and where each hit's gain is.
    ///
    /// `favours` gives each slot's class. A descent holds it still, to keep the loss smooth.
    pub(super) fn loss(
        &self,
        point: &[f32],
        texts: &Texts,
        weights: &Array2<f32>,
        favours: &[usize],
        mut visit: impl FnMut(usize, &[f32], &[(Hit, usize, f32)]),
    ) -> f64 {
        let classes = self.layout.classes;
        let table = gain_table(self.layout.gains(point).chunks(classes), classes);
        let (mut logits, mut gained, mut loss) = (vec![0.0; classes], Vec::new(), 0.0);
        for (text, hits) in &texts.rows {
            let within = &self.within[*text];
            gained.clear();
            gained.extend(hits.iter().map(|&hit| {
                let set = usize::from(within[hit.first_word as usize]);
                let cell = set * classes + favours[hit.slot as usize];
                (hit, cell, table[cell])
            }));
            logits.copy_from_slice(&point[self.layout.intercept.clone()]);
            for &(hit, _, gain) in &gained {
                add_scaled(&mut logits, gain, row(weights, hit.slot as usize));
            }
            loss += self.head.cross_entropy(&mut logits, row(self.targets, *text));
            visit(*text, &logits, &gained);
        }
        loss
    }

    /// The gains get a gradient only while there are no corrections. With both free, large gains
    /// would let the corrections escape their penalty.
    pub(super) fn loss_and_gradient(
        &self,
        point: &[f32],
        texts: &Texts,
        favours: &[usize],
        gradient: &mut [f32],
    ) -> f64 {
        let Layout { classes, corrections, .. } = *self.layout;
        let fits_gains = point.len() == corrections;
        let weights = self.weights(point, &texts.entries);
        let mut weight_slopes = Array2::zeros(weights.dim());
        let mut cell_slopes = vec![0.0; classes << MAX_SCOPES];
        let loss = self.loss(point, texts, &weights, favours, |_, errors, hits| {
            add_scaled(&mut gradient[self.layout.intercept.clone()], 1.0, errors);
            for &(hit, cell, gain) in hits {
                add_scaled(row_mut(&mut weight_slopes, hit.slot as usize), gain, errors);
                if fits_gains && cell >= classes {
                    cell_slopes[cell] += dot(errors, row(&weights, hit.slot as usize));
                }
            }
        });
        let multipliers = &mut gradient[self.layout.multipliers.clone()];
        for (slot, &entry) in texts.entries.iter().enumerate() {
            let terms = self.priors.terms(entry as usize, self.entries.order(entry as usize));
            terms.for_each(|(at, term)| multipliers[at] += dot(term, row(&weight_slopes, slot)));
        }
        add_scaled(&mut gradient[corrections..], 1.0, weight_slopes.as_slice().expect("just made"));

        let gains = self.layout.gains(point);
        for (cell, &slope) in cell_slopes.iter().enumerate().filter(|(_, slope)| **slope != 0.0) {
            let (set, class) = ((cell / classes) as ScopeSet, cell % classes);
            for scope in members(set) {
                let others =
                    members(set & !(1 << scope)).map(|other| gains[other * classes + class]);
                let slope = slope * others.product::<f32>();
                gradient[self.layout.shared_shifts.start + scope] += slope;
                gradient[self.layout.class_shifts.start + scope * classes + class] += slope;
            }
        }
        loss
    }
}
