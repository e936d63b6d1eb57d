//! Chooses the tiers, and the dictionary's share of the budget, for the lowest expected cost.

use std::sync::Arc;

use emb_gam_core::Dictionary;

use super::cost::Price;
use super::lesson::Lesson;
use crate::cascade::Cascade;
use crate::certify::losses;
use crate::evaluation::Evaluation;
use crate::promise::Promise;
use crate::tier::Tier;

/// In front of a student. At 1 the dictionary answers nothing, and at 0 it shares the student's
/// threshold.
const DICTIONARY_FLOORS: [f64; 6] = [0.0, 0.97, 0.99, 0.997, 0.999, 1.0];
/// A few losses are a noisy guide, so the cost is averaged over this many budgets: from half the
/// real one to half as much again or, with few texts, to one that allows this many losses.
const BUDGETS: usize = 9;
const STEADY_LOSSES: f64 = 25.0;
/// A student must save 2% on 5,000 texts. On fewer, the measure is mostly noise, and it gets the
/// benefit of the doubt: on 200 it is kept unless it seems to cost 7% more.
const WORTH_A_TIER: f64 = 0.96;
const DOUBT: f64 = 1.5;

pub(super) struct Choice<'a> {
    texts: Vec<&'a str>,
    answers: Vec<Option<usize>>,
    /// The share of the certifying texts that may be lost.
    rate: f64,
    price: Price,
    dictionary: Arc<Dictionary>,
    /// The best so far, with its cost in core-seconds for a text.
    pub(super) cascade: Cascade,
    pub(super) cost: f64,
}

