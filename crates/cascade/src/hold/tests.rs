//! Seeded simulations of a router's traffic.

use super::*;
use crate::testing::{cascade, promise};

const CERTIFIED: HoldSettings =
    HoldSettings { steering: None, window_texts: 50_000.0, window_audits: 1000.0 };
const STEERING: HoldSettings = HoldSettings { steering: Some((0.6, 0.995)), ..CERTIFIED };
const RARE: usize = 2;

/// Confidence is uniform above one half, and the teacher disagrees `overconfidence` times as often
/// as it claims. So a threshold `t` loses `overconfidence` × (1 − t)² of all texts.
#[derive(Clone, Copy)]
struct Traffic {
    overconfidence: f32,
    /// The share of its answers that the teacher has changed.
    changed: f32,
    /// The share of a class of 1% that the tier takes for another.
    rare_missed: f32,
    audit_share: f32,
    teacher_answers: bool,
}

const USUAL: Traffic = Traffic {
    overconfidence: 1.0,
    changed: 0.0,
    rare_missed: 0.0,
    audit_share: 0.02,
    teacher_answers: true,
};

struct Router {
    hold: Hold,
    cascade: Cascade,
    random: fastrand::Rng,
    news: Vec<News>,
}

/// Shares of the texts, and of the rare class.
#[derive(Debug, Default)]
struct Served {
    lost: f64,
    coverage: f64,
    rare_missed: f64,
}

impl Router {
    fn new(threshold: f64, settings: HoldSettings, seed: u64) -> Self {
        let cascade = cascade(Head::SingleLabel, &[threshold]);
        let hold = Hold::new(&promise(0.02, &[]), &cascade, settings);
        Self { hold, cascade, random: fastrand::Rng::with_seed(seed), news: Vec::new() }
    }

    fn threshold(&self) -> f32 {
        self.cascade.needed(0, None, self.hold.bar()) as f32
    }

    fn text(&mut self, traffic: Traffic) -> (Guess, usize) {
        let random = &mut self.random;
        let (sureness, class) = (0.5 + random.f32() / 2.0, random.usize(..2));
        if random.f32() < 0.01 {
            let answer = if random.f32() < traffic.rare_missed { class } else { RARE };
            return (Guess { answer, sureness }, RARE);
        }
        let differs = (random.f32() < (1.0 - sureness) * traffic.overconfidence)
            != (random.f32() < traffic.changed);
        (Guess { answer: class, sureness }, class ^ usize::from(differs))
    }

    /// Stops after so many texts, or audits.
    fn serve(&mut self, traffic: Traffic, most_texts: usize, most_audits: usize) -> Served {
        let (mut served, mut texts, mut audits, mut rare) = (Served::default(), 0, 0, 0.0);
        while texts < most_texts && audits < most_audits {
            let (threshold, mut batch, mut audited, mut degraded) =
                (self.threshold(), vec![], vec![], None);
            for _ in 0..50 {
                let (guess, answer) = self.text(traffic);
                let given = match guess.sureness > threshold {
                    true => Given::Cheaply,
                    false if traffic.teacher_answers => Given::ByTeacher(Some(answer)),
                    false => Given::Otherwise,
                };
                let lost =
                    f64::from(guess.answer != answer && !matches!(given, Given::ByTeacher(_)));
                served.lost += lost;
                served.coverage += f64::from(given == Given::Cheaply);
                served.rare_missed += lost * f64::from(answer == RARE);
                rare += f64::from(answer == RARE);
                if given == Given::Otherwise {
                    *degraded.get_or_insert(0.0) += lost;
                } else if given == Given::Cheaply && self.random.f32() < traffic.audit_share {
                    audited.push((guess, answer));
                }
                batch.push(Observed { guess: self.hold.guess(&self.cascade, &[guess]), given });
            }
            (texts, audits) = (texts + batch.len(), audits + audited.len());
            self.news.extend(self.hold.add_batch(batch.into_iter(), degraded));
            for (guess, answer) in audited {
                self.news.extend(self.hold.add_audit(guess, Some(answer)));
            }
        }
        let Served { lost, coverage, rare_missed } = served;
        let texts = texts as f64;
        Served { lost: lost / texts, coverage: coverage / texts, rare_missed: rare_missed / rare }
    }

    fn run(&mut self, traffic: Traffic, texts: usize) -> Served {
        self.serve(traffic, texts, usize::MAX)
    }
}

/// The threshold loses exactly the budget, which is the hardest case.
#[test]
fn a_million_unchanging_texts_raise_no_alarm() {
    let runs = (0..20).filter(|&seed| {
        let mut router = Router::new(0.8586, CERTIFIED, seed);
        let served = router.run(USUAL, 1_000_000);
        assert!(served.lost > 0.019 || !router.news.is_empty(), "{served:?}");
        !router.news.is_empty()
    });
    assert!(runs.count() <= 1);
}

