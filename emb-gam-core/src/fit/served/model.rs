//! One fit of the served model, on all the texts or on a fold's.

use ndarray::Array2;

use super::entries::Entries;
use super::marks::{Benefits, Marks};
use super::objective::{Hit, Layout, Objective, Texts};
use super::priors::Priors;
use crate::fit::corpus::Corpus;
use crate::fit::encoder::Embeddings;
use crate::fit::minimize::{dot, minimize_scaled, ridge};
use crate::fit::regression::row;
use crate::fit::{Examples, FitError, Progress};
use crate::head::Head;
use crate::model::top_class;
use crate::{Dictionary, Scope};

/// An n-gram gets a correction of its own once this many texts hold it.
const MIN_CORRECTED_COUNT: u32 = 2;
const MULTIPLIER_PENALTY: f32 = 1.0;
const SHARED_SHIFT_PENALTY: f32 = 4.0;
const CLASS_SHIFT_PENALTY: f32 = 10.0;
const GAIN_EVALUATIONS: usize = 40;
/// About how much one more text with an n-gram adds to the curvature at its correction.
const CURVATURE_PER_TEXT: f32 = 0.05;
/// Weights are rounded to this, which costs nothing measurable and makes the file small.
const WEIGHT_STEP: f32 = 0.01;
/// A longer n-gram that can push a margin less than this is not worth its lookups and bytes.
const MIN_STRENGTH: f32 = 0.05;

/// What every fold shares.
pub(super) struct Setting<'a> {
    pub(super) examples: &'a Examples<'a>,
    pub(super) corpus: &'a Corpus,
    pub(super) entries: &'a Entries,
    pub(super) progress: &'a dyn Progress,
}

pub(super) struct Model<'a> {
    setting: &'a Setting<'a>,
    layout: Layout,
    priors: Priors,
    /// By entry, among the texts fitted on.
    counts: Vec<u32>,
    corrected: Vec<u32>,
    fitted: Texts,
    held_out: Texts,
    pub(super) point: Vec<f32>,
}

impl<'a> Model<'a> {
    pub(super) fn new(
        setting: &'a Setting<'a>,
        embeddings: &Embeddings<'_>,
        with_logits: bool,
        regression: &Array2<f32>,
        (fitted, held_out): (Vec<usize>, Vec<usize>),
    ) -> Result<Self, FitError> {
        let Setting { corpus, entries, progress, .. } = setting;
        progress.check()?;
        let counts = corpus.count(fitted.iter().copied());
        let counts: Vec<u32> = entries.ids.iter().map(|&id| counts[id as usize]).collect();
        let priors = Priors::new(
            entries,
            embeddings,
            regression,
            with_logits,
            setting.examples.head,
            &counts,
        )?;
        let layout = Layout::new(regression.ncols(), (entries.longest() + 1) * priors.views);
        let corrected = (0..).zip(&counts).filter(|&(entry, &count)| {
            count >= MIN_CORRECTED_COUNT && entries.is_known(entry as usize, count)
        });
        let corrected: Vec<u32> = corrected.map(|(entry, _)| entry).collect();
        let fitted = texts(setting, &fitted, &corrected, |entry| {
            entries.is_known_from_others(entry, counts[entry])
        });
        let held_out =
            texts(setting, &held_out, &corrected, |entry| entries.is_known(entry, counts[entry]));
        let mut point = vec![0.0; layout.corrections];
        point[layout.multipliers.clone()].fill(0.2);
        Ok(Self { setting, layout, priors, counts, corrected, fitted, held_out, point })
    }

    /// Fits all but the corrections. The scopes that `kept` refuses have no effect.
    pub(super) fn fit_gains(
        &mut self,
        marks: &Marks,
        kept: impl Fn(usize) -> bool,
    ) -> Result<(), FitError> {
        let mut scales = self.scales_without_gains();
        let scale = 20.0 / (self.fitted.rows.len() as f32 + 50.0).sqrt();
        for scope in 0..marks.scopes.len() {
            for at in self.layout.scope(scope) {
                scales[at] = if kept(scope) { scale / 2.0 } else { 0.0 };
                self.point[at] *= f32::from(kept(scope));
            }
        }
        self.descend(marks, &scales, 0.0, GAIN_EVALUATIONS)
    }

    pub(super) fn fit_corrections(
        &mut self,
        marks: &Marks,
        penalty: f32,
        evaluations: usize,
    ) -> Result<(), FitError> {
        let mut scales = self.scales_without_gains();
        for &entry in &self.corrected {
            let curvature = penalty + CURVATURE_PER_TEXT * self.counts[entry as usize] as f32;
            scales.extend(std::iter::repeat_n(curvature.sqrt().recip(), self.layout.classes));
        }
        self.point.resize(scales.len(), 0.0);
        self.descend(marks, &scales, penalty, evaluations)
    }

    /// The held-out texts' loss, with one scope left out or none.
    pub(super) fn held_out_loss(&self, marks: &Marks, without: Option<usize>) -> f64 {
        let mut point = self.point.clone();
        without
            .into_iter()
            .flat_map(|scope| self.layout.scope(scope))
            .for_each(|at| point[at] = 0.0);
        let objective = self.objective(marks);
        let weights = objective.weights(&point, &self.held_out.entries);
        objective.loss(&point, &self.held_out, &weights, &favours(&weights), |_, _, _| {})
    }

