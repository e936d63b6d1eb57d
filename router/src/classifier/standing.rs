//! How the cascade in force compares with its teacher, for people to read. The hold acts on
//! evidence of its own.

use emb_gam_cascade::buckets::{BUCKETS, EDGES, bucket_of};
use emb_gam_cascade::{Bar, Cascade, Route, Verdict};
use serde::Serialize;

/// Past this many audits every count is halved, so that old traffic fades.
const MOST_AUDITS: f64 = 8000.0;
/// For an interval of 95%.
const DEVIATIONS: f64 = 1.96;
/// A tier's own confidence counts for this many comparisons.
const TRUST: f64 = 1.0;

/// Of the texts that the tiers saw.
#[derive(Clone)]
pub(crate) struct Standing {
    pub(crate) audits: u64,
    texts: f64,
    cheap: f64,
    audited: Audited,
    classes: Vec<Class>,
    /// By the sureness of the guess that would be given as the threshold falls.
    buckets: [Bucket; BUCKETS],
}

/// Each audit weighs as much as the answers that it stands for.
#[derive(Clone, Copy, Default)]
struct Audited {
    weight: f64,
    squares: f64,
    lost: f64,
}

/// By the teacher's label.
#[derive(Clone, Copy, Default)]
struct Class {
    forwarded: f64,
    audited: Audited,
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    texts: f64,
    /// Every forwarded text is compared, but few cheap answers are, and a bucket may hold both.
    compared: Audited,
}

/// A share, with the interval that holds it with 95% confidence.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Estimate {
    pub(crate) share: f64,
    pub(crate) at_least: f64,
    pub(crate) at_most: f64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct CurvePoint {
    pub(crate) threshold: f32,
    pub(crate) coverage: f64,
    pub(crate) disagreement: f64,
}

impl Standing {
    pub(super) fn new(labels: usize) -> Self {
        let (audits, texts, cheap, audited) = Default::default();
        let (classes, buckets) = (vec![Class::default(); labels], [Bucket::default(); _]);
        Self { audits, texts, cheap, audited, classes, buckets }
    }

    pub(super) fn add_batch(&mut self, cascade: &Cascade, verdicts: &[Verdict]) {
        for verdict in verdicts.iter().filter(|verdict| !verdict.guesses().is_empty()) {
            self.texts += 1.0;
            self.cheap += f64::from(matches!(verdict.route, Route::Tier(_)));
            self.bucket(cascade, verdict).into_iter().for_each(|(it, _)| it.texts += 1.0);
            match verdict.route {
                Route::Teacher => {
                    let classes = verdict.head.classes(verdict.answer);
                    classes.for_each(|class| self.classes[class].forwarded += 1.0);
                    self.compare(cascade, verdict, Some(verdict.answer), 1.0);
                }
                Route::Unanswered => self.compare(cascade, verdict, None, 1.0),
                _ => {}
            }
        }
    }

    /// `answer` is the teacher's, and `weight` is how many cheap answers this one stands for.
    pub(super) fn add_audit(
        &mut self,
        cascade: &Cascade,
        verdict: &Verdict,
        answer: Option<usize>,
        weight: f64,
    ) {
        self.audits += 1;
        self.audited.add(weight, answer != Some(verdict.answer));
        for class in answer.into_iter().flat_map(|answer| verdict.head.classes(answer)) {
            self.classes[class].audited.add(weight, !verdict.head.has(verdict.answer, class));
        }
        self.compare(cascade, verdict, answer, weight);
        if self.audited.worth() > MOST_AUDITS {
            self.fade();
        }
    }

    /// `None` until there is an audit.
    pub(crate) fn disagreement(&self) -> Option<Estimate> {
        self.audited.losses(self.cheap / self.texts)
    }

    /// The share of a class that gets a cheap answer, and the share that gets another label.
    pub(crate) fn class(&self, class: usize) -> Option<(f64, Estimate)> {
        let Class { forwarded, audited } = self.classes[class];
        let cheap = self.cheap * audited.weight / self.audited.weight;
        let coverage = cheap / (cheap + forwarded);
        audited.losses(coverage).map(|missed| (coverage, missed))
    }

