//! What a certificate promises, and the loosest thresholds that keep it on a sample.
//!
//! A text counts as lost if *any* tier is both sure and wrong, even one that it would not reach.
//! That bounds the real loss from above, and only falls as a threshold rises or a tier is removed.
//! So thresholds can be walked along one line, and whatever is stricter is covered too.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use emb_gam_core::curve::Curve;
use emb_gam_core::labels::find_or_index;
use emb_gam_core::threshold::Guarantee;
use serde::{Deserialize, Serialize};

use crate::evaluation::{Evaluation, Row};
use crate::{Bar, Cascade, Head};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    /// The share of all texts that may get another label than the teacher's.
    pub max_disagreement: f64,
    /// The same, among the texts to which the teacher gives this label.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub max_miss: BTreeMap<String, f64>,
    /// The chance that any part is false.
    pub risk: f64,
}

impl Promise {
    /// Spells the labels of `max_miss` as `labels` does.
    pub fn new(
        max_disagreement: f64,
        max_miss: &[(String, f64)],
        risk: f64,
        labels: &[String],
    ) -> anyhow::Result<Self> {
        let mut promise = Self { max_disagreement, max_miss: BTreeMap::new(), risk };
        for (given, share) in max_miss {
            let label = &labels[class_named(labels, given)?];
            let is_repeated = promise.max_miss.insert(label.clone(), *share).is_some();
            ensure!(!is_repeated, "--max-miss names {label:?} twice");
        }
        let is_possible = |&share: &f64| Guarantee::new(share, risk).is_some();
        ensure!(
            promise.max_miss.values().chain([&max_disagreement]).all(is_possible),
            "each share, and the confidence, must be above 0 and below 1"
        );
        Ok(promise)
    }

    pub fn overall(&self) -> Guarantee {
        self.part(self.max_disagreement)
    }

    /// Each class with a bound of its own.
    pub(crate) fn by_class(&self, labels: &[String]) -> anyhow::Result<Vec<(usize, Guarantee)>> {
        let part =
            |(label, &share): (&String, _)| Ok((class_named(labels, label)?, self.part(share)));
        self.max_miss.iter().map(part).collect()
    }

    /// The parts share the risk equally, so that all hold at once.
    fn part(&self, share: f64) -> Guarantee {
        let risk = self.risk / (1 + self.max_miss.len()) as f64;
        Guarantee::new(share, risk).expect("`new` checked the shares")
    }

    /// Fails if a bounded class has too few of the teacher's `answers` to certify anything.
    pub(crate) fn check_sample(
        &self,
        labels: &[String],
        head: Head,
        answers: &[Option<usize>],
    ) -> anyhow::Result<()> {
        for (class, guarantee) in self.by_class(labels)? {
            let texts = answers.iter().flatten().filter(|&&answer| head.has(answer, class)).count();
            let needed = guarantee.texts_needed();
            ensure!(
                texts >= needed,
                "bounding the misses of {:?} needs at least {needed} such texts to certify on, and \
                 the model gives that label to {texts} of those {}; give about {} times as many \
                 texts, or allow a larger share with --max-miss",
                labels[class],
                answers.len(),
                needed / texts.max(1) + 1
            );
        }
        Ok(())
    }

    /// Whether the texts show, beyond chance, that their cascade loses more than is promised.
    pub(crate) fn is_broken_by(&self, evaluation: &Evaluation<'_>) -> anyhow::Result<bool> {
        let Evaluation { cascade, model, texts, .. } = evaluation;
        let counts = evaluation.by_class(cascade.threshold(), model.unwrap_or_default());
        let losses = evaluation.figures().disagreement.unwrap_or(0.0) * texts.len() as f64;
        let losses = losses.round() as usize;
        let mut parts = self.by_class(cascade.labels())?.into_iter();
        Ok(self.overall().is_broken(losses, texts.len())
            || parts
                .any(|(class, part)| part.is_broken(counts[class].mistakes, counts[class].texts)))
    }

