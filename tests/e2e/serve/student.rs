//! The student as a tier: learned, routed to, explained, audited and counted.

use std::time::Duration;

use emb_gam_proto::v1::{ClassifyRequest, FeedbackRequest, Outcome, Route};
use serde_json::{Value, json};

use super::harness::*;

const CUES: [(&str, f64); 2] = [("bad", 0.5), ("reversed", 0.5)];
const LEARN: &str = "learn --data traffic.txt --config router.yaml --cache-dir cache \
                     --embedder tiny-model";

fn learned(flags: &str) -> (Site, Fake, Value) {
    let (site, fake) = (Site::new(), Fake::start());
    fake.delay_calls(Duration::from_millis(300));
    site.write("traffic.txt", &sentences(3000, &CUES, 1).join("\n"));
    let audit = "audit: { share: 1, max_per_second: 100000 }";
    site.configure(&format!("{audit}\nfallback: {{ endpoints: [{:?}] }}\n", fake.url));
    let outcome = site.json_lines(format!("{LEARN} {flags}").trim()).remove(0);
    fake.delay_calls(Duration::ZERO);
    (site, fake, outcome)
}

#[test]
fn it_answers_what_a_dictionary_cannot_and_is_counted_like_one() {
    let (site, _fake, outcome) = learned("--report report.html");
    assert!(outcome["coverage"].as_f64().unwrap() > 0.95, "{outcome}");
    assert!(site.read("report.html").contains("<td>student</td>"));
    let router = site.serve();
    let texts = sentences(500, &CUES, 2);
    let answers =
        router.send(ClassifyRequest { explain: true, ..batch(&texts) }).unwrap().predictions;
    let by_student: Vec<_> =
        texts.iter().zip(&answers).filter(|(_, one)| one.route() == Route::Student).collect();
    assert!(by_student.len() > 200, "{}", by_student.len());
    let mut wrong = 0;
    for (text, answer) in &by_student {
        let explanation = answer.explanation.as_ref().unwrap();
        let sum: f32 = explanation.contributions.iter().map(|word| word.weight).sum();
        let confidence =
            1.0 / (1.0 + (-(sum + explanation.intercept) / explanation.temperature).exp());
        assert!(
            (confidence - answer.confidence).abs() < 1e-4 && explanation.contributions.len() == 8
        );
        wrong += usize::from((answer.label == "NEGATIVE") != Fake::is_negative(text));
    }
    assert_eq!(router.metric("texts_total route=student"), by_student.len() as f64);
    router.reaches("audits_total", 500.0 - router.metric("texts_total route=fallback"));
    assert_eq!(router.metric("tier_disagreements_total route=student"), wrong as f64);
    let reached = 500.0 - router.metric("texts_total route=dictionary");
    assert_eq!(router.metric("student_curve_texts_total threshold=0"), reached);

    let outcomes = vec![Outcome {
        receipt: by_student[0].1.receipt,
        label: by_student[0].1.label.clone(),
        ..Outcome::default()
    }];
    let feedback = FeedbackRequest { outcomes, classifier: String::new() };
    RUNTIME.block_on(router.client().feedback(feedback)).unwrap();
    assert_eq!(router.metric("feedback_total route=student correct=true"), 1.0);

    let post = |path: &str, body: Value| {
        router.post(path).json(&body).send().unwrap().json::<Value>().unwrap()
    };
    let predicted = post("/predict", json!({"inputs": by_student[0].0, "explain": true}));
    assert_eq!(predicted[0]["route"], "student");
    let inferred = post(
        "/v2/models/default/infer",
        json!({
            "inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": [by_student[0].0]}],
            "outputs": [{"name": "explanation"}],
        }),
    );
    let reasons: Value =
        serde_json::from_str(inferred["outputs"][0]["data"][0].as_str().unwrap()).unwrap();
    assert!(reasons["phrases"][0]["text"].is_string() && reasons == predicted[0]["explanation"]);
}

#[test]
fn one_certificate_covers_the_chain_and_a_student_can_be_left_out() {
    let (site, fake, with_student) = learned("--made-texts 0.5");
    let asked: usize = fake.calls(true).iter().map(|(texts, _)| texts.len()).sum();
    assert!(asked > 3500, "{asked}");
    let yaml = site.read("router.yaml");
    let student = yaml.lines().find(|line| line.starts_with("student")).unwrap();
    site.write("router.yaml", &yaml.replace(student, ""));
    site.run("check --config router.yaml");

    let other = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/student/fixtures/v1.student");
    site.write(
        "router.yaml",
        &yaml.replace(student, &format!("student: {{ file: {other:?}, threshold: 1 }}")),
    );
    site.assert_refuses("check --config router.yaml", &["the student is 5418509f"]);

    site.write("router.yaml", &yaml);
    let alone = site.json_lines(&format!("{LEARN} --no-student")).remove(0);
    assert!(alone["coverage"].as_f64() < with_student["coverage"].as_f64());
    assert!(!site.read("router.yaml").contains("student"));
}
