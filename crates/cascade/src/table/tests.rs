//! One table is sampled many times, and what each sample would lose is counted.

use super::pool::Pool;
use super::proof::{Gate, sampled_share};
use crate::cascade::Guess;
use crate::evaluation::Row;
use crate::promise::Promise;
use crate::teacher::Facts;
use crate::testing::{labels, promise};

const ROWS: usize = 4000;
const RUNS: usize = 300;
const RARE: usize = 2;

/// The student is wrong more often where it is unsure. It never guesses the rare class, however
/// sure it is, though it gives that class a little more probability in its own rows.
fn table(rare_share: f64) -> Vec<(Row, Option<usize>)> {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |_| {
        let (sureness, is_rare) = (random.f32(), random.f64() < rare_share);
        let is_wrong = random.f32() < 0.3 * (1.0 - sureness).powi(2);
        let hint = 0.01 * (random.f32() + if is_rare { 0.7 } else { 0.0 });
        let row = Row {
            guesses: [Guess { answer: 0, sureness }].into_iter().collect(),
            probabilities: vec![sureness, 1.0 - sureness, hint],
            ..Row::default()
        };
        (row, Some(if is_rare { RARE } else { usize::from(is_wrong) }))
    };
    (0..ROWS).map(row).collect()
}

/// For each run, the shares that are lost of all rows, and of the rare class.
fn losses(promise: &Promise, rare_share: f64) -> Vec<(f64, f64)> {
    let (table, facts) = (table(rare_share), Facts { labels: labels(), ..Facts::default() });
    let rare = table.iter().filter(|row| row.1 == Some(RARE)).count() as f64;
    let share = sampled_share(promise, (ROWS, &facts.labels), |_| rare);
    let mut random = fastrand::Rng::with_seed(2);
    let run = |_| {
        let rows = table.iter().map(|(row, answer)| (row, *answer));
        let (sample, rest): (Vec<_>, Vec<_>) = rows.partition(|_| random.f64() < share);
        let gate = Gate::certify((promise, &facts), (ROWS, share), &sample).unwrap().unwrap();
        let lost = Vec::from_iter(rest.iter().filter(|it| it.1 != Some(0) && gate.admits(it.0)));
        let missed = lost.iter().filter(|it| it.1 == Some(RARE)).count();
        (lost.len() as f64 / ROWS as f64, missed as f64 / rare)
    };
    (0..RUNS).map(run).collect()
}

#[test]
fn the_budget_is_passed_no_more_often_than_the_risk_and_much_of_it_is_spent() {
    let losses = losses(&promise(0.02, &[("usual", 1.0), ("rare", 1.0)]), 0.0);
    let broken = losses.iter().filter(|lost| lost.0 > 0.02).count();
    assert!((1..=RUNS / 20 + 5).contains(&broken), "{broken} of {RUNS}");
    let spent = losses.iter().map(|lost| lost.0).sum::<f64>() / RUNS as f64;
    // The test allows 3 sampled losses here, so 4 gaps of 8.6 unsampled ones are expected: 0.86%.
    assert!((0.008..0.0095).contains(&spent), "{spent}");
}

#[test]
fn a_class_that_the_budget_would_give_up_keeps_its_bound() {
    let missed = |bounds: &[(&str, f64)]| {
        let promise = Promise { max_disagreement: 0.05, ..promise(0.02, bounds) };
        Vec::from_iter(losses(&promise, 0.06).into_iter().map(|lost| lost.1))
    };
    let mean = |all: Vec<f64>| all.iter().sum::<f64>() / RUNS as f64;
    assert!(mean(missed(&[("usual", 1.0), ("rare", 1.0)])) > 0.2);
    assert!(mean(missed(&[("usual", 1.0)])) <= 0.1);
    let stated = missed(&[("usual", 1.0), ("rare", 0.1)]);
    assert!(stated.iter().filter(|&&share| share > 0.1).count() <= RUNS / 20);
}

#[test]
fn a_stated_bound_that_the_sample_cannot_prove_certifies_nothing() {
    let (table, facts) = (table(0.01), Facts { labels: labels(), ..Facts::default() });
    let sample = Vec::from_iter(table.iter().step_by(4).map(|(row, answer)| (row, *answer)));
    let certifies = |bounds: &[(&str, f64)]| {
        Gate::certify((&promise(0.02, bounds), &facts), (ROWS, 0.25), &sample).unwrap().is_some()
    };
    assert!(certifies(&[]) && !certifies(&[("rare", 0.05)]));
}

#[test]
fn a_pool_is_bounded_and_counts_every_copy_of_what_it_keeps() {
    let mut pool = Pool::default();
    (0..200_000).for_each(|row| pool.add(&(row % 100_000).to_string()));
    assert_eq!((pool.rows, pool.texts().1), (200_000, vec![2; 40_000]));
    assert!(pool.different_texts().abs_diff(100_000) < 2_000);
}
