//! Replicas that die, hang, fail or change, and servers that are told to stop.

use std::time::Duration;

use emb_gam_proto::v1::Route;
use tonic::{Code, IntoRequest};

use super::harness::*;
use crate::support::tiny_model;

/// Fails on any answer but the one that the router gives each text now.
fn checked_load(router: &Router) -> Load {
    let expected = router.classify(&traffic());
    assert!(expected.iter().all(|answer| answer.route() != Route::Degraded));
    Load::start(router, move |picks, response| {
        for (&pick, got) in picks.iter().zip(&response.predictions) {
            let expected = &expected[pick];
            assert_eq!((&got.label, got.route), (&expected.label, expected.route));
            assert!((got.confidence - expected.confidence).abs() < 1e-4);
        }
    })
}

fn restart(site: &Site, url: &str) -> Process {
    Process::ready(&mut site.replica_command(url.trim_start_matches("http://")))
}

#[test]
fn no_request_fails_while_one_replica_is_healthy() {
    let site = Site::new();
    let (first, second) = (site.replica(&[]), site.replica(&[]));
    let urls = [first.url("gRPC"), second.url("gRPC")];
    let settings = remote(&[&urls[0], &urls[1]]);
    let router = site.router(&settings);
    let load = checked_load(&router);
    let settles_at = |state: &str, replicas| {
        router.reaches(&format!("fallback_replicas state={state}"), replicas);
        load.sees_more_answers(30);
    };
    settles_at("healthy", 2.0);

    first.signal("KILL");
    settles_at("down", 1.0);
    let mut first = restart(&site, &urls[0]);
    settles_at("healthy", 2.0);

    second.signal("STOP");
    settles_at("hung", 1.0);
    second.signal("CONT");
    settles_at("healthy", 2.0);

    // Calls are certain to be lost with a replica that was stopped before it was killed.
    second.signal("STOP");
    router.reaches("fallback_replicas state=slow", 1.0);
    drop(second);
    let _second = restart(&site, &urls[1]);
    settles_at("healthy", 2.0);

    first.signal("TERM");
    assert!(first.exit_status().success());
    settles_at("down", 1.0);

    load.finish();
    assert!(router.metric("fallback_retries_total") >= 2.0);
    assert_eq!(router.metric("fallback_failures_total"), 0.0);
}

