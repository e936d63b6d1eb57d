//! More work than the fallback can take.

use std::time::{Duration, Instant};

use emb_gam_proto::v1::Route;
use futures_util::{StreamExt, stream};
use tonic::{Code, IntoRequest};

use super::harness::*;
use crate::support::{SST2_MODEL, bert_fallback};

/// Different texts, each of the model's full length and about this many bytes.
fn long_texts(count: usize, bytes: usize) -> Vec<String> {
    (0..count).map(|n| format!("{n} {}{}", "film ".repeat(510), " ".repeat(bytes - 2560))).collect()
}

#[test]
fn a_full_queue_refuses_at_once_and_the_dictionary_still_answers() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&remote(&[&fake.url]));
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
fn under_a_flood_memory_stays_flat_and_every_refusal_is_counted() {
    let site = Site::new();
    let replica = site.replica(&["--max-queued-texts", "32"]);
    let in_process = format!("{IN_PROCESS}  threads: 1\n  max_queued_texts: 32\n");
    for settings in [in_process, remote(&[&replica.url("gRPC")])] {
        let router = site.router(&(settings + DEGRADE));
        let warming = flood(&router, 300);
        let before = router.describe().memory_bytes;
        let answered = flood(&router, 1000);
        // The batches held 64 MB.
        let growth = router.describe().memory_bytes.saturating_sub(before);
        assert!(before > 0 && growth < 16 << 20, "it grew by {growth} bytes");
        let refused = router.metric("fallback_failures_total reason=overloaded");
        assert_eq!(refused, (1300 - warming - answered) as f64);
        assert!(refused > 0.0 && answered > 0);
    }
}

/// Whatever the model's speed, the deadline has time for 20 texts, and the batch has 400.
#[test]
fn a_batch_keeps_its_finished_part_and_one_behind_it_is_refused() {
    let site = Site::new();
    let flags = ["serve", "--model", SST2_MODEL, "--threads", "1", "--listen", "127.0.0.1:0"];
    let replica =
        Process::ready(bert_fallback().args(flags).env("RUST_LOG", "info,bert_fallback=debug"));
    let in_process = format!("{}  threads: 1\n", IN_PROCESS.replace("tiny-model", SST2_MODEL));
    let mut texts = long_texts(400, 2560);
    let timed = Instant::now();
    call_replica(&replica, texts[..4].to_vec(), None).unwrap();
    let deadline = timed.elapsed() * 5;
    texts[0] = UNSURE.into();
    for settings in [in_process, remote(&[&replica.url("gRPC")])] {
        let router = site.router(&(settings + DEGRADE));
        let hurried = || {
            let mut request = batch(&texts).into_request();
            request.set_timeout(deadline);
            request
        };
        let first = routes(&router.send(hurried()).unwrap().predictions);
        assert_eq!([first[0], first[399]], ["fallback", "degraded"]);
        assert_eq!(router.metric("fallback_failures_total reason=timed_out"), 1.0);

        let both = [router.begin(hurried()), router.begin(hurried())];
        let mut starts =
            both.map(|one| routes(&RUNTIME.block_on(one).unwrap().unwrap().predictions)[0]);
        starts.sort();
        assert_eq!(starts, ["degraded", "fallback"]);
        assert_eq!(router.metric("fallback_failures_total reason=overloaded"), 1.0);
    }
    let alone = call_replica(&replica, texts, Some(deadline));
    assert_eq!(alone.unwrap_err().code(), Code::DeadlineExceeded);
}

#[test]
fn a_slow_upload_counts_against_the_deadline() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&degrading(&[&fake.url]));
    fake.delay_calls(Duration::from_secs(30));
    // One text of one letter, in gRPC's frame.
    let body = stream::once(async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        std::io::Result::Ok(b"\0\0\0\0\x03\x0a\x01z".to_vec())
    });
    let call = raw_classify(&router.process, reqwest::Body::wrap_stream(body));
    let reply = RUNTIME.block_on(async { call.header("grpc-timeout", "3S").send().await }).unwrap();
    assert_eq!(reply.headers().get("grpc-status"), None);
    assert_eq!(router.metric("texts_total route=degraded"), 1.0);
}

#[test]
fn an_llms_finished_calls_are_kept_and_a_lone_text_passes_a_batch() {
    let (site, llm) = (Site::new(), Llm::start());
    let settings = format!(
        "dictionary: d.egam\nthreshold: 0.9\n{}{DEGRADE}  max_concurrent_calls: 2\n",
        llm.settings()
    );
    let router = site.router(&format!("{settings}  timeout_seconds: 3"));
    llm.log().is_holding = true;
    assert_eq!(routes(&router.classify(&["slow", UNSURE])), ["degraded", "fallback"]);

    let router = site.router(&format!("{settings}  max_calls_per_minute: 600"));
    llm.log().calls.clear();
    let many = router.begin(batch(&(0..30).map(|n| format!("fine {n}")).collect::<Vec<_>>()));
    eventually("the batch has begun", || !llm.log().calls.is_empty());
    let mut hurried = batch(&["fine a", "fine b"]).into_request();
    hurried.set_timeout(Duration::from_secs(1));
    assert_eq!(routes(&router.send(hurried).unwrap().predictions), ["degraded"; 2]);
    assert_eq!(router.metric("fallback_failures_total reason=overloaded"), 1.0);
    assert_eq!(routes(&router.classify(&[UNSURE])), ["fallback"]);
    assert!(!many.is_finished());
}
