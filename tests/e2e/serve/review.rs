//! The review queue, corrections, and the operator's token.

use std::os::unix::fs::PermissionsExt;

use emb_gam_proto::v1::{FeedbackRequest, Outcome};
use serde_json::{Value, json};
use tonic::{Code, IntoRequest};

use super::harness::*;

const CAPTURE: &str = "capture: { directory: kept, sample_share: 1 }\n";
const QUICK_AUDITS: &str = "audit: { share: 1, max_per_second: 100000 }\n";
const LEARN: &str =
    "learn --config router.yaml --cache-dir cache --embedder tiny-model --no-student";
/// The dictionary is sure that this is positive, and the teacher says otherwise.
const TWISTED: &str = "a great twist";

fn operator(site: &Site) -> String {
    site.read("router.operator-token").trim().to_owned()
}

fn post(router: &Router, token: &str, path: &str, body: Value) -> (u16, Value) {
    let reply = router.post(path).bearer_auth(token).json(&body).send().unwrap();
    (reply.status().as_u16(), reply.json().unwrap())
}

fn waiting(site: &Site, router: &Router) -> Vec<Value> {
    post(router, &operator(site), "/review", json!({})).1["texts"].as_array().unwrap().clone()
}

#[track_caller]
fn correct<T: AsRef<str>>(
    site: &Site,
    router: &Router,
    texts: &[T],
    label: impl Fn(&str) -> Value,
) {
    let outcomes =
        texts.iter().map(|text| json!({"text": text.as_ref(), "label": label(text.as_ref())}));
    let body = json!({"outcomes": Vec::from_iter(outcomes)});
    let (status, reply) = post(router, &operator(site), "/feedback", body);
    assert_eq!(status, 200, "{reply}");
}

fn answer(router: &Router, text: &str) -> (&'static str, String) {
    let answer = router.classify(&[text]).remove(0);
    (answer.route().name(), answer.label)
}

#[test]
fn a_correction_outranks_the_teacher_at_once_everywhere_and_for_good() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&format!("{CAPTURE}{QUICK_AUDITS}{}", remote(&[&fake.url])));
    let other = site.serve();
    router.classify(&[SURE, TWISTED, UNSURE, "poison", TWISTED]);
    eventually("both doubts wait", || waiting(&site, &other).len() == 2);
    let texts = waiting(&site, &router);
    let shown = ["text", "reason", "times", "given", "teacher"].map(|key| &texts[0][key]);
    assert_eq!(json!(shown), json!([TWISTED, "disagreed", 2, ["POSITIVE"], ["NEGATIVE"]]));
    assert_eq!(texts[0]["reasons"]["pieces"][2], json!(["great", 1.0]));
    assert_eq!([&texts[1]["text"], &texts[1]["reason"]], ["poison", "unanswered"]);

    let counts = |router: &Router| {
        ["audits_total", "disagreements_total", "captured_texts_total"].map(|it| router.metric(it))
    };
    let before = (counts(&router), fake.calls(false).len());
    correct(&site, &router, &[TWISTED, "poison", "bad"], |_| json!("positive"));
    let answers = router.classify(&["bad", TWISTED, "poison"]);
    assert!(
        answers.iter().all(|it| it.label == "POSITIVE") && routes(&answers) == ["corrected"; 3]
    );
    assert!(waiting(&site, &router).is_empty());
    eventually("the other router follows", || {
        let (_, tried) = post(&other, "", "/ui/try", json!({"text": TWISTED}));
        tried["route"] == "corrected"
    });
    assert_eq!((counts(&router), fake.calls(false).len()), before);
    assert_eq!(other.status()["texts"], 0);

    correct(&site, &router, &["bad"], |_| Value::Null);
    drop((router, other));
    site.write("fixes.csv", &format!("text,label\n{UNSURE},negative\n{TWISTED},\n"));
    assert_mentions(&site.run("correct --config router.yaml --input fixes.csv").0, &["Stored 1 "]);
    let router = site.serve();
    let answers = router.classify(&[TWISTED, "bad", UNSURE, SURE]);
    assert_eq!(routes(&answers), ["corrected", "dictionary", "corrected", "dictionary"]);
    assert_eq!([&answers[0].label, &answers[2].label], ["POSITIVE", "NEGATIVE"]);

    site.write("fixes.csv", "text,label\nsome film,negative\nanother film,neutral\n");
    site.assert_refuses("correct --config router.yaml --input fixes.csv", &["neutral"]);
    let mixed =
        json!({"outcomes": [{"text": "some film", "label": 0}, {"text": "x", "label": "?"}]});
    assert_eq!(post(&router, &operator(&site), "/feedback", mixed).0, 400);
    assert_eq!(router.status()["review"]["corrections"], 3);
    site.run("forget --config router.yaml");
    eventually("they are forgotten", || answer(&router, TWISTED).0 == "dictionary");
}

