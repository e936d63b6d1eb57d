//! Certifies a fixed student for one table, on a sample in which each row is by its own chance.
//!
//! Line up the student's wrong rows from the surest down, and put the threshold at the one after
//! the k-th that is sampled. Sampled rows get the teacher's answer. So more than b rows are lost
//! only if at most k of the first b + k + 1 are sampled, which is a binomial tail.

use std::sync::Arc;

use emb_gam_core::Dictionary;

use crate::cascade::{Bar, Cascade, Guess};
use crate::certificate::{CertifiedClass, Proof};
use crate::certify::protect;
use crate::evaluation::Row;
use crate::promise::{MissBound, Promise};
use crate::teacher::Facts;

/// A larger sample spends more of the budget, by a root of its size, and costs its own calls. Their
/// sum is least at about this share over the cube root of the losses that the budget allows.
const BALANCE: f64 = 0.45;
/// In a large table, more would add next to nothing.
const ENOUGH_ROWS: f64 = 20_000.0;
/// A sample aims at this many times the fewest texts that could prove a bound.
const MARGIN: f64 = 2.0;

/// Says which rows the student may answer.
pub(super) struct Gate {
    cascade: Cascade,
    pub(super) classes: Vec<CertifiedClass>,
}

/// The chance for each row to be sampled. `rows_of` estimates those of a class.
pub(super) fn sampled_share(
    promise: &Promise,
    (rows, labels): (usize, &[String]),
    rows_of: impl Fn(usize) -> f64,
) -> f64 {
    let needed = |share, rows: f64| MARGIN * promise.part(share).texts_needed() as f64 / rows;
    let rows = rows as f64;
    let best = (BALANCE / (promise.max_disagreement * rows).cbrt()).min(ENOUGH_ROWS / rows);
    let bounds = promise.miss_bounds(labels).into_iter().enumerate();
    let stated = bounds.filter_map(|(class, bound)| match bound {
        MissBound::Stated(share) => Some(needed(share, rows_of(class))),
        _ => None,
    });
    stated.fold(best.max(needed(promise.max_disagreement, rows)), f64::max)
}

/// The lowest above which only `allowed` of the guesses are wrong.
pub(super) fn threshold(all: impl Iterator<Item = (Guess, Option<usize>)>, allowed: usize) -> f32 {
    let wrong = all.filter(|&(guess, answer)| Some(guess.answer) != answer);
    let mut wrong = Vec::from_iter(wrong.map(|(guess, _)| guess.sureness));
    wrong.sort_by(|a, b| b.total_cmp(a));
    wrong.get(allowed).copied().unwrap_or(0.0)
}

impl Gate {
    /// Each of the table's `rows` is in `sample` with the chance `share`. Those that were asked about
    /// earlier have no sureness. `None` if a part of the promise that was stated cannot be proven.
    pub(super) fn certify(
        (promise, facts): (&Promise, &Facts),
        (rows, share): (usize, f64),
        sample: &[(&Row, Option<usize>)],
    ) -> anyhow::Result<Option<Self>> {
        let (budget, test) =
            ((promise.max_disagreement * rows as f64) as usize, promise.part(share));
        let allowed = (0..).take_while(|&seen| test.holds(seen, budget + seen + 1)).last();
        let Some(allowed) = allowed else { return Ok(None) };
        let threshold = threshold(sample.iter().map(|(row, it)| (row.guesses[0], *it)), allowed);

        // A cascade holds the threshold and the classes' levels. Its tier is never asked.
        let zeros = vec![0.0; facts.labels.len()];
        let tier = Dictionary::from_entries(&facts.labels, zeros.clone(), [("a", zeros)])?;
        let mut cascade = Cascade::new(&facts.labels, facts.head, true)
            .then(Arc::new(tier.with_head(facts.head)?), &f64::from(threshold).into())?;
        let classes = protect(promise, &mut cascade, sample);
        let is_unproven = |(bound, class): (MissBound, &CertifiedClass)| {
            matches!(bound, MissBound::Stated(_)) && class.proof == Proof::TooFewTexts
        };
        let fails = promise.miss_bounds(&facts.labels).into_iter().zip(&classes).any(is_unproven);
        Ok((!fails).then_some(Self { cascade, classes }))
    }

    pub(super) fn admits(&self, row: &Row) -> bool {
        let (guess, probabilities) = (row.guesses[0], row.probabilities.iter().copied());
        self.cascade.is_sure(0, guess, Bar::default())
            && self.cascade.rules_out_the_rest(guess.answer, probabilities.enumerate())
    }
}
