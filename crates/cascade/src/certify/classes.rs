//! Protects each class, by class-conditional conformal prediction.
//!
//! A tier may answer only if it has ruled out every other class: that class's probability must be
//! below a level. The level is that of one of the class's own missed texts, so few enough remain.
//! This costs coverage only near a class that needs it.

use crate::cascade::{Bar, Cascade};
use crate::certificate::{CertifiedClass, Proof};
use crate::evaluation::Row;
use crate::promise::{MissBound, Promise};

/// Where even all the thin classes together have too few texts, the texts that look most like them
/// go to the teacher: this many for each text that they have, and one more, up to this share.
const LOOKALIKES: usize = 10;
const MOST_LOOKALIKES: f64 = 0.03;

const WORTH_THE_EARLY_TIERS: f64 = 0.005;

type Sample<'a> = [(&'a Row, Option<usize>)];

/// Sets the cascade's levels, and says what they prove. The tiers share them, so one overconfident
/// miss by an early tier could cost the last tier dear; then the early ones answer nothing.
pub(crate) fn protect(
    promise: &Promise,
    cascade: &mut Cascade,
    sample: &Sample<'_>,
) -> Vec<CertifiedClass> {
    let (mut last_alone, (together, proven)) = (cascade.clone(), levels(promise, cascade, sample));
    cascade.rule_out = together;
    if let [earlier @ .., _] = last_alone.stages_mut() {
        earlier.iter_mut().for_each(|stage| stage.threshold = 1.0);
    }
    last_alone.rule_out = levels(promise, &last_alone, sample).0;
    if coverage(&last_alone, sample) > coverage(cascade, sample) + WORTH_THE_EARLY_TIERS {
        *cascade = last_alone;
    }
    proven
}

fn coverage(cascade: &Cascade, sample: &Sample<'_>) -> f64 {
    let is_answered = |(row, _): &&(&Row, _)| {
        let mut tiers =
            row.guesses.iter().zip(row.probabilities.chunks(cascade.labels().len())).enumerate();
        tiers.any(|(tier, (&guess, scores))| {
            cascade.is_sure(tier, guess, Bar::default())
                && cascade.rules_out_the_rest(guess.answer, scores.iter().copied().enumerate())
        })
    };
    sample.iter().filter(is_answered).count() as f64 / sample.len().max(1) as f64
}

/// One for each class, or none at all.
fn levels(
    promise: &Promise,
    cascade: &Cascade,
    sample: &Sample<'_>,
) -> (Vec<f32>, Vec<CertifiedClass>) {
    let (labels, head) = (cascade.labels(), cascade.head());
    // For each text of a class, the level above which it would be missed.
    let mut own = vec![Vec::new(); labels.len()];
    for &(row, answer) in sample {
        let classes = answer.into_iter().flat_map(|answer| head.classes(answer));
        classes.for_each(|class| own[class].push(resemblance(cascade, row, class)));
    }
    own.iter_mut().for_each(|levels| levels.sort_by(f32::total_cmp));

    let (mut levels, mut proven) = (Vec::new(), Vec::new());
    for ((label, own), bound) in labels.iter().zip(&own).zip(promise.miss_bounds(labels)) {
        let texts = own.len();
        let (allowed, proof, max_miss) = match bound {
            MissBound::Lifted => (Some(texts), Proof::Lifted, 1.0),
            MissBound::Usual(share) => (allowed_on_average(share, texts), Proof::OnAverage, share),
            MissBound::Stated(share) => {
                (promise.part(share).allowed_losses(texts), Proof::WithConfidence, share)
            }
        };
        let too_few = (Proof::TooFewTexts, 1.0 / (texts + 1) as f64);
        let (proof, max_miss) = allowed.map_or(too_few, |_| (proof, max_miss));
        levels.push(own.get(allowed.unwrap_or(0)).copied().unwrap_or(f32::INFINITY));
        proven.push(CertifiedClass { label: label.clone(), texts, proof, max_miss });
    }

    let is_thin = |&class: &usize| proven[class].proof == Proof::TooFewTexts;
    let thin: Vec<usize> = (0..labels.len()).filter(is_thin).collect();
    let pooled: usize = thin.iter().map(|&class| own[class].len()).sum();
    if !thin.is_empty() && allowed_on_average(promise.usual_miss(labels.len()), pooled).is_none() {
        let most_like = |&(row, _): &(&Row, _)| {
            let each = thin.iter().map(|&class| resemblance(cascade, row, class));
            each.filter(|level| level.is_finite()).reduce(f32::max)
        };
        let mut answered: Vec<f32> = sample.iter().filter_map(most_like).collect();
        answered.sort_by(|a, b| b.total_cmp(a));
        // The unsure texts go to the teacher anyway, and count among the lookalikes.
        let wanted =
            (LOOKALIKES * (pooled + 1)).min((MOST_LOOKALIKES * sample.len() as f64) as usize);
        let wanted = wanted * answered.len() / sample.len().max(1);
        let first_left = answered.get(wanted).copied().unwrap_or(0.0);
        if let Some(&level) = answered[..wanted].iter().rfind(|&&level| level > first_left) {
            thin.iter().for_each(|&class| levels[class] = levels[class].min(level));
        }
    }
    if levels.iter().all(|level| level.is_infinite()) {
        levels.clear();
    }
    (levels.into_iter().map(rounded_down).collect(), proven)
}

/// The least probability of `class` in a tier that is sure of an answer without it.
fn resemblance(cascade: &Cascade, row: &Row, class: usize) -> f32 {
    let leaving_out = row.guesses.iter().enumerate().filter(|&(tier, &guess)| {
        !cascade.head().has(guess.answer, class) && cascade.is_sure(tier, guess, Bar::default())
    });
    let classes = cascade.labels().len();
    leaving_out
        .map(|(tier, _)| row.probabilities[tier * classes + class])
        .fold(f32::INFINITY, f32::min)
}

/// With `k` of a class's `texts` left missed, a new one is missed with chance (k + 1) / (texts + 1).
fn allowed_on_average(share: f64, texts: usize) -> Option<usize> {
    ((share * (texts + 1) as f64 + 1e-9) as usize).checked_sub(1)
}

/// To three digits, for the YAML.
fn rounded_down(level: f32) -> f32 {
    if !level.is_normal() {
        return if level.is_infinite() { level } else { 0.0 };
    }
    let scale = 10_f64.powf(2.0 - f64::from(level).log10().floor());
    ((f64::from(level) * scale).floor() / scale) as f32
}