#[test]
fn a_teacher_that_changes_a_fifth_of_its_answers_is_met_within_300_audits_and_let_go_again() {
    for (seed, (threshold, overconfidence)) in
        [(0.88, 1.0), (0.7, 0.15), (0.51, 0.06)].repeat(4).into_iter().enumerate()
    {
        let usual = Traffic { overconfidence, ..USUAL };
        let mut router = Router::new(threshold, CERTIFIED, seed as u64);
        router.run(usual, 200_000);
        let changed = Traffic { changed: 0.2, ..usual };
        router.serve(changed, 100_000, 300);
        assert!(router.hold.is_broken() && router.news.contains(&News::Broken(None)), "{seed}");
        let served = router.run(changed, 50_000);
        assert!(served.lost <= 0.02, "{seed}: {served:?}");

        router.run(usual, 20_000);
        let recovering = router.run(usual, 20_000).coverage;
        assert!(recovering > 1.2 * (1.0 - threshold), "{seed}: {recovering}");
        router.run(usual, 300_000);
        assert!(router.news.contains(&News::Mended(None)), "{seed}");
        assert_eq!((router.hold.is_broken(), router.threshold()), (false, threshold as f32));
    }
}

#[test]
fn a_slight_drift_is_met_too_and_keeps_most_of_its_coverage() {
    for seed in 0..5 {
        let (mut router, drifted) =
            (Router::new(0.88, CERTIFIED, seed), Traffic { overconfidence: 2.0, ..USUAL });
        router.serve(drifted, 2_000_000, 5_000);
        let served = router.run(drifted, 200_000);
        assert!(served.lost <= 0.02 && served.coverage > 0.14, "{seed}: {served:?}");
    }
}

#[test]
fn a_rare_class_that_is_lost_within_the_budget_raises_its_own_alarm() {
    let usual = Traffic { overconfidence: 0.02, ..USUAL };
    for seed in 0..5 {
        let (mut router, drifted) =
            (Router::new(0.6, CERTIFIED, seed), Traffic { rare_missed: 0.9, ..usual });
        router.run(usual, 100_000);
        router.run(drifted, 300_000);
        assert_eq!(router.news, [News::Broken(Some(RARE))]);
        let served = router.run(drifted, 200_000);
        assert!(served.rare_missed <= 0.11, "{seed}: {served:?}");
    }
}

#[test]
fn steering_holds_the_budget_through_drift_and_loosens_afterwards() {
    let drifted = Traffic { overconfidence: 5.0, ..USUAL };
    for seed in 0..3 {
        let mut router = Router::new(0.99, STEERING, seed);
        let thresholds = [USUAL, drifted, USUAL].map(|traffic| {
            router.run(traffic, 100_000);
            let lost = router.run(traffic, 300_000).lost;
            assert!((0.008..=0.021).contains(&lost), "seed {seed} lost {lost}");
            router.threshold()
        });
        assert!(thresholds[0] < thresholds[1] && thresholds[2] < thresholds[1], "{thresholds:?}");
    }
}

#[test]
fn steering_stays_within_its_bounds_and_does_not_loosen_without_audits() {
    let narrow = HoldSettings { steering: Some((0.6, 0.9)), ..STEERING };
    for (overconfidence, audit_share, bound) in
        [(0.0, 0.02, 0.6), (50.0, 0.02, 0.9), (0.0, 0.0, 0.8)]
    {
        let mut router = Router::new(0.8, narrow, 1);
        router.run(Traffic { overconfidence, audit_share, ..USUAL }, 50_000);
        assert_eq!(router.threshold(), bound);
    }
    assert_eq!(Router::new(0.1, STEERING, 1).threshold(), 0.6);
}

#[test]
fn an_outage_is_paid_back_afterwards_and_not_while_it_lasts() {
    let mut router = Router::new(0.9, STEERING, 3);
    router.run(USUAL, 200_000);
    let (usual, before) = (router.run(USUAL, 200_000).lost, router.threshold());
    let outage = Traffic { audit_share: 0.0, teacher_answers: false, ..USUAL };
    assert!(router.run(outage, 20_000).lost > 0.2);
    assert_eq!(router.threshold(), before);
    let repaying = router.run(USUAL, 80_000).lost;
    assert!(repaying < 0.7 * usual, "{repaying} after the outage, and {usual} before");
    router.run(USUAL, 300_000);
    assert!((0.01..=0.021).contains(&router.run(USUAL, 200_000).lost));
}
