//! A model with independent labels, from `learn` to every front.

use emb_gam_proto::v1::{ClassifyRequest, FeedbackRequest, Outcome, Route};
use serde_json::{Value, json};

use super::harness::*;
use crate::support::tiny_model;

const LABELS: [&str; 3] = ["toxic", "insult", "threat"];
const LEARN: &str = "learn --data traffic.txt --config router.yaml --model multi/tiny-model \
                     --precision fp32 --cache-dir cache --max-disagreement 0.1";

fn texts(count: usize, seed: u64) -> Vec<String> {
    let words =
        Vec::from_iter("the is but not very film plot good great bad dull awful".split(' '));
    let mut random = fastrand::Rng::with_seed(seed);
    let text = |_| Vec::from_iter((0..4).map(|_| words[random.usize(..words.len())])).join(" ");
    (0..count).map(text).collect()
}

fn site_with(labels: &[&str]) -> Site {
    let site = Site::new();
    tiny_model(&site.path("multi"), labels);
    let mut config: Value = site.read("multi/tiny-model/config.json").parse().unwrap();
    config["problem_type"] = json!("multi_label_classification");
    site.write("multi/tiny-model/config.json", &config.to_string());
    site.write("traffic.txt", &texts(2500, 1).join("\n"));
    site.write("new.txt", &texts(600, 2).join("\n"));
    site
}

fn above_one_half(answer: &Value) -> Value {
    let applies = |label: &&str| answer["probabilities"][label].as_f64().unwrap() > 0.5;
    json!(Vec::from_iter(LABELS.into_iter().filter(applies)))
}

#[test]
fn the_certificate_and_the_command_line_go_by_the_whole_set() {
    let site = site_with(&LABELS);
    site.run(&format!("{LEARN} --report report.html"));
    let alone =
        site.json_lines("classify --model multi/tiny-model --precision fp32 --input new.txt");
    let cascade = site.json_lines("classify --config router.yaml --input new.txt");
    for answer in alone.iter().chain(&cascade) {
        assert_eq!(answer["labels"], above_one_half(answer));
    }
    let sizes = alone.iter().map(|one| one["labels"].as_array().unwrap().len());
    assert!(sizes.clone().min() < sizes.max());
    let cheap = cascade.iter().filter(|one| one["route"] != "fallback").count();
    let lost = alone.iter().zip(&cascade).filter(|(a, b)| a["labels"] != b["labels"]).count();
    assert!(cheap > 150 && (1..=75).contains(&lost), "{cheap} cheap, {lost} lost");

    // The model's own sets, as a file's labels in three spellings.
    site.run("classify --model multi/tiny-model --precision fp32 --input new.txt --output a.csv");
    assert!(site.read("a.csv").starts_with("label,confidence,route,labels\n"));
    let spellings: [fn(&Value) -> Value; 3] = [
        |set| set.clone(),
        |set| json!(set.to_string().replace(['[', ']', '"'], "").to_uppercase()),
        |set| json!(LABELS.map(|label| u8::from(set.as_array().unwrap().contains(&json!(label))))),
    ];
    for spell in spellings {
        let row = |(text, one): (String, &Value)| {
            json!({"text": text, "labels": spell(&one["labels"])}).to_string()
        };
        let rows: Vec<_> = texts(600, 2).into_iter().zip(&alone).map(row).collect();
        site.write("true.jsonl", &rows.join("\n"));
        let measured = site.json_lines("eval --config router.yaml --data true.jsonl").remove(0);
        for figure in ["accuracy", "agreement"] {
            let wrong = 600.0 * (1.0 - measured[figure].as_f64().unwrap());
            assert_eq!(wrong.round() as usize, lost, "{measured}");
        }
    }
}