#[test]
fn only_the_operators_token_shows_texts_or_changes_anything() {
    let (site, fake) = (Site::new(), Fake::start());
    site.write("tokens", "caller");
    for guard in ["", "token_file: tokens\n"] {
        let router = site.router(&format!("{CAPTURE}{guard}{}", remote(&[&fake.url])));
        let (token, file) = (operator(&site), site.path("router.operator-token"));
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert!(!router.process.log().contains(&token));
        let correction = json!({"outcomes": [{"text": SURE, "label": "negative"}]});
        for (path, body) in
            [("/review", json!({})), ("/rollback", json!({})), ("/feedback", correction)]
        {
            assert_eq!(post(&router, "caller", path, body.clone()).0, 403, "{path}");
            assert_eq!(post(&router, "", path, body).0, if guard.is_empty() { 403 } else { 401 });
        }
        let over_grpc = |token: &str| {
            let outcome =
                Outcome { text: Some(guard.into()), label: "1".into(), ..Outcome::default() };
            let mut request =
                FeedbackRequest { outcomes: vec![outcome], ..Default::default() }.into_request();
            request
                .metadata_mut()
                .insert("authorization", format!("Bearer {token}").parse().unwrap());
            RUNTIME.block_on(router.client().feedback(request)).map(|reply| reply.get_ref().stored)
        };
        assert_eq!(over_grpc("caller").unwrap_err().code(), Code::PermissionDenied);
        assert_eq!(over_grpc(&token).unwrap(), 1);
        let [metrics, status, page] =
            ["/metrics", "/status", "/ui"].map(|it| router.get(it).status());
        assert_eq!([status, page], [metrics; 2]);
        assert_eq!(
            router.get("/ui").text().unwrap().contains("What is it saving?"),
            guard.is_empty()
        );

        site.write("router.operator-token", &format!("new{}", guard.len()));
        eventually("the old token is out", || post(&router, &token, "/review", json!({})).0 != 200);
        eventually("the new one is in", || {
            post(&router, &operator(&site), "/review", json!({})).0 == 200
        });
    }
    site.configure(&format!("{ALONE}token_file: tokens\noperator_token_file: tokens\n"));
    site.assert_refuses("check --config router.yaml", &["one of their own"]);
}

#[test]
fn without_a_capture_feedback_counts_and_stores_nothing() {
    let site = Site::new();
    site.write("operators", "operator");
    let router = site.router(&format!("{ALONE}operator_token_file: operators\n"));
    let receipt = router.classify(&[SURE])[0].receipt;
    let outcomes = json!([{"receipt": receipt, "label": "positive"}, {"receipt": receipt.to_string(), "label": 1}]);
    let (_, counted) = post(&router, "", "/models/default/feedback", json!({"outcomes": outcomes}));
    assert_eq!(counted, json!({"correct": 1, "stored": 0}));
    let correction = json!({"outcomes": [{"receipt": receipt, "text": SURE, "label": "negative"}]});
    let (status, refusal) = post(&router, "operator", "/feedback", correction);
    assert_mentions(refusal["error"].as_str().unwrap(), &["keeps no texts"]);
    assert_eq!((status, router.metric("feedback_total")), (409, 2.0));
}