#[test]
fn with_no_replica_the_yaml_chooses_between_degraded_and_unavailable() {
    let site = Site::new();
    let replica = site.replica(&[]);
    let url = replica.url("gRPC");
    let degrading = site.router(&degrading(&[&url]));
    let elsewhere = Site::new();
    let refusing = elsewhere.router(&remote(&[&url]));
    drop(replica);

    let answers = degrading.classify(&[SURE, UNSURE]);
    assert_eq!(routes(&answers), ["dictionary", "degraded"]);
    assert_eq!((&*answers[1].label, (answers[1].confidence * 1e3).round()), ("POSITIVE", 622.0));
    assert_eq!(degrading.metric("texts_total route=degraded"), 1.0);
    assert!(degrading.is_serving());

    assert_eq!(refusing.send(batch(&[SURE, UNSURE])).unwrap_err().code(), Code::Unavailable);
    assert_eq!(refusing.post("/predict").body(r#"{"inputs": "x"}"#).send().unwrap().status(), 503);
    assert_eq!(routes(&refusing.classify(&[SURE])), ["dictionary"]);

    let _replica = restart(&site, &url);
    eventually("it is readmitted", || routes(&degrading.classify(&[UNSURE])) == ["fallback"]);
}

#[test]
fn a_call_to_the_only_replica_ends_when_it_hangs() {
    let site = Site::new();
    let replica = site.replica(&[]);
    let settings = degrading(&[&replica.url("gRPC")]);
    let router = site.router(&format!("{settings}  hung_after_seconds: 0.5"));
    replica.signal("STOP");
    assert_eq!(routes(&router.classify(&[UNSURE])), ["degraded"]);
    assert_eq!(router.metric("fallback_failures_total reason=unavailable"), 1.0);
}

#[test]
fn a_replica_with_other_labels_is_not_used() {
    let (site, other) = (Site::new(), Site::new());
    tiny_model(&other.path(""), &["ham", "spam"]);
    let (right, wrong) = (site.replica(&[]), other.replica(&[]));
    let router = site.router(&degrading(&[&wrong.url("gRPC"), &right.url("gRPC")]));
    router.reaches("fallback_replicas state=wrong_labels", 1.0);
    router.process.logs("spam");
    let load = checked_load(&router);
    load.sees_more_answers(30);
    load.finish();

    let url = right.url("gRPC");
    drop(right);
    let _impostor = restart(&other, &url);
    assert_eq!(routes(&router.classify(&[UNSURE])), ["degraded"]);
    router.reaches("fallback_replicas state=wrong_labels", 2.0);
}

#[test]
fn the_least_loaded_replica_is_chosen_and_a_failure_is_retried_once() {
    let (site, fakes) = (Site::new(), [(); 3].map(|()| Fake::start()));
    let urls = fakes.each_ref().map(|fake| fake.url.as_str());
    let router = site.router(&remote(&urls));
    router.reaches("fallback_replicas state=healthy", 3.0);
    let calls = || fakes.each_ref().map(|fake| fake.calls(false).len());

    fakes.iter().for_each(|fake| fake.hold_calls(true));
    let mut waiting = Vec::new();
    for sent in 1..=12 {
        waiting.push(router.begin(batch(&[UNSURE])));
        eventually("the call has arrived", || calls().iter().sum::<usize>() >= sent);
    }
    assert_eq!(calls(), [4, 4, 4]);

    fakes[0].fail_with(Some(Code::Internal));
    fakes.iter().for_each(|fake| fake.hold_calls(false));
    for answer in waiting {
        assert_eq!(routes(&RUNTIME.block_on(answer).unwrap().unwrap().predictions), ["fallback"]);
    }
    assert_eq!(router.metric("fallback_retries_total"), 4.0);

    fakes.iter().for_each(|fake| fake.fail_with(Some(Code::Internal)));
    assert_eq!(router.send(batch(&[UNSURE])).unwrap_err().code(), Code::Internal);
    assert_eq!(calls().iter().sum::<usize>(), 12 + 4 + 2);
}

#[test]
fn work_is_dropped_when_its_caller_leaves_or_runs_out_of_time() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&degrading(&[&fake.url]));
    fake.hold_calls(true);
    let leaving = router.begin(batch(&[UNSURE]));
    eventually("the call has arrived", || fake.calls_under_way() == 1);
    leaving.abort();
    eventually("the call is dropped", || fake.calls_under_way() == 0);
    router.reaches("requests_total outcome=cancelled", 1.0);

    let mut hurried = batch(&[UNSURE]).into_request();
    hurried.set_timeout(Duration::from_millis(2500));
    assert_eq!(routes(&router.send(hurried).unwrap().predictions), ["degraded"]);
    eventually("the call is dropped", || fake.calls_under_way() == 0);

    let strict = "  timeout_seconds: 0.05";
    let router = site.router(&format!("{}{strict}", remote(&[&fake.url])));
    assert_eq!(router.send(batch(&[UNSURE])).unwrap_err().code(), Code::DeadlineExceeded);
}

#[test]
fn sigterm_closes_the_ports_and_finishes_the_requests_under_way() {
    let (site, fake) = (Site::new(), Fake::start());
    let mut router = site.router(&remote(&[&fake.url]));
    fake.hold_calls(true);
    let over_grpc = router.begin(batch(&[UNSURE]));
    let post = router.post("/predict").body(r#"{"inputs": "fine"}"#);
    let over_http = std::thread::spawn(|| post.send().unwrap());
    eventually("both calls have arrived", || fake.calls_under_way() == 2);

    router.process.signal("TERM");
    for protocol in ["gRPC", "HTTP"] {
        let address = router.process.address(protocol);
        eventually("the port is closed", || std::net::TcpStream::connect(&address).is_err());
    }
    fake.hold_calls(false);
    assert_eq!(routes(&RUNTIME.block_on(over_grpc).unwrap().unwrap().predictions), ["fallback"]);
    let routes = over_http.join().unwrap().headers()["x-embgam-routes"].clone();
    assert_eq!(routes, "dictionary=0, fallback=1, degraded=0");
    assert!(router.process.exit_status().success());
}

#[test]
fn a_replica_finishes_its_calls_after_sigterm() {
    let site = Site::new();
    let mut replica = Process::ready(
        site.replica_command("127.0.0.1:0").env("RUST_LOG", "bert_fallback=debug,emb_gam=info"),
    );
    let router = site.router(&remote(&[&replica.url("gRPC")]));
    let slow: Vec<String> = (0..100).map(|n| format!("{n} {}", "film ".repeat(500))).collect();
    let answer = router.begin(batch(&slow));
    replica.logs("texts=100");
    replica.signal("TERM");
    router.process.logs("is draining");
    assert_eq!(routes(&RUNTIME.block_on(answer).unwrap().unwrap().predictions), ["fallback"; 100]);
    assert!(replica.exit_status().success());
}
