//! The transformer alone: what it refuses, and what its answers must not depend on.

use serde_json::{Value, json};

use super::{Folder, column};
use crate::support::{SST2_MODEL, bert_fallback};

fn confidences(rows: &[Value]) -> Vec<f64> {
    rows.iter().map(|row| row["probabilities"]["POSITIVE"].as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_same(one: &[Value], other: &[Value], tolerance: f64) {
    assert_eq!(one.len(), other.len());
    for (one, other) in confidences(one).into_iter().zip(confidences(other)) {
        assert!((one - other).abs() <= tolerance, "{one} against {other}");
    }
}

/// Texts of every length up to past the model's, in `texts.txt` and backwards in `reversed.txt`.
fn write_mixed_lengths(folder: &Folder) {
    let mut random = fastrand::Rng::with_seed(5);
    let mut text = |words| {
        let words: Vec<_> = (0..words).map(|_| random.choice(super::WORDS).unwrap()).collect();
        words.join(" ") + "\n"
    };
    let texts: Vec<String> = (0..60).chain([200, 510, 700]).map(&mut text).collect();
    folder.write("texts.txt", texts.concat());
    folder.write("reversed.txt", texts.into_iter().rev().collect::<String>());
}

#[test]
fn the_real_model_reads_sentiment_in_every_precision() {
    let folder = Folder::new();
    for precision in ["auto", "fp32"] {
        let texts = "What+a+lovely+evening! I+don’t+like+it+at+all.";
        let line = format!("classify --model {SST2_MODEL} --precision {precision} {texts}");
        assert_eq!(column(&folder.json_lines(&line), "label"), ["POSITIVE", "NEGATIVE"]);
    }
}

#[test]
fn an_answer_depends_on_neither_batch_nor_threads_nor_kernel() {
    let folder = Folder::new();
    write_mixed_lengths(&folder);
    for precision in ["int8", "fp32"] {
        let line = format!("classify --model tiny-model --precision {precision} --input");
        let forwards = folder.json_lines(&format!("{line} texts.txt --threads 1"));
        let mut command = folder.command(&format!("{line} reversed.txt --threads 8 --json"));
        let output = command.env("EMBGAM_INT8_KERNEL", "onnxruntime").output().unwrap();
        let lines = String::from_utf8(output.stdout).unwrap();
        let backwards: Vec<Value> =
            lines.lines().rev().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_same(&forwards, &backwards, 1e-5);
    }
}

#[test]
fn an_exported_folder_is_a_model_with_the_same_answers() {
    let folder = Folder::new();
    write_mixed_lengths(&folder);
    let mut export = bert_fallback();
    export.args("export --model tiny-model --out exported --precision fp32".split(' '));
    assert!(export.current_dir(folder.path("")).status().unwrap().success());
    let answers = |model| {
        folder.json_lines(&format!("classify --model {model} --precision fp32 --input texts.txt"))
    };
    assert_same(&answers("exported"), &answers("tiny-model"), 1e-4);
}

#[test]
fn a_checkpoint_that_would_be_served_wrongly_is_refused_by_name() {
    let folder = Folder::new();
    folder.write(
        "router.yaml",
        "dictionary: d.egam\nthreshold: 0.9\nfallback: { model: tiny-model }",
    );
    folder.run("check --config router.yaml");
    let config: Value = serde_json::from_str(&folder.read("tiny-model/config.json")).unwrap();
    for (key, value, cause) in [
        ("architectures", json!(["BertForTokenClassification"]), "token classification"),
        ("architectures", json!(["BertForMaskedLM"]), "no classifier head"),
        ("problem_type", json!("regression"), "regression"),
        ("id2label", json!({ "0": "ENTAILMENT", "1": "neutral" }), "sentence pairs"),
        ("id2label", json!({ "0": "score" }), "2 logits"),
        ("tokenizer_class", json!("BertJapaneseTokenizer"), "BertJapaneseTokenizer"),
        ("max_position_embeddings", json!(600), "position_embeddings"),
        ("pruned_heads", json!({ "0": [1] }), "pruned_heads"),
        ("id2label", json!({ "0": "a", "1": "b", "2": "c" }), "correct id2label"),
        ("model_type", json!("gpt2"), "gpt2"),
        ("position_embedding_type", json!("relative_key"), "relative_key"),
        ("hidden_act", json!("swish"), "swish"),
    ] {
        let mut changed = config.clone();
        changed[key] = value;
        folder.write("tiny-model/config.json", changed.to_string());
        folder.assert_refuses("classify --model tiny-model good", &[cause]);
        folder.assert_refuses("check --config router.yaml", &[cause]);
    }
}

#[test]
fn missing_or_damaged_parts_are_named() {
    let folder = Folder::new();
    let line = "classify --model tiny-model good";
    folder.assert_refuses("classify --model ./absent good", &["no such folder"]);
    folder.assert_refuses(
        &format!("{line} --ort-library absent.so"),
        &["absent.so", "ORT_DYLIB_PATH"],
    );
    folder.assert_refuses(&format!("{line} --ort-library d.egam"), &["cannot load ONNX Runtime"]);
    folder.assert_refuses(&format!("{line} --device cuda"), &["onnxruntime-gpu", "--device cpu"]);
    let unknown = folder.command(line).env("EMBGAM_INT8_KERNEL", "amx").output().unwrap();
    assert!(String::from_utf8_lossy(&unknown.stderr).contains("EMBGAM_INT8_KERNEL is `amx`"));
    assert!(!unknown.status.success());

    let weights = std::fs::read(folder.path("tiny-model/model.safetensors")).unwrap();
    folder.write("tiny-model/model.safetensors", &weights[..weights.len() / 2]);
    folder.assert_refuses(line, &["model.safetensors"]);
}
