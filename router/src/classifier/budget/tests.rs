use super::*;
use crate::metrics::buckets::bucket_of;

const BUDGET: Budget = Budget {
    max_disagreement: 0.02,
    min_threshold: 0.6,
    max_threshold: 0.995,
    window_texts: 50_000.0,
};

/// Confidence is uniform, and the fallback disagrees `overconfidence` times as often as it claims.
#[derive(Clone, Copy)]
struct Traffic {
    overconfidence: f32,
    audit_share: f64,
    fallback_answers: bool,
}

const USUAL: Traffic = Traffic { overconfidence: 1.0, audit_share: 0.02, fallback_answers: true };

/// Returns the true share of texts answered otherwise than by the fallback.
fn run(controller: &Controller, traffic: Traffic, texts: usize) -> f64 {
    let mut lost = 0;
    for _ in 0..texts / 100 {
        let (threshold, mut forwarded, mut audits) = (controller.threshold(), vec![], vec![]);
        for _ in 0..100 {
            let confidence = 0.5 + fastrand::f32() / 2.0;
            let agreed = fastrand::f32() >= (1.0 - confidence) * traffic.overconfidence;
            if confidence <= threshold {
                forwarded.push((bucket_of(confidence), agreed));
                continue;
            }
            lost += usize::from(!agreed);
            if fastrand::f64() < traffic.audit_share {
                audits.push((bucket_of(confidence), agreed));
            }
        }
        let unsure = forwarded.len();
        let degraded = (!traffic.fallback_answers)
            .then(|| forwarded.drain(..).filter(|(_, agreed)| !agreed).count());
        lost += degraded.unwrap_or(0);
        let degraded = degraded.map(|losses| losses as f64);
        controller.add_batch(100 - unsure, unsure, forwarded.into_iter(), degraded);
        audits.into_iter().for_each(|(bucket, agreed)| controller.add_audit(bucket, agreed));
    }
    lost as f64 / texts as f64
}

#[test]
fn it_holds_the_budget_through_drift_and_loosens_afterwards() {
    let drifted = Traffic { overconfidence: 5.0, ..USUAL };
    for seed in 0..3 {
        fastrand::seed(seed);
        let controller = Controller::new(BUDGET, 0.99);
        let mut thresholds = Vec::new();
        for traffic in [USUAL, drifted, USUAL] {
            run(&controller, traffic, 100_000);
            let lost = run(&controller, traffic, 300_000);
            assert!((0.008..=0.021).contains(&lost), "seed {seed} lost {lost}");
            thresholds.push(controller.threshold());
        }
        assert!(thresholds[0] < thresholds[1] && thresholds[2] < thresholds[1], "{thresholds:?}");
    }
}

#[test]
fn it_still_moves_when_most_audits_are_shed() {
    fastrand::seed(4);
    let controller = Controller::new(BUDGET, 0.99);
    controller.set_pace(0.05);
    let thinned = Traffic { audit_share: 0.05 * USUAL.audit_share, ..USUAL };
    run(&controller, thinned, 1_500_000);
    let lost = run(&controller, thinned, 500_000);
    assert!((0.008..=0.021).contains(&lost), "{lost}");
}

#[test]
fn it_stays_within_its_bounds() {
    fastrand::seed(1);
    for (overconfidence, bound) in [(0.0, 0.6), (50.0, 0.9)] {
        let controller = Controller::new(Budget { max_threshold: 0.9, ..BUDGET }, 0.8);
        run(&controller, Traffic { overconfidence, ..USUAL }, 50_000);
        assert_eq!(controller.threshold(), bound);
    }
    assert_eq!(Controller::new(BUDGET, 0.1).threshold(), 0.6);
}

#[test]
fn it_does_not_loosen_without_audits() {
    fastrand::seed(2);
    let controller = Controller::new(BUDGET, 0.9);
    run(&controller, Traffic { overconfidence: 0.0, audit_share: 0.0, ..USUAL }, 100_000);
    assert_eq!(controller.threshold(), 0.9);
}

#[test]
fn an_outage_is_paid_back_afterwards_and_not_while_it_lasts() {
    fastrand::seed(3);
    let controller = Controller::new(BUDGET, 0.9);
    run(&controller, USUAL, 200_000);
    let (usual, before) = (run(&controller, USUAL, 200_000), controller.threshold());
    let outage = Traffic { audit_share: 0.0, fallback_answers: false, ..USUAL };
    assert!(run(&controller, outage, 20_000) > 0.2);
    assert_eq!(controller.threshold(), before);
    let repaying = run(&controller, USUAL, 80_000);
    assert!(repaying < 0.7 * usual, "{repaying} after the outage, and {usual} before");
    run(&controller, USUAL, 300_000);
    assert!((0.012..=0.021).contains(&run(&controller, USUAL, 200_000)));
}