    /// From strict to loose. It is empty until the teacher has been compared with a guess.
    pub(crate) fn curve(&self) -> Vec<CurvePoint> {
        if self.buckets.iter().all(|bucket| bucket.compared.weight == 0.0) {
            return Vec::new();
        }
        let mut curve = vec![CurvePoint { threshold: 1.0, ..CurvePoint::default() }];
        for (at, bucket) in self.buckets.iter().enumerate().rev().filter(|(_, it)| it.texts > 0.0) {
            let claimed = 1.0 - f64::from(EDGES[at] + EDGES[at + 1]) / 2.0;
            let rate = bucket.compared.rate_given(claimed);
            let (share, last) = (bucket.texts / self.texts, curve[curve.len() - 1]);
            curve.push(CurvePoint {
                threshold: EDGES[at],
                coverage: last.coverage + share,
                disagreement: last.disagreement + share * rate,
            });
        }
        curve
    }

    pub(crate) fn coverage(&self) -> f64 {
        self.cheap / self.texts.max(1.0)
    }

    fn compare(
        &mut self,
        cascade: &Cascade,
        verdict: &Verdict,
        answer: Option<usize>,
        weight: f64,
    ) {
        if let Some((bucket, guessed)) = self.bucket(cascade, verdict) {
            bucket.compared.add(weight, answer != Some(guessed));
        }
    }

    /// With the guess. A text has none if no threshold would give it a cheap answer.
    fn bucket(&mut self, cascade: &Cascade, verdict: &Verdict) -> Option<(&mut Bucket, usize)> {
        let guess = match verdict.route {
            Route::Tier(_) => verdict.last_guess(),
            _ => cascade.surest(verdict.guesses(), Bar::moved_to(0.0)).1,
        };
        (guess.sureness > 0.0).then(|| (&mut self.buckets[bucket_of(guess.sureness)], guess.answer))
    }

    fn fade(&mut self) {
        (self.texts, self.cheap) = (self.texts / 2.0, self.cheap / 2.0);
        self.audited.fade();
        for class in &mut self.classes {
            class.forwarded /= 2.0;
            class.audited.fade();
        }
        for bucket in &mut self.buckets {
            bucket.texts /= 2.0;
            bucket.compared.fade();
        }
    }
}

impl Audited {
    fn add(&mut self, weight: f64, is_lost: bool) {
        self.weight += weight;
        self.squares += weight * weight;
        self.lost += weight * f64::from(is_lost);
    }

    /// As if half of them had not been made.
    fn fade(&mut self) {
        *self =
            Self { weight: self.weight / 2.0, squares: self.squares / 2.0, lost: self.lost / 2.0 };
    }

    /// How many audits of equal weight would say as much.
    fn worth(self) -> f64 {
        self.weight * self.weight / self.squares
    }

    /// The share that is lost, drawn toward the `claimed` one while there are few audits.
    fn rate_given(self, claimed: f64) -> f64 {
        let trust = if self.weight > 0.0 { TRUST * self.squares / self.weight } else { TRUST };
        (self.lost + trust * claimed) / (self.weight + trust)
    }

    /// By Wilson's interval, among texts of which `coverage` could be audited.
    fn losses(self, coverage: f64) -> Option<Estimate> {
        let (rate, audits) = (self.lost / self.weight, self.worth());
        let doubt = DEVIATIONS * DEVIATIONS / audits;
        let spread = (doubt * rate * (1.0 - rate) + doubt * doubt / 4.0).sqrt();
        let end =
            |sign: f64| ((rate + doubt / 2.0 + sign * spread) / (1.0 + doubt)).clamp(0.0, 1.0);
        (self.weight > 0.0 && coverage.is_finite()).then(|| Estimate {
            share: coverage * rate,
            at_least: coverage * end(-1.0),
            at_most: coverage * end(1.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwarded_texts_do_not_outweigh_the_cheap_answers_in_their_bucket() {
        let mut compared = Audited::default();
        assert_eq!(compared.rate_given(0.01), 0.01);
        (0..100).for_each(|_| compared.add(1.0, true));
        (0..198).for_each(|_| compared.add(50.0, false));
        assert!((compared.rate_given(0.01) - 0.01).abs() < 1e-9);
    }

    #[test]
    fn the_interval_holds_the_truth_as_often_as_it_says_under_uneven_weights() {
        let mut random = fastrand::Rng::with_seed(1);
        let trial = |_: &usize| {
            let mut audited = Audited::default();
            (0..600)
                .for_each(|_| audited.add([10.0, 50.0][random.usize(..2)], random.f64() < 0.03));
            let Estimate { at_least, at_most, .. } = audited.losses(0.5).unwrap();
            (at_least..at_most).contains(&0.015)
        };
        let held = (0..2000).filter(trial).count();
        assert!((1860..1950).contains(&held), "{held}");
    }
}
