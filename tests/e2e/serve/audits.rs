//! Second opinions, the live curve, and the threshold that holds a budget.

use std::time::Instant;

use tonic::Code;

use super::harness::*;

/// `twisted` of 100 sure texts get another label from the fake.
fn sure_texts(twisted: usize) -> Vec<&'static str> {
    (0..100).map(|n| if n < twisted { "great twist" } else { SURE }).collect()
}

#[track_caller]
fn all_are_stood_for(router: &Router, texts: f64) {
    eventually("the audits are in", || (router.metric("agreement_total") - texts).abs() < 1e-6);
}

#[test]
fn the_curve_covers_thresholds_that_are_not_in_force() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&format!("{}audit: {{ share: 1 }}", remote(&[&fake.url])));
    // Confidences of 0.622, 0.881, 0.953 and 0.982, and a disagreement at each but the third.
    let texts = ["fine", "fine twist", "good twist", "bad", "great", "great", "great twist"];
    router.classify(&texts);
    all_are_stood_for(&router, 7.0);
    for (threshold, above, disagreeing) in
        [(0.0, 7.0, 3.0), (0.7, 5.0, 2.0), (0.9, 4.0, 1.0), (0.96, 3.0, 1.0), (0.99, 0.0, 0.0)]
    {
        let at = |name: &str| router.metric(&format!("curve_{name}_total threshold={threshold}"));
        assert_eq!((at("texts"), at("disagreements")), (above, disagreeing), "at {threshold}");
    }
    assert_eq!(router.metric("disagreements_total"), 1.0);
    assert_eq!((router.metric("unknown_words_total"), router.metric("words_total")), (3.0, 10.0));
    assert_eq!(fake.calls(false).len(), 1, "audits must not be sent as requests");
}

#[test]
fn audits_never_hold_up_an_answer_and_outlast_an_overload() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&format!("{}audit: {{ share: 1 }}", remote(&[&fake.url])));
    fake.hold_calls(true);
    router.classify(&[SURE]);
    eventually("the audit is under way", || fake.calls_under_way() == 1);
    assert_eq!(routes(&router.classify(&["great twist"])), ["dictionary"]);

    fake.fail_with(Some(Code::ResourceExhausted));
    fake.hold_calls(false);
    eventually("it is tried again", || fake.calls(true).len() >= 2);
    fake.fail_with(None);
    all_are_stood_for(&router, 2.0);
    assert_eq!(router.metric("disagreements_total"), 1.0);
}

#[test]
fn audits_keep_to_their_rate_and_still_stand_for_every_answer() {
    let (site, fake) = (Site::new(), Fake::start());
    let audit = "audit: { share: 0.5, max_per_second: 40 }";
    let router = site.router(&format!("{}{audit}", remote(&[&fake.url])));
    let started = Instant::now();
    router.classify(&sure_texts(30).repeat(20));
    all_are_stood_for(&router, 2000.0);

    // One round holds five seconds' worth, and its last call is not waited out.
    let checked =
        ["agreed", "disagreed"].map(|o| router.metric(&format!("audits_total outcome={o}")));
    assert_eq!(checked[0] + checked[1], 200.0);
    assert!(started.elapsed().as_secs_f64() >= (200.0 - 16.0) / 40.0);
    assert!(router.metric("audits_total outcome=shed") > 600.0);
    // Five standard deviations.
    assert!((router.metric("disagreements_total") - 600.0).abs() < 320.0);
}

#[test]
fn the_threshold_tightens_under_drift_and_loosens_afterwards() {
    let (site, fake) = (Site::new(), Fake::start());
    let budget = "max_disagreement: 0.05\nthreshold_bounds: { min: 0.6, max: 0.995 }\n\
                  audit: { share: 1, max_per_second: 100000, window_texts: 500 }";
    let router = site.router(&format!("{}{budget}", remote(&[&fake.url])));
    let settles_at = |threshold: f32, twisted| {
        eventually(&format!("the threshold is {threshold}"), || {
            router.send(batch(&sure_texts(twisted))).unwrap().threshold == threshold
        });
    };
    settles_at(0.6, 0);
    settles_at(0.99, 30);
    assert_eq!(routes(&router.classify(&["great twist"])), ["fallback"]);
    assert_eq!((router.metric("threshold"), router.metric("max_disagreement")), (0.99, 0.05));
    settles_at(0.6, 0);
}

#[test]
fn audits_go_on_behind_a_queue_shorter_than_their_calls() {
    let site = Site::new();
    let audit = "audit: { share: 1, max_per_second: 1000 }";
    let router = site.router(&format!("{IN_PROCESS}  max_queued_texts: 8\n{audit}"));
    router.classify(&(0..100).map(|n| format!("great {n}")).collect::<Vec<_>>());
    all_are_stood_for(&router, 100.0);
}

#[test]
fn an_outage_is_charged_by_what_the_teacher_said_before_it() {
    let (site, fake) = (Site::new(), Fake::start());
    let audit = "audit: { share: 1, max_per_second: 100000 }";
    let router = site.router(&format!("{}{audit}", degrading(&[&fake.url])));
    // The dictionary claims to be wrong on 38% and 2% of these, and is on 10% and 20%.
    let unsure = (0..100).map(|n| if n % 10 == 0 { "fine twist" } else { UNSURE });
    let texts: Vec<_> = unsure.chain(sure_texts(20)).collect::<Vec<_>>().repeat(5);
    router.classify(&texts);
    all_are_stood_for(&router, 1000.0);
    assert_eq!(router.metric("disagreements_total"), 100.0);

    fake.fail_with(Some(Code::Unavailable));
    router.classify(&texts);
    assert!((router.metric("tier_disagreements_total route=degraded") - 50.0).abs() < 3.0);
    eventually("the cheap answers are charged too", || {
        (router.metric("disagreements_total") - 250.0).abs() < 8.0
    });
}
