//! Finds the loosest thresholds that keep a promise on a sample.
//!
//! A text counts as lost if *any* tier is both sure and wrong, even one that it would not reach.
//! That bounds the real loss from above, and only falls as a threshold rises or a tier is removed.
//! So thresholds can be walked along one line, and whatever is stricter is covered too.

mod classes;
#[cfg(test)]
mod tests;

use emb_gam_core::curve::{Curve, answers};
use emb_gam_core::threshold::grid;

pub(crate) use self::classes::protect;
use crate::cascade::{Bar, Cascade};
use crate::certificate::{Certificate, CertifiedClass, CertifiedTier};
use crate::evaluation::{Evaluation, Row};
use crate::groups::{groups, representatives};
use crate::promise::{MissBound, Promise};
use crate::sift::Scores;
use crate::teacher::Facts;

/// A served cascade is replaced on much weaker evidence than a new one needs, since that is safe.
const RISK_OF_NEEDLESS_REPAIR: f64 = 0.2;

pub struct Certifier<'a> {
    pub promise: &'a Promise,
    /// Its place in a series of attempts that share the promise's risk, from 1.
    pub attempt: Option<usize>,
    pub teacher: &'a Facts,
}

impl Certifier<'_> {
    /// With the share of the risk that this certificate may spend.
    pub fn tested(&self) -> Promise {
        self.attempt.map_or(self.promise.clone(), |attempt| self.promise.for_attempt(attempt))
    }

    /// `texts` must be a random sample of the traffic, of which the tiers have learned from at most
    /// `fitted_share`.
    pub fn certify<'t>(
        &self,
        cascade: &Cascade,
        texts: &[&'t str],
        answers: &'t [Option<usize>],
        fitted_share: f64,
    ) -> anyhow::Result<(Evaluation<'t>, Certificate)> {
        let mut is_different = representatives(&groups(texts, answers));
        // Nobody knows which texts those are, so take the worst case: that none of them is lost.
        let fitted = (fitted_share * is_different.iter().filter(|&&is| is).count() as f64) as usize;
        if fitted > 0 {
            let rows = Evaluation::new(cascade, texts, None, None)?.rows;
            let is_right =
                |at: usize| rows[at].guesses.iter().all(|it| Some(it.answer) == answers[at]);
            let right =
                is_different.iter_mut().enumerate().filter(|(at, is)| **is && is_right(*at));
            right.take(fitted).for_each(|(_, is)| *is = false);
        }
        self.certify_with(cascade, texts, answers, &is_different)
    }

    /// `is_different` picks one text from each group of like ones that no tier has learned from.
    /// An earlier tier's threshold is a floor, and must have been chosen without these texts.
    pub(crate) fn certify_with<'t>(
        &self,
        cascade: &Cascade,
        texts: &[&'t str],
        answers: &'t [Option<usize>],
        is_different: &[bool],
    ) -> anyhow::Result<(Evaluation<'t>, Certificate)> {
        let mut cascade = cascade.clone();
        cascade.rule_out.clear();
        let found = Evaluation::scored(&cascade, texts, Some(answers), Scores::OfEveryTier)?;
        Ok(self.certify_scored(found, is_different))
    }

    /// The same, for texts that have every tier's scores, and the teacher's answers.
    pub(crate) fn certify_scored<'t>(
        &self,
        mut found: Evaluation<'t>,
        is_different: &[bool],
    ) -> (Evaluation<'t>, Certificate) {
        let answers = found.model.unwrap_or_default();
        let classes =
            keep(&self.tested(), &mut found.cascade, &mut found.rows, answers, is_different);
        let (cascade, figures) = (&found.cascade, found.figures());
        let tiers = cascade.stages().iter().enumerate().map(|(tier, stage)| CertifiedTier {
            name: stage.tier.name().to_owned(),
            version: stage.tier.version().to_owned(),
            thresholds: cascade.thresholds(tier, Bar::default()),
        });
        let certificate = Certificate {
            tiers: tiers.collect(),
            teacher: self.teacher.into(),
            promise: self.promise.clone(),
            attempt: self.attempt,
            texts: answers.len(),
            coverage: figures.coverage,
            disagreement: figures.disagreement.unwrap_or_default(),
            different_texts: is_different.iter().filter(|&&is| is).count(),
            folds: None,
            classes,
            rule_out: cascade.rule_out(),
            familiarity: cascade.familiarity.clone(),
        };
        (found, certificate)
    }
}

