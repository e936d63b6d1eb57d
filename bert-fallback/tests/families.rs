//! Each family, head and form of file, against the answers that transformers gave on the small
//! random checkpoints of `scripts/families/tiny.py`.

use std::cell::Cell;

use bert_fallback::{
    ModelOptions, Pooling, Precision, TextClassifier, TextEncoder, TextExplainer, export,
    model_fingerprint,
};
use emb_gam_core::model::{Embedder, Gradient};
use serde::Deserialize;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/checkpoints");
const NAMES: [&str; 7] =
    ["multi-label", "one-logit", "electra", "mpnet", "camembert", "deberta-v3", "modernbert"];

#[derive(Deserialize)]
struct Row {
    text: String,
    ids: Vec<u32>,
    logits: Vec<f32>,
    mean_hidden: Vec<f32>,
    gradient_dot: Vec<f32>,
}

fn for_each_fixture(test: impl Fn(&str, &[&str], &[Row])) {
    for name in NAMES {
        let lines = std::fs::read_to_string(format!("{FIXTURES}/{name}.jsonl")).unwrap();
        let rows: Vec<Row> =
            lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let texts: Vec<&str> = rows.iter().map(|row| row.text.as_str()).collect();
        test(&format!("{FIXTURES}/{name}"), &texts, &rows);
    }
}

fn in_precision(precision: Precision) -> ModelOptions {
    ModelOptions { precision, threads: Some(1), ..ModelOptions::default() }
}

#[track_caller]
fn assert_near(model: &str, got: &[f32], expected: &[f32], tolerance: f32) {
    let is_near = got.iter().zip(expected).all(|(got, due)| (got - due).abs() <= tolerance);
    assert!(is_near && got.len() == expected.len(), "{model}: {got:?} is not {expected:?}");
}

#[test]
fn fp32_gives_transformers_ids_and_logits() {
    for_each_fixture(|model, texts, rows| {
        let classifier = TextClassifier::load(model, &in_precision(Precision::Fp32)).unwrap();
        for (logits, row) in classifier.logits(texts).unwrap().iter().zip(rows) {
            assert_eq!(classifier.token_ids(&row.text).unwrap(), row.ids, "{model}");
            assert_near(model, logits, &row.logits, 5e-5);
        }
        assert_eq!(!classifier.head().is_single(), model.ends_with("multi-label"));
        assert_eq!(classifier.labels() == ["not_toxic", "toxic"], model.ends_with("one-logit"));
    });
}

#[test]
fn embeddings_and_gradients_are_transformers() {
    for_each_fixture(|model, texts, rows| {
        let options = in_precision(Precision::Fp32);
        let encoder = TextEncoder::load(model, Pooling::MeanAndLogits, &options).unwrap();
        for (vector, row) in encoder.embed(texts).unwrap().chunks(encoder.width()).zip(rows) {
            assert_near(model, vector, &[&row.mean_hidden[..], &row.logits].concat(), 5e-5);
        }
        let explainer = TextExplainer::load(model, Gradient::Plain, &options).unwrap();
        for (found, row) in explainer.saliency(texts).unwrap().iter().zip(rows) {
            let dots: Vec<f32> = found.tokens.iter().map(|token| token.dot).collect();
            assert_near(model, &dots, &row.gradient_dot, 2e-4);
            assert_near(model, &found.logits, &row.logits, 5e-5);
        }
    });
}

#[test]
fn int8_is_near_and_the_same_in_any_batch() {
    for_each_fixture(|model, texts, rows| {
        for precision in [Precision::Int8, Precision::Auto] {
            let classifier = TextClassifier::load(model, &in_precision(precision)).unwrap();
            for (logits, row) in classifier.logits(texts).unwrap().iter().zip(rows) {
                assert_near(model, logits, &row.logits, 0.25);
                assert_near(model, logits, &classifier.logits(&[&row.text]).unwrap()[0], 2e-6);
            }
        }
    });
}

#[test]
fn auto_names_the_precision_that_it_chose_and_its_encoder_follows() {
    let widened = Cell::new(0);
    for_each_fixture(|model, texts, rows| {
        let [auto, int8] = [Precision::Auto, Precision::Int8]
            .map(|precision| TextClassifier::load(model, &in_precision(precision)).unwrap());
        let logits = auto.logits(texts).unwrap();
        let is_int8 =
            Vec::from_iter(logits.iter().zip(int8.logits(texts).unwrap()).map(|(a, b)| *a == b));
        for ((got, row), _) in logits.iter().zip(rows).zip(&is_int8).filter(|(_, same)| !**same) {
            assert_near(model, got, &row.logits, 2e-3);
        }
        if auto.fingerprint() == int8.fingerprint() {
            assert!(!is_int8.contains(&false), "{model}");
        } else {
            widened.set(widened.get() + 1);
        }
        let options = in_precision(Precision::Auto);
        assert_eq!(model_fingerprint(model, &options).unwrap(), auto.fingerprint());
        let encoder = TextEncoder::load(model, Pooling::MeanAndLogits, &options).unwrap();
        for (vector, due) in encoder.embed(texts).unwrap().chunks(encoder.width()).zip(&logits) {
            assert_near(model, &vector[vector.len() - due.len()..], due, 2e-6);
        }
    });
    assert!((1..NAMES.len()).contains(&widened.get()), "{widened:?}: one choice went untested");
}

#[test]
fn an_export_gives_the_same_answers() {
    for_each_fixture(|model, texts, rows| {
        // One folder, since an export may replace an export.
        let folder = tempfile::tempdir().unwrap();
        for (precision, tolerance) in
            [(Precision::Fp32, 5e-5), (Precision::Fp16, 0.03), (Precision::Int8, 0.25)]
        {
            export(model, &in_precision(precision), folder.path()).unwrap();
            let exported = folder.path().to_str().unwrap();
            let classifier = TextClassifier::load(exported, &ModelOptions::default()).unwrap();
            for (logits, row) in classifier.logits(texts).unwrap().iter().zip(rows) {
                assert_near(model, logits, &row.logits, tolerance);
            }
        }
    });
}
