//! Seeded simulations, which count how often a certificate is wrong about new texts.

use emb_gam_core::head::Head;

use super::*;
use crate::cascade::Guess;
use crate::certificate::Proof;
use crate::testing::{cascade, promise};

const RARE: usize = 2;

#[derive(Clone, Default)]
struct Sample {
    rows: Vec<Row>,
    answers: Vec<Option<usize>>,
    is_different: Vec<bool>,
}

/// Shares of a population.
#[derive(Debug)]
struct Truth {
    coverage: f64,
    lost: f64,
    missed: [f64; 3],
}

impl Sample {
    /// Two tiers, which are overconfident, err on the same hard texts, and seldom see the rare class.
    fn draw(texts: usize, rare_share: f32, random: &mut fastrand::Rng) -> Self {
        let mut sample = Self::default();
        for _ in 0..texts {
            let answer = if random.f32() < rare_share { RARE } else { random.usize(..2) };
            let shared = [(); 3].map(|()| noise(random));
            let (mut row, lead) = (Row::default(), if answer == RARE { 4.0 } else { 4.5 });
            for weakness in [1.0, 0.5] {
                let mut scores = shared.map(|it| it + weakness * noise(random));
                scores[answer] += lead;
                scores[RARE] -= 4.0;
                scores = scores.map(|logit| 1.5 * logit);
                Head::SingleLabel.activate(&mut scores);
                let top = Head::SingleLabel.answer(&scores);
                row.guesses.push(Guess { answer: top, sureness: scores[top] });
                row.probabilities.extend(scores);
            }
            sample.add(row, answer, 1);
        }
        sample
    }

    fn add(&mut self, row: Row, answer: usize, copies: usize) {
        self.rows.extend(vec![row; copies]);
        self.answers.extend(vec![Some(answer); copies]);
        self.is_different.extend((0..copies).map(|copy| copy == 0));
    }

    /// Repeats the first texts, as bursts and templates do.
    fn with_bursts(mut self, bursts: usize, copies: usize) -> Self {
        for at in 0..bursts {
            self.is_different[at] = false;
            self.add(self.rows[at].clone(), self.answers[at].unwrap(), copies);
        }
        self
    }

    fn keep(mut self, promise: &Promise, tiers: &Cascade) -> (Cascade, Vec<CertifiedClass>) {
        let mut kept = tiers.clone();
        let proven = keep(promise, &mut kept, &mut self.rows, &self.answers, &self.is_different);
        (kept, proven)
    }

    fn under(&self, cascade: &Cascade) -> Truth {
        let (head, all) = (cascade.head(), self.rows.len() as f64);
        let (mut answered, mut lost, mut texts, mut missed) = (0.0, 0.0, [0.0; 3], [0.0; 3]);
        for (row, &answer) in self.rows.iter().zip(self.answers.iter().flatten()) {
            let mut tiers = row.guesses.iter().zip(row.probabilities.chunks(3)).enumerate();
            let given = tiers.find_map(|(tier, (&guess, scores))| {
                let is_sure = cascade.is_sure(tier, guess, Bar::default())
                    && cascade.rules_out_the_rest(guess.answer, scores.iter().copied().enumerate());
                is_sure.then_some(guess.answer)
            });
            answered += f64::from(given.is_some());
            lost += f64::from(given.is_some_and(|given| given != answer));
            for class in head.classes(answer) {
                texts[class] += 1.0;
                missed[class] += f64::from(given.is_some_and(|given| !head.has(given, class)));
            }
        }
        let missed = std::array::from_fn(|class| missed[class] / texts[class]);
        Truth { coverage: answered / all, lost: lost / all, missed }
    }
}

/// Nearly normal, with a deviation of 1.5.
fn noise(random: &mut fastrand::Rng) -> f32 {
    (0..3).map(|_| 3.0 * random.f32() - 1.5).sum()
}

fn tiers() -> Cascade {
    cascade(Head::SingleLabel, &[0.97, 1.0])
}

/// The truth about the cascades that `runs` samples certify.
fn simulate(
    runs: usize,
    promise: &Promise,
    rare_share: f32,
    draw: impl Fn(&mut fastrand::Rng) -> Sample,
) -> Vec<Truth> {
    let random = &mut fastrand::Rng::with_seed(11);
    let population = Sample::draw(30_000, rare_share, random);
    (0..runs).map(|_| population.under(&draw(random).keep(promise, &tiers()).0)).collect()
}

fn mean(runs: &[Truth], of: impl Fn(&Truth) -> f64) -> f64 {
    runs.iter().map(of).sum::<f64>() / runs.len() as f64
}

fn over_budget(runs: &[Truth]) -> f64 {
    mean(runs, |run| f64::from(run.lost > 0.02))
}

/// Of 5,000 texts, 1,600 certify.
#[test]
fn a_class_of_one_in_a_hundred_is_protected_unless_its_bound_is_lifted() {
    let run =
        |bounds| simulate(100, &promise(0.02, bounds), 0.01, |it| Sample::draw(1600, 0.01, it));
    let (usual, lifted) = (run(&[]), run(&[("rare", 1.0)]));
    let [missed, unprotected] = [&usual, &lifted].map(|runs| mean(runs, |run| run.missed[RARE]));
    assert!(missed <= 0.1 && unprotected > 0.2, "{missed} and {unprotected}");
    assert!(over_budget(&usual) <= 0.05 && over_budget(&lifted) <= 0.05);
    assert!(mean(&usual, |run| run.coverage) > 0.6);
}

