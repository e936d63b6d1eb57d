//! Reasons from both routes, placed in the text as it was sent.

use emb_gam_proto::v1::{ClassifyRequest, Prediction};

use super::harness::*;

fn explained(router: &Router, texts: &[&str]) -> Vec<Prediction> {
    router.send(ClassifyRequest { explain: true, ..batch(texts) }).unwrap().predictions
}

#[test]
fn contributions_point_into_the_text_and_add_up_to_the_margin() {
    let site = Site::new();
    let router = site.router(ALONE);
    let text = "🎬 Café: NOT  Good!";
    let why = explained(&router, &[text]).remove(0).explanation.unwrap();
    let parts: Vec<_> = (why.contributions.iter())
        .map(|part| (&*part.ngram, &text[part.start as usize..part.end as usize], part.weight))
        .collect();
    assert_eq!(parts, [("not good", "NOT  Good", 5.0), ("good", "Good", -2.0)]);
    assert_eq!((why.margin, why.temperature, &*why.runner_up), (3.0, 1.0, "POSITIVE"));
    assert_eq!(router.classify(&[text])[0].explanation, None);
}

#[test]
fn either_kind_of_fallback_gives_the_same_word_importances() {
    let site = Site::new();
    let replica = site.replica(&[]);
    let text = "Café: a FINE plot";
    let [local, distant] =
        [IN_PROCESS.to_owned(), remote(&[&replica.url("gRPC")])].map(|settings| {
            let [unsure, sure] =
                explained(&site.router(&settings), &[text, SURE]).try_into().unwrap();
            assert!(unsure.explanation.is_none() && sure.saliency.is_none());
            let saliency = unsure.saliency.unwrap();
            assert_eq!(saliency.label, unsure.label);
            saliency.words
        });
    let spans: Vec<&str> = local.iter().map(|w| &text[w.start as usize..w.end as usize]).collect();
    assert_eq!(spans, ["Café", ":", "a", "FINE", "plot"]);
    assert!(local.iter().all(|word| word.importance != 0.0));
    assert_eq!(local, distant);
}

#[test]
fn a_fallback_that_cannot_explain_still_answers() {
    let (site, fake) = (Site::new(), Fake::start());
    let answers = explained(&site.router(&remote(&[&fake.url])), &[UNSURE]);
    assert_eq!((routes(&answers), &answers[0].saliency), (vec!["fallback"], &None));
}
