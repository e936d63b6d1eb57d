use hashbrown::HashMap;
use ndarray::{Array2, Axis};

use super::FitError;
use super::minimize::add_scaled;
use super::regression::{row, row_mut};
use crate::Dictionary;
use crate::head::Head;
use crate::model::top_class;
use crate::words::spell;

/// Stands in for the share of a class that no text has, whose logarithm would be infinite.
const RAREST_SHARE: f32 = 1e-6;

/// Texts and the class probabilities to aim for, in a random order that every run repeats.
pub struct Examples<'a> {
    pub(super) labels: Vec<String>,
    pub(super) head: Head,
    pub(super) texts: Vec<&'a str>,
    pub(super) targets: Array2<f32>,
    pub(super) by_teacher: bool,
}

impl<'a> Examples<'a> {
    /// `answers` holds one for each text.
    pub fn answered(
        texts: &[&'a str],
        answers: &[usize],
        labels: &[String],
        head: Head,
    ) -> Result<Self, FitError> {
        let applies = |(text, class)| f32::from(head.has(answers[text], class));
        let targets = Array2::from_shape_fn((texts.len(), labels.len()), applies);
        Self::new(texts, targets, labels, head, false)
    }

    /// `logits` holds a row for each text.
    pub fn from_logits(
        texts: &[&'a str],
        mut logits: Vec<f32>,
        labels: &[String],
        head: Head,
    ) -> Result<Self, FitError> {
        logits.chunks_mut(labels.len()).for_each(|row| head.activate(row));
        let targets = Array2::from_shape_vec((texts.len(), labels.len()), logits);
        Self::new(texts, targets.expect("each text has its logits"), labels, head, true)
    }

    fn new(
        texts: &[&'a str],
        targets: Array2<f32>,
        labels: &[String],
        head: Head,
        by_teacher: bool,
    ) -> Result<Self, FitError> {
        let mut order: Vec<usize> = (0..texts.len()).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut order);
        let (texts, targets) = (order.iter().map(|&at| texts[at]), targets.select(Axis(0), &order));
        let examples =
            Self { labels: labels.to_vec(), head, texts: texts.collect(), targets, by_teacher };
        let mut spellings = examples.texts.iter().map(|text| spell(text)).filter(|s| !s.is_empty());
        let first = spellings.next();
        if spellings.all(|other| Some(other) == first) {
            return Err(FitError::Data(
                "a fit needs at least two different texts with words".into(),
            ));
        }
        if (1..order.len()).all(|text| examples.answer(text) == examples.answer(0)) {
            let source = if by_teacher { "the teacher gives " } else { "" };
            let only = head.spell(examples.answer(0), labels);
            let verb = if by_teacher { "" } else { " has" };
            return Err(FitError::Data(format!(
                "{source}every text{verb} the label {only:?}, and a fit needs at least two of \
                 {labels:?}; add texts of another class"
            )));
        }
        Ok(examples)
    }

    /// How many texts each class has.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.labels.len()];
        let classes = (0..self.texts.len()).flat_map(|text| self.head.classes(self.answer(text)));
        classes.for_each(|class| counts[class] += 1);
        counts
    }

    pub(super) fn answer(&self, text: usize) -> usize {
        let shares = row(&self.targets, text);
        self.head.read(top_class(shares), shares).0
    }

    pub(super) fn empty_dictionary(&self, intercept: Vec<f32>) -> Result<Dictionary, FitError> {
        Ok(Dictionary::empty(self.labels.clone(), intercept)?.with_head(self.head)?)
    }

    pub(super) fn balance(&self) -> Vec<f32> {
        let share = |count: usize| (count as f32 / self.texts.len() as f32).max(RAREST_SHARE);
        self.counts().into_iter().map(|count| self.head.logit(share(count))).collect()
    }

    /// Makes one example of all the texts that have the same words. Traffic repeats itself, and a
    /// text that is both fitted on and held out would make the dictionary look too sure.
    pub(super) fn distinct(&self) -> Self {
        let (mut positions, mut texts) = (HashMap::new(), Vec::new());
        let (mut sums, mut repeats) =
            (Array2::zeros(self.targets.dim()), vec![0.0; self.texts.len()]);
        for (at, &text) in self.texts.iter().enumerate() {
            let position = *positions.entry(spell(text)).or_insert_with(|| {
                texts.push(text);
                texts.len() - 1
            });
            add_scaled(row_mut(&mut sums, position), 1.0, row(&self.targets, at));
            repeats[position] += 1.0;
        }
        let mut targets = sums.slice_axis(Axis(0), (..texts.len()).into()).to_owned();
        for (mut shares, repeats) in targets.rows_mut().into_iter().zip(repeats) {
            shares /= repeats;
        }
        Self { labels: self.labels.clone(), texts, targets, ..*self }
    }
}