impl<'a> Choice<'a> {
    /// Starts with the dictionary alone.
    pub(super) fn new(
        dictionary: Arc<Dictionary>,
        tuning: &[Lesson<'a>],
        (promise, certifying): (&Promise, usize),
        price: Price,
    ) -> anyhow::Result<Self> {
        let allowed = promise.overall().allowed_losses(certifying).unwrap_or(0);
        let cascade = Cascade::new(dictionary.labels(), dictionary.head(), true)
            .then(dictionary.clone(), &1.0.into())?;
        let mut choice = Self {
            texts: tuning.iter().map(|lesson| lesson.text).collect(),
            answers: tuning.iter().map(Lesson::answer).collect(),
            rate: allowed as f64 / certifying.max(1) as f64,
            price: price.rounded(),
            dictionary,
            cascade,
            cost: 0.0,
        };
        choice.cost = choice.cost_of(&Evaluation::new(&choice.cascade, &choice.texts, None, None)?);
        Ok(choice)
    }

    /// Keeps the student if it makes a cheaper cascade.
    pub(super) fn offer(&mut self, student: Arc<dyn Tier>) -> anyhow::Result<()> {
        self.weigh(student, DOUBT)
    }

    /// The same, for one that is seldom the best: the doubt counts against it.
    pub(super) fn offer_outsider(&mut self, student: Arc<dyn Tier>) -> anyhow::Result<()> {
        self.weigh(student, -DOUBT)
    }

    fn weigh(&mut self, student: Arc<dyn Tier>, doubt: f64) -> anyhow::Result<()> {
        let cascade = Cascade::new(self.dictionary.labels(), student.head(), true)
            .then(self.dictionary.clone(), &0.0.into())?
            .then(student, &1.0.into())?;
        let mut evaluation = Evaluation::new(&cascade, &self.texts, None, None)?;
        let guesses = evaluation.rows.iter().map(|row| row.guesses[0]).zip(&self.answers);
        let mistakes = guesses.filter(|(guess, answer)| Some(guess.answer) != **answer);
        let surest_mistake = mistakes.fold(0.0, |most, (it, _)| f64::from(it.sureness).max(most));
        let noise = (self.texts.len() as f64).sqrt().recip();
        let costs = DICTIONARY_FLOORS.iter().map(|&floor| {
            evaluation.cascade.stages_mut()[0].threshold = floor;
            (floor, self.cost_of(&evaluation))
        });
        // The dictionary saves little time, and a student makes more of the budget. So a floor at
        // which it loses a text must win by more than the noise.
        let doubted = |&(floor, cost): &(f64, f64)| {
            cost * if floor < surest_mistake { 1.0 + DOUBT * noise } else { 1.0 }
        };
        let best = costs.min_by(|a, b| doubted(a).total_cmp(&doubted(b)));
        let (floor, cost) = best.expect("there are floors");
        if cost < self.cost * (WORTH_A_TIER + doubt * noise) {
            evaluation.cascade.stages_mut()[0].threshold = floor;
            (self.cascade, self.cost) = (evaluation.cascade, cost);
        }
        Ok(())
    }

    fn cost_of(&self, evaluation: &Evaluation<'_>) -> f64 {
        let texts = evaluation.rows.iter().zip(self.answers.iter().copied());
        let curve = losses(&evaluation.cascade, texts);
        let (least, most) =
            (0.5 * self.rate, (1.5 * self.rate).max(STEADY_LOSSES / curve.texts() as f64));
        let rates =
            (0..BUDGETS).map(|step| least + (most - least) * step as f64 / (BUDGETS - 1) as f64);
        let cost = |rate| self.price.of_cascade(evaluation, curve.at_disagreement(rate).threshold);
        rates.map(cost).sum::<f64>() / BUDGETS as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::promise;

    /// The teacher's class for `good` and `fine` is the first, and for the others the second.
    const WORDS: [&str; 4] = ["good", "bad", "fine", "poor"];

    fn tier(entries: &[(&str, [f32; 2])]) -> Arc<Dictionary> {
        Dictionary::from_entries(["yes", "no"], [0.0; 2], entries.iter().copied()).unwrap().into()
    }

    /// The tiers, and the dictionary's threshold, after `student` is offered on so many texts.
    fn chosen(
        dictionary: &[(&str, [f32; 2])],
        student: &[(&str, [f32; 2])],
        texts: usize,
    ) -> (usize, f64) {
        let lesson = |at: usize| Lesson { text: WORDS[at % 4], taught: Some((at % 2, &[])) };
        let tuning: Vec<_> = (0..texts).map(lesson).collect();
        let stakes = (&promise(0.02, &[]), 2000);
        let mut choice = Choice::new(tier(dictionary), &tuning, stakes, Price(1e-3)).unwrap();
        choice.offer(tier(student)).unwrap();
        (choice.cascade.stages().len(), choice.cascade.stages()[0].threshold)
    }

    const HALF: [(&str, [f32; 2]); 2] = [("good", [3.0, 0.0]), ("bad", [0.0, 3.0])];
    const REST: [(&str, [f32; 2]); 2] = [("fine", [3.0, 0.0]), ("poor", [0.0, 3.0])];

    #[test]
    fn a_student_that_adds_nothing_is_kept_only_while_the_texts_are_few() {
        assert_eq!(chosen(&HALF, &REST, 5000), (2, 0.0));
        assert_eq!([5000, 200].map(|texts| chosen(&HALF, &HALF, texts).0), [1, 2]);
    }

    #[test]
    fn a_dictionary_gets_none_of_the_budget_for_a_gain_within_the_noise() {
        let floor = |mistakes: usize| {
            let taught = |at: usize| Some((usize::from(at % 2 == 1 || at / 4 < mistakes), &[][..]));
            let lesson = |at: usize| Lesson { text: WORDS[at % 4], taught: taught(at) };
            let (tuning, stakes) =
                (Vec::from_iter((0..5000).map(lesson)), (&promise(0.02, &[]), 2000));
            let mut choice = Choice::new(tier(&HALF[..1]), &tuning, stakes, Price(1e-3)).unwrap();
            choice.offer(tier(&[HALF[0], HALF[1], REST[0]])).unwrap();
            choice.cascade.stages()[0].threshold
        };
        assert_eq!([0, 1].map(floor), [0.0, 0.97]);
    }

    #[test]
    fn a_dictionary_that_is_sure_and_wrong_is_held_above_its_mistakes() {
        let wrong = [("good", [0.0, 5.0]), ("bad", [0.0, 6.5])];
        assert_eq!(chosen(&wrong, &[HALF, REST].concat(), 1000), (2, 0.997));
    }
}