/// Sets the cascade's thresholds and the levels that rule out its classes, and applies those levels
/// to the rows. The budget must hold twice: on the rows, as traffic that repeats itself would see
/// it, and on the different texts, as new traffic would.
fn keep(
    promise: &Promise,
    cascade: &mut Cascade,
    rows: &mut [Row],
    answers: &[Option<usize>],
    is_different: &[bool],
) -> Vec<CertifiedClass> {
    cascade.stages_mut().iter_mut().for_each(|stage| stage.own_thresholds.fill(None));
    let all = rows.iter().zip(answers.iter().copied());
    let different = all.clone().zip(is_different).filter_map(|(text, is)| is.then_some(text));
    let different: Vec<_> = different.collect();
    // Too few texts certify only the threshold at which nothing is answered.
    let loosest =
        |curve| promise.overall().loosest_threshold(&curve).map_or(1.0, |it| it.threshold);
    let by_rows = loosest(losses(cascade, all));
    let by_different = loosest(losses(cascade, different.iter().copied()));
    let threshold = by_rows.max(by_different).max(lowest_tested(cascade, &different));
    for tier in 0..cascade.stages().len() {
        cascade.stages_mut()[tier].threshold = cascade.needed(tier, None, Bar::moved_to(threshold));
    }

    let proven = protect(promise, cascade, &different);
    let classes = cascade.labels().len();
    for Row { guesses, probabilities, .. } in rows {
        for (guess, scores) in guesses.iter_mut().zip(std::mem::take(probabilities).chunks(classes))
        {
            if !cascade.rules_out_the_rest(guess.answer, scores.iter().copied().enumerate()) {
                guess.sureness = 0.0;
            }
        }
    }
    proven
}

/// Below the least sure of its texts, a sample has tested nothing.
fn lowest_tested(cascade: &Cascade, texts: &[(&Row, Option<usize>)]) -> f64 {
    let surest = texts.iter().map(|(row, _)| cascade.surest(&row.guesses, Bar::moved_to(0.0)).1);
    let least = surest.map(|guess| guess.sureness).filter(|&it| it > 0.0).fold(1.0, f32::min);
    grid().find(|&threshold| answers(least, threshold)).unwrap_or(0.0)
}

/// Gives each text the threshold below which it is lost.
pub(crate) fn losses<'r>(
    cascade: &Cascade,
    texts: impl Iterator<Item = (&'r Row, Option<usize>)>,
) -> Curve {
    Curve::new(texts.map(|(row, answer)| {
        let wrong = row.guesses.iter().enumerate().filter(|&(tier, &guess)| {
            Some(guess.answer) != answer && cascade.is_sure(tier, guess, Bar::moved_to(0.0))
        });
        (wrong.fold(0.0, |most, (_, guess)| guess.sureness.max(most)), true)
    }))
}

/// Whether the texts suggest that their cascade loses more than is promised.
pub(crate) fn seems_broken(promise: &Promise, evaluation: &Evaluation<'_>) -> bool {
    let Evaluation { cascade, model, texts, .. } = evaluation;
    let doubting = Promise { risk: RISK_OF_NEEDLESS_REPAIR, ..promise.clone() };
    let losses = evaluation.figures().disagreement.unwrap_or(0.0) * texts.len() as f64;
    let counts = evaluation.by_class(cascade.threshold(), model.unwrap_or_default());
    let of_classes = Promise { risk: promise.risk / counts.len() as f64, ..promise.clone() };
    let mut classes = promise.miss_bounds(cascade.labels()).into_iter().zip(&counts);
    doubting.overall().is_broken(losses.round() as usize, texts.len())
        || classes.any(|(bound, count)| match bound {
            MissBound::Stated(share) => doubting.part(share).is_broken(count.mistakes, count.texts),
            MissBound::Usual(share) => {
                of_classes.part(share).is_broken(count.mistakes, count.texts)
            }
            MissBound::Lifted => false,
        })
}
