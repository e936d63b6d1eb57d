//! Learning from past answers alone, and abstaining.

use emb_gam_proto::v1::{ClassifyRequest, FeedbackRequest, Outcome, Route};
use serde_json::json;

use super::harness::*;

const LEARN: &str = "learn --data log.jsonl --logged-labels --config router.yaml --cache-dir cache \
                     --embedder tiny-model";

/// The reply to a text with "ramble" was no label.
fn site_with_log(ramblers: f64) -> Site {
    let site = Site::new();
    let rows = sentences(1200, &[("bad", 0.5), ("ramble", ramblers)], 1).into_iter().map(|text| {
        let label = if Fake::is_negative(&text) { "Negative" } else { "positive" };
        format!("{}\n", json!({"label": (!text.contains("ramble")).then_some(label), "text": text}))
    });
    site.write("log.jsonl", &rows.collect::<String>());
    site
}

#[test]
fn with_no_teacher_it_abstains_and_still_gives_its_best_guess() {
    let site = site_with_log(0.0);
    site.run(LEARN);
    assert_mentions(&site.read("router.yaml"), &["on_unsure: abstain"]);
    let router = site.router(&site.read("router.yaml"));
    let request =
        ClassifyRequest { explain: true, ..batch(&["the film was very bad and the plot", ""]) };
    let answers = router.send(request).unwrap().predictions;
    assert_eq!((&*answers[0].label, answers[1].route()), ("Negative", Route::Abstained));
    assert!(!answers[1].label.is_empty() && answers[1].explanation.is_some());

    let outcomes = vec![Outcome {
        receipt: answers[1].receipt,
        label: answers[1].label.clone(),
        ..Outcome::default()
    }];
    RUNTIME
        .block_on(router.client().feedback(FeedbackRequest { outcomes, classifier: String::new() }))
        .unwrap();
    let counts =
        ["texts_total route=abstained", "feedback_total route=abstained correct=true", "certified"];
    assert_eq!(counts.map(|name| router.metric(name)), [1.0; 3]);
}

#[test]
fn a_cheap_answer_to_a_reply_that_was_no_label_is_a_loss_and_the_teacher_is_not_called() {
    let (site, llm) = (site_with_log(0.2), Llm::start());
    site.configure(&llm.settings());
    let learned = site.json_lines(&format!("{LEARN} --no-student")).remove(0);
    assert!(learned["coverage"].as_f64().unwrap() < 0.8, "{learned}");
    let eval = "eval --config router.yaml --data log.jsonl --logged-labels";
    let found = site.json_lines(eval).remove(0);
    assert!(found["dictionary_agreement"].as_f64().unwrap() < 0.85, "{found}");
    assert!(llm.log().calls.is_empty());
    assert_eq!(site.serve().metric("certified"), 1.0);
}

#[test]
fn fit_needs_no_classifier() {
    let site = site_with_log(0.0);
    for flags in ["--method tf-idf", "--embedder tiny-model --cache-dir cache"] {
        let fitted =
            site.json_lines(&format!("fit --train log.jsonl --out new.egam {flags}")).remove(0);
        assert_eq!(fitted["labels"], json!(["Negative", "positive"]));
        assert_eq!(site.json_lines("classify --dictionary new.egam bad")[0]["label"], "Negative");
    }
}