    /// The same tiers under the loosest thresholds that keep the promise. An earlier tier's
    /// threshold is a floor, and must have been chosen without these texts.
    ///
    /// The rows must be a random sample of the traffic, and new to every tier.
    pub(crate) fn keep(
        &self,
        cascade: &Cascade,
        rows: &[Row],
        answers: &[Option<usize>],
    ) -> anyhow::Result<Cascade> {
        self.check_sample(cascade.labels(), cascade.head(), answers)?;
        let mut cascade = cascade.clone();
        cascade.stages_mut().iter_mut().for_each(|stage| stage.own_thresholds.fill(None));
        let texts = || rows.iter().zip(answers.iter().copied());
        let mut general = self.overall().loosest_threshold(&losses(&cascade, texts()))?.threshold;

        let (labels, head) = (cascade.labels().clone(), cascade.head());
        let mut floors = vec![general; labels.len()];
        for (class, guarantee) in self.by_class(&labels)? {
            let of_class =
                texts().filter(|&(_, answer)| answer.is_some_and(|one| head.has(one, class)));
            let curve = curve_of(&cascade, of_class, |guess, _| !head.has(guess, class));
            let threshold = guarantee.loosest_threshold(&curve)?.threshold;
            if !head.is_single() {
                // Any guess may leave a label out.
                general = general.max(threshold);
            }
            // A text of this class is missed when a tier gives it any other.
            let others = floors.iter_mut().enumerate().filter(|&(other, _)| other != class);
            others.for_each(|(_, floor)| *floor = floor.max(threshold));
        }
        for tier in 0..cascade.stages().len() {
            let threshold = cascade.needed(tier, None, Bar::moved_to(general));
            let stage = &mut cascade.stages_mut()[tier];
            stage.threshold = threshold;
            stage.own_thresholds =
                floors.iter().map(|&floor| (floor > threshold).then_some(floor)).collect();
        }
        Ok(cascade)
    }
}

impl std::fmt::Display for Promise {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let percent = |share: f64| (100.0 * share) as f32;
        write!(formatter, "at most {}% disagreement", percent(self.max_disagreement))?;
        for (label, &share) in &self.max_miss {
            write!(formatter, " and at most {}% of {label:?} missed", percent(share))?;
        }
        write!(formatter, " with {}% confidence", percent(1.0 - self.risk))
    }
}

fn class_named(labels: &[String], given: &str) -> anyhow::Result<usize> {
    find_or_index(labels, given)
        .with_context(|| format!("--max-miss names {given:?}, but the labels are {labels:?}"))
}

/// Gives each text the threshold below which it is lost.
pub(crate) fn losses<'r>(
    cascade: &Cascade,
    texts: impl Iterator<Item = (&'r Row, Option<usize>)>,
) -> Curve {
    curve_of(cascade, texts, |guess, answer| Some(guess) != answer)
}