#[test]
fn a_class_too_thin_to_measure_is_not_given_up() {
    let run =
        |bounds| simulate(60, &promise(0.02, bounds), 0.004, |it| Sample::draw(1600, 0.001, it));
    let missed = [&[][..], &[("rare", 1.0)]].map(|it| mean(&run(it), |run| run.missed[RARE]));
    assert!(missed[0] < 0.5 * missed[1], "{missed:?}");

    let sample = Sample::draw(400, 0.05, &mut fastrand::Rng::with_seed(1));
    let proven = sample.keep(&promise(0.05, &[("rare", 0.05), ("usual", 0.2)]), &tiers()).1;
    let proofs = Vec::from_iter(proven.iter().map(|class| class.proof));
    assert_eq!(proofs, [Proof::OnAverage, Proof::WithConfidence, Proof::TooFewTexts]);
    assert_eq!(proven[RARE].max_miss, 1.0 / (proven[RARE].texts + 1) as f64);
}

#[test]
fn stated_bounds_hold_at_once_with_the_budget() {
    let bounds = promise(0.02, &[("RARE", 0.1), ("1", 0.02)]);
    let runs = simulate(100, &bounds, 0.08, |random| Sample::draw(2000, 0.08, random));
    let is_broken = |run: &Truth| run.lost > 0.02 || run.missed[RARE] > 0.1 || run.missed[1] > 0.02;
    assert!(mean(&runs, |run| is_broken(run).into()) <= 0.05);
    assert!(mean(&runs, |run| run.lost) > 0.005);
}

#[test]
fn bursts_and_templates_certify_nothing_that_fails_on_new_texts() {
    let lifted = promise(0.02, &[("rare", 1.0)]);
    for (texts, bursts, copies) in [(700, 15, 150), (200, 200, 15), (30, 30, 80)] {
        let draw = |random: &mut _| Sample::draw(texts, 0.03, random).with_bursts(bursts, copies);
        assert!(over_budget(&simulate(100, &lifted, 0.03, draw)) <= 0.05, "{texts}");
        let by_rows = simulate(100, &lifted, 0.03, |random| {
            let sample = draw(random);
            Sample { is_different: vec![true; sample.rows.len()], ..sample }
        });
        assert!(over_budget(&by_rows) > 0.1, "{texts}: {}", over_budget(&by_rows));
    }
}

#[test]
fn a_threshold_is_never_below_what_the_sample_has_tested() {
    let mut sample = Sample::default();
    for at in 0..500 {
        let guesses =
            [Guess { answer: 0, sureness: 0.9005 + at as f32 / 10_000.0 }].into_iter().collect();
        sample.add(Row { guesses, probabilities: vec![0.9, 0.1, 0.0], ..Row::default() }, 0, 1);
    }
    let kept = sample.keep(&promise(0.02, &[]), &cascade(Head::SingleLabel, &[1.0])).0;
    assert_eq!(kept.threshold(), 0.9);
}

/// Each run publishes whichever of its attempts is loosest, from samples with bursts in them.
#[test]
fn two_hundred_attempts_together_keep_every_guarantee() {
    let (random, promise) = (&mut fastrand::Rng::with_seed(3), promise(0.02, &[]));
    let population = Sample::draw(30_000, 0.01, random);
    let mut loosest = |promise_of: &dyn Fn(usize) -> Promise| {
        let attempts = (1..=200).map(|attempt| {
            let mut sample = Sample::default();
            for at in (0..600).map(|_| random.usize(..population.rows.len())) {
                let copies = if at % 300 == 0 { 50 } else { 1 };
                sample.add(population.rows[at].clone(), population.answers[at].unwrap(), copies);
            }
            sample.keep(&promise_of(attempt), &tiers()).0
        });
        population.under(&attempts.min_by(|a, b| a.threshold().total_cmp(&b.threshold())).unwrap())
    };
    let shared: Vec<_> =
        (0..20).map(|_| loosest(&|attempt| promise.for_attempt(attempt))).collect();
    assert!(over_budget(&shared) <= 0.05 && mean(&shared, |run| run.coverage) > 0.5, "{shared:?}");
    let lifted = crate::testing::promise(0.02, &[("rare", 1.0)]);
    let afresh: Vec<_> = (0..4).map(|_| loosest(&|_| lifted.clone())).collect();
    assert!(over_budget(&afresh) >= 0.5, "{afresh:?}");
}

/// The tier is overconfident, and leaves the rare label out of a third of its texts.
#[test]
fn a_multi_label_promise_holds_for_the_set_and_for_a_label() {
    let random = &mut fastrand::Rng::with_seed(5);
    let mut draw = |texts| {
        let mut sample = Sample::default();
        for _ in 0..texts {
            let answer = random.usize(..4) | usize::from(random.f32() < 0.08) << RARE;
            let doubt = 0.6 * random.f32() * random.f32();
            let mut guess: usize = answer ^ usize::from(random.f32() < doubt);
            guess &= if random.f32() < 3.0 * doubt { !(1 << RARE) } else { !0 };
            let share = |class: usize| {
                if guess >> class & 1 == 1 { 1.0 - doubt / 3.0 } else { doubt / 3.0 }
            };
            let guesses = [Guess { answer: guess, sureness: 1.0 - doubt }].into_iter().collect();
            sample.add(
                Row { guesses, probabilities: (0..3).map(share).collect(), ..Row::default() },
                answer,
                1,
            );
        }
        sample
    };
    let (population, tier) = (draw(30_000), cascade(Head::MultiLabel, &[1.0]));
    for (bound, holds) in [(1.0, false), (0.1, true)] {
        let promise = promise(0.08, &[("rare", bound)]);
        let runs: Vec<_> =
            (0..60).map(|_| population.under(&draw(2000).keep(&promise, &tier).0)).collect();
        let broken = mean(&runs, |run| f64::from(run.lost > 0.08 || run.missed[RARE] > 0.1));
        assert_eq!(broken <= 0.05, holds, "{broken} under {promise}");
    }
}