#[test]
fn every_front_gives_the_set_and_the_metrics_count_each_label() {
    let site = site_with(&LABELS);
    site.run(LEARN);
    let replica = Process::ready(
        crate::support::bert_fallback()
            .args(["serve", "--precision", "fp32", "--listen", "127.0.0.1:0", "--model"])
            .arg(site.path("multi/tiny-model")),
    );
    let expected = site.json_lines("classify --config router.yaml --input new.txt");
    let yaml = site.read("router.yaml");
    let kept =
        yaml.lines().filter(|line| !line.starts_with("fallback") && !line.starts_with("listen"));
    let fallback = format!("fallback: {{ endpoints: [{:?}] }}", replica.url("gRPC"));
    site.configure(&Vec::from_iter(kept.chain([&*fallback])).join("\n"));
    let (router, texts) = (site.serve(), texts(600, 2));
    assert!(router.describe().multi_label && router.metric("certified") == 1.0);

    let request = ClassifyRequest { explain: true, probabilities: true, ..batch(&texts) };
    let answers = router.send(request).unwrap().predictions;
    for (answer, expected) in answers.iter().zip(&expected) {
        assert!(answer.multi_label && json!(answer.labels) == expected["labels"]);
        let Some(why) = &answer.explanation else { continue };
        let logit = why.intercept + why.contributions.iter().map(|one| one.weight).sum::<f32>();
        assert!((1.0 / (1.0 + (-logit / why.temperature).exp()) - answer.confidence).abs() < 1e-4);
        assert_eq!(why.runner_up, format!("not {}", answer.label));
    }
    assert!(answers.iter().any(|one| one.route() == Route::Fallback && one.saliency.is_some()));
    for label in LABELS {
        let given = answers.iter().filter(|one| one.labels.iter().any(|own| own == label)).count();
        assert_eq!(router.metric(&format!("labels_total label={label}")), given as f64);
    }

    let (text, answer) =
        texts.iter().zip(&answers).max_by_key(|(_, one)| one.labels.len()).unwrap();
    let outcomes = [answer.labels.join(","), String::new()].map(|label| Outcome {
        receipt: answer.receipt,
        label,
        ..Outcome::default()
    });
    let feedback = FeedbackRequest { outcomes: outcomes.into(), classifier: String::new() };
    RUNTIME.block_on(router.client().feedback(feedback)).unwrap();
    for correct in [true, false] {
        assert_eq!(router.metric(&format!("feedback_total correct={correct}")), 1.0);
    }

    let post = |path: &str, body: Value| -> Value {
        router.post(path).json(&body).send().unwrap().json().unwrap()
    };
    for score in post("/predict", json!({"inputs": text})).as_array().unwrap() {
        let class = LABELS.iter().position(|label| score["label"] == *label).unwrap();
        assert!(
            (score["score"].as_f64().unwrap() as f32 - answer.probabilities[class]).abs() < 1e-6
        );
    }
    let inputs = json!([{"name": "text", "datatype": "BYTES", "shape": [1], "data": [text]}]);
    let inferred = post(
        "/v2/models/default/infer",
        json!({"inputs": inputs, "outputs": [{"name": "labels"}]}),
    );
    assert_eq!(inferred["outputs"][0]["data"][0], json!(answer.labels).to_string());
}

#[test]
fn a_resumed_job_keeps_each_rows_set() {
    let site = site_with(&LABELS);
    let job = "classify --model multi/tiny-model --precision fp32 --input in --output out.csv";
    std::fs::create_dir(site.path("in")).unwrap();
    site.write("in/a.csv", &format!("text\n{}", site.read("new.txt")));
    site.write("in/b.csv", "text,id\nbad,film,2\n");
    site.assert_refuses(job, &["b.csv, line 2", "--resume"]);
    site.write("in/b.csv", "text,id\nbad film,2\n");
    assert_eq!(site.json_lines(&format!("{job} --resume"))[0]["resumed"], 600);
    let resumed = site.read("out.csv");
    site.run(job);
    assert!(site.read("out.csv") == resumed && resumed.contains("toxic,"));
}

#[test]
fn a_softmax_dictionary_and_too_many_labels_are_refused() {
    let site = site_with(&LABELS[..2]);
    site.save_dictionary("two.egam", ["toxic", "insult"]);
    site.assert_refuses(
        "classify --dictionary two.egam --model multi/tiny-model good",
        &["the dictionary is single-label", "is multi-label"],
    );
    let many = Vec::from_iter((0..64).map(|class| format!("c{class}")));
    let site = site_with(&Vec::from_iter(many.iter().map(String::as_str)));
    site.assert_refuses(LEARN, &["64 labels", "at most 63"]);
}