fn curve_of<'r>(
    cascade: &Cascade,
    texts: impl Iterator<Item = (&'r Row, Option<usize>)>,
    is_lost: impl Fn(usize, Option<usize>) -> bool,
) -> Curve {
    Curve::new(texts.map(|(row, answer)| {
        let guesses = row.guesses.iter().take(cascade.stages().len()).enumerate();
        let wrong = guesses.filter(|&(tier, &guess)| {
            is_lost(guess.answer, answer) && cascade.is_sure(tier, guess, Bar::moved_to(0.0))
        });
        (wrong.fold(0.0, |most, (_, guess)| guess.sureness.max(most)), true)
    }))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use emb_gam_core::Dictionary;

    use super::*;
    use crate::Guess;

    fn labels() -> Vec<String> {
        ["common", "usual", "rare"].map(Into::into).into()
    }

    fn two_tiers(floor: f64) -> Cascade {
        let tier =
            Arc::new(Dictionary::from_entries(labels(), [0.0; 3], [("a", [0.0; 3])]).unwrap());
        let first = Cascade::new(&labels(), Head::SingleLabel, true)
            .then(tier.clone(), &floor.into())
            .unwrap();
        first.then(tier, &1.0.into()).unwrap()
    }

    /// Both tiers are overconfident, err on the same hard texts, and mostly miss the rare class.
    fn traffic(texts: usize, random: &mut fastrand::Rng) -> (Vec<Row>, Vec<Option<usize>>) {
        let text = |_| {
            let answer = if random.f32() < 0.08 { 2 } else { random.usize(..2) };
            let hardness = random.f32();
            let guesses = [1.5, 1.0].map(|weakness| {
                let doubt = 0.6 * hardness * random.f32();
                let chance = weakness * doubt * if answer == 2 { 6.0 } else { 1.0 };
                let class = if random.f32() < chance { usize::from(answer == 0) } else { answer };
                Guess { answer: class, sureness: 1.0 - doubt }
            });
            (Row { guesses, words: 1, unknown_words: 0 }, Some(answer))
        };
        (0..texts).map(text).unzip()
    }

    /// The share of all texts that is lost, and of each class.
    fn true_losses(
        cascade: &Cascade,
        (rows, answers): &(Vec<Row>, Vec<Option<usize>>),
    ) -> (f64, [f64; 3]) {
        let (mut texts, mut lost) = ([0.0; 3], [0.0; 3]);
        for (row, &answer) in rows.iter().zip(answers.iter().flatten()) {
            let tier = cascade.answering(&row.guesses, Bar::default());
            texts[answer] += 1.0;
            lost[answer] += f64::from(tier.is_some_and(|tier| row.guesses[tier].answer != answer));
        }
        (lost.iter().sum::<f64>() / rows.len() as f64, std::array::from_fn(|c| lost[c] / texts[c]))
    }

    #[test]
    fn all_parts_hold_at_once_in_simulation() {
        const RUNS: usize = 300;
        let mut random = fastrand::Rng::with_seed(11);
        let population = traffic(100_000, &mut random);
        let bounds = [("RARE".to_owned(), 0.1), ("1".to_owned(), 0.03)];
        for (bounds, floor) in [(&bounds[..0], 0.0), (&bounds[..], 0.0), (&bounds[..], 0.97)] {
            let promise = Promise::new(0.04, bounds, 0.05, &labels()).unwrap();
            let (mut broken, mut spent, mut rare_lost) = (0, 0.0, 0.0);
            for _ in 0..RUNS {
                let (rows, answers) = traffic(2_000, &mut random);
                let kept = promise.keep(&two_tiers(floor), &rows, &answers).unwrap();
                let (overall, [_, usual, rare]) = true_losses(&kept, &population);
                let breaks_a_class = !bounds.is_empty() && (rare > 0.1 || usual > 0.03);
                broken += usize::from(overall > 0.04 || breaks_a_class);
                spent += overall / 0.04 / RUNS as f64;
                rare_lost += rare / RUNS as f64;
            }
            assert!(broken <= RUNS / 20, "{broken} of {RUNS} runs broke {promise}");
            assert!(spent > 0.15, "{promise} used only {spent} of the budget");
            assert_eq!(rare_lost > 0.1, bounds.is_empty(), "{rare_lost} under {promise}");
        }
    }

    /// The tier is overconfident, and leaves the rare label out of a third of its texts.
    #[test]
    fn a_multi_label_promise_holds_for_the_set_and_for_a_label() {
        const RUNS: usize = 200;
        const RARE: usize = 0b100;
        let mut random = fastrand::Rng::with_seed(5);
        let mut traffic = |texts: usize| -> (Vec<Row>, Vec<Option<usize>>) {
            let text = |_| {
                let answer = random.usize(..4) | if random.f32() < 0.08 { RARE } else { 0 };
                let doubt = 0.6 * random.f32() * random.f32();
                let mut guess = answer ^ usize::from(random.f32() < doubt);
                guess &= if random.f32() < 3.0 * doubt { !RARE } else { !0 };
                let guesses = [Guess { answer: guess, sureness: 1.0 - doubt }; 2];
                (Row { guesses, words: 1, unknown_words: 0 }, Some(answer))
            };
            (0..texts).map(text).unzip()
        };
        let tier = Dictionary::from_entries(labels(), [0.0; 3], [("a", [0.0; 3])]).unwrap();
        let tier = Arc::new(tier.with_head(Head::MultiLabel).unwrap());
        let cascade =
            Cascade::new(&labels(), Head::MultiLabel, true).then(tier, &1.0.into()).unwrap();
        let (population, truth) = traffic(50_000);
        for (bounds, holds) in [(vec![], false), (vec![("rare".to_owned(), 0.1)], true)] {
            let promise = Promise::new(0.08, &bounds, 0.05, &labels()).unwrap();
            let broken = (0..RUNS).filter(|_| {
                let (rows, answers) = traffic(2_000);
                let kept = promise.keep(&cascade, &rows, &answers).unwrap();
                let given = population.iter().zip(truth.iter().flatten()).map(|(row, &answer)| {
                    let is_sure = kept.answering(&row.guesses, Bar::default()).is_some();
                    (if is_sure { row.guesses[0].answer } else { answer }, answer)
                });
                let lost = given.clone().filter(|(given, answer)| given != answer).count();
                let rare: Vec<_> = given.filter(|(_, answer)| answer & RARE != 0).collect();
                let missed = rare.iter().filter(|(given, _)| given & RARE == 0).count();
                assert!(lost > 0);
                lost as f64 > 0.08 * truth.len() as f64 || missed as f64 > 0.1 * rare.len() as f64
            });
            assert_eq!(broken.count() <= RUNS / 20, holds, "{promise}");
        }
    }

    #[test]
    fn a_class_with_too_few_texts_says_how_many_it_needs() {
        let (rows, answers) = traffic(300, &mut fastrand::Rng::with_seed(1));
        let promise = Promise::new(0.05, &[("rare".into(), 0.05)], 0.05, &labels()).unwrap();
        let error = promise.keep(&two_tiers(0.0), &rows, &answers).err().unwrap().to_string();
        assert!(error.contains("\"rare\" needs at least 72 such texts"), "{error}");
    }
}