/// A reviewer who sides with the tiers on every sampled text changes no figure of the certificate.
#[test]
fn corrections_are_learned_from_but_those_of_the_sample_move_no_certificate() {
    let (site, fake) = (Site::new(), Fake::start());
    let settings = format!("{CAPTURE}max_disagreement: 0.1\n{}", remote(&[&fake.url]));
    let router = site.router(&settings);
    let sample = sentences(600, &[("bad", 0.5), ("reversed", 0.08)], 1);
    router.classify(&sample);
    router.reaches("captured_texts_total file=sample", 600.0);
    let lessons = sentences(400, &[("bad", 0.5)], 2).into_iter().map(|text| {
        format!(
            "{}\n",
            json!({"label": MODEL_LABELS[usize::from(!Fake::is_negative(&text))], "text": text})
        )
    });
    site.write("kept/default.labelled.jsonl", &String::from_iter(lessons));
    correct(&site, &router, &sentences(100, &[("awful", 1.0)], 3), |_| json!("negative"));
    let copy = Site::new();
    crate::support::copy_folder(&site.path("kept"), &copy.path("kept"));
    copy.configure(&settings);
    let lost = Vec::from_iter(sample.iter().filter(|text| text.contains("reversed")));
    correct(&site, &router, &lost, |text| json!(MODEL_LABELS[usize::from(!text.contains("bad"))]));

    let [with, without] = [&site, &copy].map(|site| {
        let learned = site.json_lines(&format!("{LEARN} --from-capture")).remove(0);
        ["tiers", "certifying_texts", "coverage", "disagreement"].map(|key| learned[key].clone())
    });
    assert!(with == without && with[1] == 600, "{with:?} against {without:?}");
    let version = with[0][0]["version"].as_str().unwrap();
    let guess = site.json_lines(&format!("classify --dictionary router-{version}.egam awful"));
    assert_eq!(guess[0]["label"], "NEGATIVE");
}

#[test]
fn with_no_teacher_abstentions_fall_as_people_work() {
    let site = Site::new();
    let label = |text: &str| {
        json!(MODEL_LABELS[usize::from(!text.contains("bad") && !text.contains("zzz"))])
    };
    let log = sentences(600, &[("bad", 0.5)], 1).into_iter();
    site.write(
        "log.jsonl",
        &String::from_iter(log.map(|it| format!("{}\n", json!({"label": label(&it), "text": it})))),
    );
    site.run(&format!("{LEARN} --data log.jsonl --logged-labels --max-disagreement 0.05"));
    let router = site.router(
        &format!("{}{CAPTURE}", site.read("router.yaml")).replace("share: 1", "share: 0.4"),
    );
    // The log has nothing like half of today's texts.
    let traffic = |seed| {
        let mut texts = sentences(1000, &[("bad", 0.3)], seed);
        texts.iter_mut().step_by(2).for_each(|text| *text = text.replace(' ', " zzz "));
        texts
    };
    let abstained = |seed| {
        routes(&router.classify(&traffic(seed))).iter().filter(|&&it| it == "abstained").count()
    };
    let (before, learn) = (abstained(2), format!("{LEARN} --from-capture"));
    assert!(before > 400, "{before}");
    eventually("a sample is drawn", || {
        site.assert_refuses(&learn, &["they have labelled 0"]);
        router.status()["review"]["waiting"]["sampled"].as_u64() > Some(150)
    });
    let first = waiting(&site, &router);
    assert_eq!([&first[0]["reason"], &first[1]["reason"]], ["abstained", "sampled"]);
    assert!(first[1]["reasons"].is_null() && first[1]["given"].is_null());

    // The easy ones alone are no sample.
    let easy = Vec::from_iter(traffic(2).into_iter().filter(|text| !text.contains("zzz")));
    correct(&site, &router, &easy, label);
    site.assert_refuses(&learn, &["a round needs"]);
    while router.status()["review"]["waiting"]["sampled"].is_number() {
        let texts = waiting(&site, &router);
        correct(
            &site,
            &router,
            &Vec::from_iter(texts.iter().map(|it| it["text"].as_str().unwrap())),
            label,
        );
    }
    let version = router.describe().version;
    site.run(&learn);
    eventually("it is served", || router.describe().version != version);
    let after = abstained(3);
    assert!(after < before / 2 && router.metric("certified") == 1.0, "{before}, and then {after}");
}
