//! The real binaries, and a model small enough to make in every test.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, json};

pub(crate) const SST2_MODEL: &str = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";

pub(crate) fn emb_gam() -> Command {
    Command::new(env!("CARGO_BIN_EXE_emb-gam"))
}

pub(crate) fn bert_fallback() -> Command {
    Command::new(env!("CARGO_BIN_EXE_bert-fallback"))
}

/// A setting of a test, from the environment.
pub(crate) fn number_from(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |number| number.parse().unwrap())
}

pub(crate) fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

pub(crate) fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => _ = std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}

const WIDTH: usize = 32;
const WORDS: &str = "the a is was and but not very film plot good great fine bad dull awful";

/// Writes a random two-layer BERT classifier to `parent/tiny-model`, the same for the same labels.
pub(crate) fn tiny_model(parent: &Path, labels: &[&str]) -> PathBuf {
    let folder = parent.join("tiny-model");
    std::fs::create_dir_all(&folder).unwrap();
    let characters = || ('a'..='z').chain('0'..='9').chain(".,!?'-".chars());
    let vocabulary: Vec<String> = ["[PAD] [UNK] [CLS] [SEP] [MASK]", WORDS]
        .iter()
        .flat_map(|words| words.split(' ').map(str::to_owned))
        .chain(characters().filter(|&c| c != 'a').map(String::from))
        .chain(characters().map(|c| format!("##{c}")))
        .collect();
    let names: Map<_, _> =
        labels.iter().enumerate().map(|(i, l)| (i.to_string(), json!(l))).collect();
    let config = json!({
        "model_type": "bert", "architectures": ["BertForSequenceClassification"], "id2label": names,
        "hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4,
    });
    std::fs::write(folder.join("vocab.txt"), vocabulary.join("\n")).unwrap();
    std::fs::write(folder.join("config.json"), config.to_string()).unwrap();
    std::fs::write(folder.join("model.safetensors"), tiny_weights(vocabulary.len(), labels.len()))
        .unwrap();
    folder
}

fn tiny_weights(vocabulary: usize, classes: usize) -> Vec<u8> {
    let mut file =
        RandomTensors { random: fastrand::Rng::with_seed(7), header: Map::new(), data: Vec::new() };
    for (kind, rows, spread) in
        [("word", vocabulary, 1.0), ("position", 512, 0.2), ("token_type", 2, 0.1)]
    {
        file.add(format!("bert.embeddings.{kind}_embeddings.weight"), &[rows, WIDTH], 0.0, spread);
    }
    file.norm("bert.embeddings");
    for layer in ["bert.encoder.layer.0", "bert.encoder.layer.1"] {
        for part in ["self.query", "self.key", "self.value", "output.dense"] {
            file.linear(&format!("{layer}.attention.{part}"), WIDTH, WIDTH);
        }
        file.norm(&format!("{layer}.attention.output"));
        file.linear(&format!("{layer}.intermediate.dense"), 2 * WIDTH, WIDTH);
        file.linear(&format!("{layer}.output.dense"), WIDTH, 2 * WIDTH);
        file.norm(&format!("{layer}.output"));
    }
    file.linear("bert.pooler.dense", WIDTH, WIDTH);
    file.linear("classifier", classes, WIDTH);
    let header = json!(file.header).to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &file.data].concat()
}

struct RandomTensors {
    random: fastrand::Rng,
    header: Map<String, serde_json::Value>,
    data: Vec<u8>,
}

impl RandomTensors {
    fn add(&mut self, name: String, shape: &[usize], centre: f32, spread: f32) {
        let start = self.data.len();
        for _ in 0..shape.iter().product() {
            self.data.extend((centre + spread * (2.0 * self.random.f32() - 1.0)).to_le_bytes());
        }
        let place = [start, self.data.len()];
        self.header.insert(name, json!({ "dtype": "F32", "shape": shape, "data_offsets": place }));
    }

    fn linear(&mut self, name: &str, outputs: usize, inputs: usize) {
        self.add(format!("{name}.weight"), &[outputs, inputs], 0.0, 0.4);
        self.add(format!("{name}.bias"), &[outputs], 0.0, 0.05);
    }

    fn norm(&mut self, owner: &str) {
        self.add(format!("{owner}.LayerNorm.weight"), &[WIDTH], 1.0, 0.1);
        self.add(format!("{owner}.LayerNorm.bias"), &[WIDTH], 0.0, 0.05);
    }
}
