//! A list of tiers with their thresholds, and the rule that says which of them answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use emb_gam_core::curve::answers;
use emb_gam_core::head::Head;
use emb_gam_core::labels::{ClassOrder, find_or_index};
use serde::{Deserialize, Serialize};

use crate::familiarity::Familiarity;
use crate::tier::Tier;

/// Classes are positions in its labels, whatever order a tier has them in.
#[derive(Clone)]
pub struct Cascade {
    labels: Arc<[String]>,
    head: Head,
    stages: Vec<Stage>,
    has_teacher: bool,
    pub(crate) abstains: bool,
    /// No tier answers a text that this turns away.
    pub(crate) familiarity: Option<Arc<Familiarity>>,
    /// For each class, the probability from which a tier has not ruled it out, and may give no
    /// answer without it. Empty if no class has one.
    pub(crate) rule_out: Vec<f32>,
}

#[derive(Clone)]
pub struct Stage {
    pub tier: Arc<dyn Tier>,
    pub(crate) threshold: f64,
    /// For each class, the threshold that replaces the general one when the tier guesses it.
    pub(crate) own_thresholds: Vec<Option<f64>>,
    /// Gives the cascade's class for each of the tier's.
    pub(crate) classes: ClassOrder,
}

/// A tier's thresholds, as a configuration and a certificate write them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    pub threshold: f64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub class_thresholds: BTreeMap<String, f64>,
}

/// What one tier made of a text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Guess {
    pub answer: usize,
    /// What thresholds are held against: the answer's probability, or 0 if the tier may not answer.
    pub sureness: f32,
}

/// How the thresholds stand for one batch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bar {
    /// Replaces the last tier's threshold. No other stays below it, since it would spend a budget
    /// that whoever moves this one believes is held.
    pub moved_to: Option<f64>,
    /// A floor under all of them: a caller's own, or that of a broken promise.
    pub at_least: f64,
}

impl From<f64> for Thresholds {
    fn from(threshold: f64) -> Self {
        Self { threshold, class_thresholds: BTreeMap::new() }
    }
}

impl Cascade {
    /// One with no tiers yet.
    pub fn new(labels: &[String], head: Head, has_teacher: bool) -> Self {
        Self {
            labels: labels.into(),
            head,
            stages: Vec::new(),
            has_teacher,
            abstains: false,
            familiarity: None,
            rule_out: Vec::new(),
        }
    }

    /// Leaves the unsure texts to a person, who takes the teacher's place.
    pub fn abstaining(self) -> Self {
        Self { has_teacher: true, abstains: true, ..self }
    }

    pub fn abstains(&self) -> bool {
        self.abstains
    }

    /// Adds a tier after the others.
    pub fn then(mut self, tier: Arc<dyn Tier>, thresholds: &Thresholds) -> anyhow::Result<Self> {
        let (kind, ours) = (tier.name(), tier.labels());
        let classes = ClassOrder::between(&self.labels, ours).with_context(|| {
            format!(
                "the {kind}'s labels {ours:?} are not the teacher's {:?}; pass the model that the \
                 {kind} was fitted for, or fit a new one",
                self.labels
            )
        })?;
        let heads = [tier.head(), self.head].map(Head::name);
        ensure!(
            heads[0] == heads[1],
            "the {kind} is {}, but the teacher is {}",
            heads[0],
            heads[1]
        );
        ensure!(
            self.head.is_single() || thresholds.class_thresholds.is_empty(),
            "a multi-label {kind} takes no class_thresholds; bound its misses with max_miss instead"
        );
        let mut own_thresholds = vec![None; ours.len()];
        for (label, &threshold) in &thresholds.class_thresholds {
            let Some(class) = find_or_index(ours, label) else {
                bail!("class_thresholds names {label:?}, but the labels are {ours:?}");
            };
            let repeated = own_thresholds[classes.theirs(class)].replace(threshold).is_some();
            ensure!(!repeated, "class_thresholds names {:?} twice", ours[class]);
        }
        self.stages.push(Stage { tier, threshold: thresholds.threshold, own_thresholds, classes });
        Ok(self)
    }

    /// The same thresholds, for a changed copy of one of its tiers.
    pub fn with_tier(mut self, at: usize, tier: Arc<dyn Tier>) -> Self {
        self.stages[at].tier = tier;
        self
    }

    pub(crate) fn first_tiers(&self, count: usize) -> Self {
        Self { stages: self.stages[..count].to_vec(), ..self.clone() }
    }

    pub fn gated(self, familiarity: Familiarity) -> Self {
        Self { familiarity: Some(familiarity.into()), ..self }
    }

    /// Takes a level for some labels, or their indices in the first tier.
    pub fn ruling_out(mut self, levels: &BTreeMap<String, f64>) -> anyhow::Result<Self> {
        let Some(Stage { tier, classes, .. }) = self.stages.first() else { return Ok(self) };
        for (label, &level) in levels {
            let Some(class) = find_or_index(tier.labels(), label) else {
                bail!("rule_out names {label:?}, but the labels are {:?}", tier.labels());
            };
            self.rule_out.resize(self.labels.len(), f32::INFINITY);
            self.rule_out[classes.theirs(class)] = level as f32;
        }
        Ok(self)
    }