    pub(super) fn benefits(&self, marks: &Marks) -> Vec<Benefits> {
        let objective = self.objective(marks);
        let weights = objective.weights(&self.point, &self.held_out.entries);
        let mut all = Vec::new();
        objective.loss(
            &self.point,
            &self.held_out,
            &weights,
            &favours(&weights),
            |text, errors, hits| {
                let mut by_word = vec![0.0; marks.within[text].len()];
                for &(Hit { slot, first_word }, _, gain) in hits {
                    by_word[first_word as usize] -=
                        gain * dot(errors, row(&weights, slot as usize));
                }
                let error = errors.iter().map(|error| error.max(0.0)).sum();
                all.push(Benefits { text, by_word, error });
            },
        );
        all
    }

    pub(super) fn held_out(&self) -> impl Iterator<Item = usize> {
        self.held_out.rows.iter().map(|(text, _)| *text)
    }

    pub(super) fn dictionary(&self, marks: &Marks, kept: &[bool]) -> Result<Dictionary, FitError> {
        let Setting { corpus, entries, examples, .. } = self.setting;
        let intercept = self.point[self.layout.intercept.clone()].to_vec();
        let mut dictionary = examples.empty_dictionary(intercept)?;
        let others = (0..).zip(&self.counts).filter(|&(entry, &count)| {
            count < MIN_CORRECTED_COUNT && entries.is_known(entry as usize, count)
        });
        let known: Vec<u32> =
            self.corrected.iter().copied().chain(others.map(|(entry, _)| entry)).collect();
        let weights = self.objective(marks).weights(&self.point, &known);
        for (slot, entry) in known.into_iter().map(|entry| entry as usize).enumerate() {
            let weights = rounded(row(&weights, slot), examples.head);
            if entry < entries.words || examples.head.strength(&weights) >= MIN_STRENGTH {
                let ngram = corpus.spell(entries.ids[entry]);
                dictionary.set_counted(&ngram, &weights, self.counts[entry])?;
            }
        }
        let gains = self.layout.gains(&self.point);
        let scopes = marks.scopes.iter().zip(gains.chunks(self.layout.classes)).zip(kept);
        let scopes = scopes.filter(|(_, kept)| **kept).map(|((scope, gains), _)| {
            let gains = gains.iter().map(|gain| (gain * 100.0).round() / 100.0).collect();
            Scope { gains, ..scope.clone() }
        });
        dictionary.set_scopes(scopes.collect())?;
        dictionary.projection =
            self.priors.projection(&self.point[self.layout.multipliers.clone()]);
        Ok(dictionary)
    }

    fn scales_without_gains(&self) -> Vec<f32> {
        let mut scales = vec![0.0; self.layout.corrections];
        let scale = 2.0 / (self.fitted.rows.len() as f32 + 50.0).sqrt();
        scales[self.layout.intercept.clone()].fill(scale * (self.layout.classes as f32).sqrt());
        scales[self.layout.multipliers.clone()].fill(scale);
        scales
    }

    fn descend(
        &mut self,
        marks: &Marks,
        scales: &[f32],
        penalty: f32,
        evaluations: usize,
    ) -> Result<(), FitError> {
        let mut point = std::mem::take(&mut self.point);
        let (objective, layout) = (self.objective(marks), &self.layout);
        let favours = favours(&objective.weights(&point, &self.fitted.entries));
        let penalties = [
            (layout.multipliers.clone(), MULTIPLIER_PENALTY),
            (layout.shared_shifts.clone(), SHARED_SHIFT_PENALTY),
            (layout.class_shifts.clone(), CLASS_SHIFT_PENALTY),
            (layout.corrections..point.len(), penalty),
        ];
        minimize_scaled(
            &mut point,
            scales,
            evaluations,
            self.setting.progress,
            |point, gradient| {
                let loss = objective.loss_and_gradient(point, &self.fitted, &favours, gradient);
                penalties.iter().fold(loss, |loss, (part, strength)| {
                    loss + ridge(*strength, &point[part.clone()], &mut gradient[part.clone()])
                })
            },
        )?;
        self.point = point;
        Ok(())
    }

    fn objective<'s>(&'s self, marks: &'s Marks) -> Objective<'s> {
        Objective {
            layout: &self.layout,
            entries: self.setting.entries,
            priors: &self.priors,
            within: &marks.within,
            head: self.setting.examples.head,
            targets: &self.setting.examples.targets,
        }
    }
}

fn texts(
    Setting { corpus, entries, .. }: &Setting<'_>,
    rows: &[usize],
    corrected: &[u32],
    is_shown: impl Fn(usize) -> bool,
) -> Texts {
    let mut shown = corrected.to_vec();
    let mut slots = vec![None; entries.ids.len()];
    (0..).zip(corrected).for_each(|(slot, &entry)| slots[entry as usize] = Some(slot));
    let rows = rows.iter().map(|&text| {
        let hits = corpus.texts[text].ngrams.iter().filter_map(|found| {
            let entry = entries.of(found.id).filter(|&entry| is_shown(entry))?;
            let slot = *slots[entry].get_or_insert_with(|| {
                shown.push(entry as u32);
                shown.len() as u32 - 1
            });
            Some(Hit { slot, first_word: found.first_word })
        });
        (text, hits.collect())
    });
    Texts { rows: rows.collect(), entries: shown }
}

fn favours(weights: &Array2<f32>) -> Vec<usize> {
    (0..weights.nrows()).map(|slot| top_class(row(weights, slot))).collect()
}

/// Under a softmax only differences between classes matter, so the row is centred first.
pub(in crate::fit) fn rounded(weights: &[f32], head: Head) -> Vec<f32> {
    let mean = f32::from(head.is_single()) * weights.iter().sum::<f32>() / weights.len() as f32;
    weights.iter().map(|weight| ((weight - mean) / WEIGHT_STEP).round() * WEIGHT_STEP).collect()
}
