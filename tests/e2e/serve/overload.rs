//! More work than the fallback can take.

use emb_gam_proto::v1::Route;
use futures_util::{StreamExt, stream};
use tonic::Code;

use super::harness::*;

/// Different texts, each of the model's full length and about this many bytes.
fn long_texts(count: usize, bytes: usize) -> Vec<String> {
    (0..count).map(|n| format!("{n} {}{}", "film ".repeat(510), " ".repeat(bytes - 2560))).collect()
}

#[test]
fn a_full_queue_refuses_at_once_and_the_dictionary_still_answers() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&format!("{}  on_failure: refuse", remote(&[&fake.url])));
    fake.fail_with(Some(Code::ResourceExhausted));
    assert_eq!(router.send(batch(&[UNSURE])).unwrap_err().code(), Code::ResourceExhausted);
    assert_eq!(router.post("/predict").body(r#"{"inputs": "x"}"#).send().unwrap().status(), 429);

    // A replica that takes every call and answers none must not fill the router's memory.
    fake.fail_with(None);
    fake.hold_calls(true);
    let large = batch(&long_texts(60, 60_000));
    let mut waiting = Vec::new();
    let refused = loop {
        let answer = router.begin(large.clone());
        eventually("it is held or refused", || {
            answer.is_finished() || fake.calls_under_way() > waiting.len()
        });
        if answer.is_finished() {
            break RUNTIME.block_on(answer).unwrap();
        }
        waiting.push(answer);
        assert!(waiting.len() < 20, "more than 64 MiB is waiting");
    };
    assert_eq!(refused.unwrap_err().code(), Code::ResourceExhausted);
    assert_eq!(routes(&router.classify(&[SURE])), ["dictionary"]);

    fake.hold_calls(false);
    for answer in waiting {
        RUNTIME.block_on(answer).unwrap().unwrap();
    }
    assert_eq!(routes(&router.classify(&[UNSURE])), ["fallback"]);
}

/// Sends batches, 32 at a time, and returns how many the fallback answered.
fn flood(router: &Router, batches: usize) -> usize {
    let request = batch(&long_texts(8, 8000));
    let answers = stream::iter(0..batches).map(|_| router.begin(request.clone()));
    let answered = answers.buffer_unordered(32).fold(0, async |answered, response| {
        answered + usize::from(response.unwrap().unwrap().predictions[0].route() == Route::Fallback)
    });
    RUNTIME.block_on(answered)
}

#[test]
fn at_ten_times_capacity_memory_stays_flat() {
    let site = Site::new();
    let replica = site.replica(&["--max-queued-texts", "32"]);
    let in_process = format!("{IN_PROCESS}  threads: 1\n  max_queued_texts: 32");
    for settings in [in_process, remote(&[&replica.url("gRPC")])] {
        let router = site.router(&settings);
        flood(&router, 300);
        let before = router.describe().memory_bytes;
        let answered = flood(&router, 1000);
        assert!((1..=100).contains(&answered), "{answered} of 1000 is not ten times capacity");
        // The batches held 64 MB.
        let growth = router.describe().memory_bytes.saturating_sub(before);
        assert!(before > 0 && growth < 16 << 20, "it grew by {growth} bytes");
        assert!(router.metric("fallback_failures_total reason=overloaded") >= 900.0);
    }
}
