//! `ClassifyStream`.

use emb_gam_proto::v1::{ClassifyStreamRequest, ClassifyStreamResponse};
use futures_util::{StreamExt, stream};
use tonic::{Code, Streaming};

use super::harness::*;

/// Sends every batch without waiting, and leaves the stream open.
fn open(router: &Router, batches: &[&[&str]]) -> Streaming<ClassifyStreamResponse> {
    let message =
        |texts: &&[&str]| ClassifyStreamRequest { texts: batch(texts).texts, ..Default::default() };
    let messages: Vec<_> = batches.iter().map(message).collect();
    let messages = stream::iter(messages).chain(stream::pending());
    RUNTIME.block_on(router.client().classify_stream(messages)).unwrap().into_inner()
}

fn next_routes(answers: &mut Streaming<ClassifyStreamResponse>) -> Result<Vec<&'static str>, Code> {
    let answer = RUNTIME.block_on(answers.message()).map_err(|status| status.code())?;
    Ok(routes(&answer.unwrap().predictions))
}

#[test]
fn batches_are_worked_on_together_and_answered_in_order() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&remote(&[&fake.url]));
    fake.hold_calls(true);
    let too_many = [SURE; 2049];
    let mut answers = open(&router, &[&[UNSURE], &[SURE], &[SURE, UNSURE], &[], &too_many]);
    eventually("both calls have arrived", || fake.calls(false).len() == 2);
    fake.hold_calls(false);
    for expected in [&["fallback"][..], &["dictionary"], &["dictionary", "fallback"], &[]] {
        assert_eq!(next_routes(&mut answers).unwrap(), expected);
    }
    assert_eq!(next_routes(&mut answers), Err(Code::InvalidArgument));
}

#[test]
fn a_drain_answers_what_a_stream_has_sent_and_then_ends_it() {
    let (site, fake) = (Site::new(), Fake::start());
    let mut router = site.router(&remote(&[&fake.url]));
    fake.hold_calls(true);
    let mut answers = open(&router, &[&[UNSURE]]);
    eventually("the call has arrived", || fake.calls_under_way() == 1);
    router.process.signal("TERM");
    router.process.logs("draining");
    fake.hold_calls(false);
    assert_eq!(next_routes(&mut answers).unwrap(), ["fallback"]);
    assert_eq!(next_routes(&mut answers), Err(Code::Unavailable));
    assert!(router.process.exit_status().success());
}