    /// The levels, as the shortest decimals that give them back.
    pub fn rule_out(&self) -> BTreeMap<String, f64> {
        let levels = self.labels.iter().zip(&self.rule_out).filter(|(_, level)| level.is_finite());
        let short = |level: &f32| level.to_string().parse().expect("it is a number");
        levels.map(|(label, level)| (label.clone(), short(level))).collect()
    }

    /// `probabilities` come with their classes.
    pub(crate) fn rules_out_the_rest(
        &self,
        answer: usize,
        mut probabilities: impl Iterator<Item = (usize, f32)>,
    ) -> bool {
        self.rule_out.is_empty()
            || probabilities
                .all(|(class, it)| it < self.rule_out[class] || self.head.has(answer, class))
    }

    /// The same cascade, with its classes in the order and spelling of a teacher's, and its
    /// thresholds as they stand under `bar`.
    pub fn relabelled(&self, labels: &[String], bar: Bar) -> anyhow::Result<Self> {
        let empty = Self {
            labels: labels.into(),
            stages: Vec::new(),
            rule_out: Vec::new(),
            ..self.clone()
        };
        let mut stages = self.stages.iter().enumerate();
        let cascade = stages.try_fold(empty, |cascade, (tier, stage)| {
            cascade.then(stage.tier.clone(), &self.thresholds(tier, bar))
        });
        cascade?.ruling_out(&self.rule_out())
    }

    pub fn labels(&self) -> &Arc<[String]> {
        &self.labels
    }

    pub fn head(&self) -> Head {
        self.head
    }

    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    pub(crate) fn stages_mut(&mut self) -> &mut [Stage] {
        &mut self.stages
    }

    pub fn has_teacher(&self) -> bool {
        self.has_teacher
    }

    /// Changes with anything that could change which tier answers a text, or how. Batch journals
    /// hold it, so it reads as it did for cascades that have neither guard.
    pub fn identity(&self, bar: Bar) -> String {
        let tiers = self.stages.iter().enumerate();
        let tiers = tiers.map(|(tier, stage)| (stage.tier.version(), self.thresholds(tier, bar)));
        let mut identity = format!("{:?}, {:?}", self.labels, Vec::from_iter(tiers));
        if self.familiarity.is_some() || !self.rule_out.is_empty() {
            identity +=
                &format!(", {:?}", (self.familiarity.as_ref().map(|it| it.limits), &self.rule_out));
        }
        identity
    }

    /// Of all its tiers together, on a usual core.
    pub fn seconds_per_word(&self) -> f64 {
        self.stages.iter().map(|stage| stage.tier.seconds_per_word()).sum()
    }

    /// The last tier's: the one that certifying moves.
    pub fn threshold(&self) -> f64 {
        self.stages.last().map_or(1.0, |stage| stage.threshold)
    }

    /// What `tier` must exceed when it guesses `class`; without one, a class with none of its own.
    pub fn needed(&self, tier: usize, class: Option<usize>, bar: Bar) -> f64 {
        let Some(stage) = self.stages.get(tier) else { return 1.0 };
        let is_last = tier + 1 == self.stages.len();
        let general = bar.moved_to.filter(|_| is_last).unwrap_or(stage.threshold);
        let needed = class.and_then(|class| stage.own_thresholds[class]).unwrap_or(general);
        needed.max(bar.moved_to.unwrap_or(0.0)).max(bar.at_least)
    }

    pub(crate) fn is_sure(&self, tier: usize, guess: Guess, bar: Bar) -> bool {
        let class = self.head.is_single().then_some(guess.answer);
        answers(guess.sureness, self.needed(tier, class, bar))
    }

    /// The tier that answers a text with these guesses, if any does.
    pub(crate) fn answering(&self, guesses: &[Guess], bar: Bar) -> Option<usize> {
        (0..self.stages.len()).find(|&tier| self.is_sure(tier, guesses[tier], bar))
    }

    /// The tier that would answer first as the thresholds fall to `loosest`, and its guess. If none
    /// would, it is the last, with no sureness.
    pub fn surest(&self, guesses: &[Guess], loosest: Bar) -> (usize, Guess) {
        let all = guesses.iter().copied().enumerate();
        let unsure =
            all.clone().next_back().map(|(tier, it)| (tier, Guess { sureness: 0.0, ..it }));
        let sure = all.filter(|&(tier, guess)| self.is_sure(tier, guess, loosest));
        sure.max_by(|a, b| a.1.sureness.total_cmp(&b.1.sureness)).or(unsure).unwrap_or_default()
    }

    /// As they stand under `bar`, named by the tier's own spelling of its labels.
    pub fn thresholds(&self, tier: usize, bar: Bar) -> Thresholds {
        let stage = &self.stages[tier];
        let own = stage.tier.labels().iter().enumerate().filter_map(|(class, label)| {
            let class = stage.classes.theirs(class);
            stage.own_thresholds[class]
                .map(|_| (label.clone(), self.needed(tier, Some(class), bar)))
        });
        Thresholds { threshold: self.needed(tier, None, bar), class_thresholds: own.collect() }
    }
}

impl Stage {
    /// The cascade's class for one of the tier's.
    pub fn class_of(&self, tier_class: usize) -> usize {
        self.classes.theirs(tier_class)
    }
}

impl Bar {
    pub fn moved_to(threshold: f64) -> Self {
        Self { moved_to: Some(threshold), at_least: 0.0 }
    }

    pub fn raised_to(self, floor: f64) -> Self {
        Self { at_least: self.at_least.max(floor), ..self }
    }
}
