//! The paper's method and its baselines, from `fit` to `eval`, with a real encoder.

use std::process::Output;

use emb_gam_core::{Dictionary, Readers};
use serde_json::Value;

use crate::support::{emb_gam, tiny_model};

const PAPER: &str = "fit --model tiny-model --method paper";
const FILLERS: [&str; 6] = ["the", "a", "is", "was", "film", "plot"];
const PRAISE: [&str; 3] = ["good", "great", "fine"];
const BLAME: [&str; 3] = ["bad", "dull", "awful"];

/// Holds `tiny-model`, and two training files. In `words.tsv` one word gives the label. In
/// `negated.tsv` half the texts have "not" before that word, and the rest have it at the end.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        tiny_model(folder.0.path(), &["no", "yes"]);
        let mut random = fastrand::Rng::with_seed(1);
        let [mut words, mut negated] = [(); 2].map(|()| String::from("text\tlabel\n"));
        for _ in 0..300 {
            let [first, last] = [(); 2].map(|()| random.choice(FILLERS).unwrap());
            let praises = random.bool();
            let word = random.choice(if praises { PRAISE } else { BLAME }).unwrap();
            let label = |yes| if yes { "yes" } else { "no" };
            words += &format!("{first} {word} {last}\t{}\n", label(praises));
            negated += &format!("{first} not {word} {last}\t{}\n", label(!praises));
            negated += &format!("{first} {word} {last} not\t{}\n", label(praises));
        }
        folder.write("words.tsv", &words);
        folder.write("negated.tsv", &negated);
        folder
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    fn output(&self, line: &str) -> Output {
        let mut command = emb_gam();
        command.args(line.split(' ')).args(["--json", "--threads", "1", "--cache-dir", "cache"]);
        command.current_dir(self.0.path()).output().unwrap()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        let Output { status, stdout, stderr } = self.output(line);
        assert!(status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&stderr));
        serde_json::from_slice(&stdout).unwrap()
    }

    #[track_caller]
    fn refusal(&self, line: &str) -> String {
        let Output { status, stderr, .. } = self.output(line);
        assert_eq!(status.code(), Some(1), "`{line}`");
        String::from_utf8(stderr).unwrap()
    }

    #[track_caller]
    fn fit(&self, line: &str) -> Dictionary {
        self.json(&format!("{line} --out d.egam"));
        Dictionary::load(self.0.path().join("d.egam")).unwrap()
    }

    /// Of the dictionary that was fitted last.
    #[track_caller]
    fn accuracy(&self, flags: &str) -> f64 {
        self.json(&format!("eval --dictionary d.egam {flags}"))["accuracy"].as_f64().unwrap()
    }
}

#[test]
fn either_pooling_and_another_embedder_learn_the_labels_in_their_own_way() {
    let folder = Folder::new();
    tiny_model(&folder.0.path().join("other"), &["x", "y", "z"]);
    let variants = [
        ("--pooling mean", "mean", "tiny-model"),
        ("--pooling pooler", "pooler", "tiny-model"),
        ("--embedder other/tiny-model", "mean", "other/tiny-model"),
    ];
    let [mean, pooler, _] = variants.map(|(flags, pooling, embedder)| {
        let dictionary = folder.fit(&format!("{PAPER} --train words.tsv --ngrams 1 {flags}"));
        assert_eq!(dictionary.labels(), ["no", "yes"]);
        assert_eq!(dictionary.facts().pooling.as_deref(), Some(pooling));
        assert_eq!(dictionary.facts().embedder.as_deref(), Some(embedder));
        assert!(folder.accuracy("--data words.tsv") > 0.99, "{flags}");
        dictionary.weights("good").unwrap().to_vec()
    });
    assert_ne!(mean, pooler);
}

#[test]
fn cross_validation_finds_the_order_that_negation_needs_and_eval_can_lower_it() {
    let folder = Folder::new();
    for method in ["paper", "bag-of-ngrams", "tf-idf"] {
        let fit = format!("fit --model tiny-model --method {method} --train negated.tsv");
        let dictionary = folder.fit(&fit);
        assert!(dictionary.order() > 1, "{method}");
        assert_eq!(dictionary.facts().fit["ngrams"], dictionary.order());
        // The two kinds of text have the same words and opposite labels.
        assert_eq!(folder.accuracy("--data negated.tsv --ngrams 1"), 0.5, "{method}");
        let accuracy = folder.accuracy("--data negated.tsv");
        assert!(accuracy > 0.8, "{method}: {accuracy}");
    }
}

#[test]
fn an_inferred_coefficient_is_the_one_that_the_fit_would_have_given() {
    let folder = Folder::new();
    folder.write("new.txt", "the good plot\nvery good\n");
    for flags in ["--pooling mean", "--pooling pooler", "--embedder ./tiny-model"] {
        let fitted = folder.fit(&format!("{PAPER} --train words.tsv --ngrams 2 {flags}"));
        let mut cut = fitted.clone();
        assert!(cut.remove("good") && cut.remove("good plot"));
        cut.save(folder.0.path().join("cut.egam"), &Readers::ANYONE).unwrap();

        let extended = folder.fit("fit --extend cut.egam --train new.txt --min-count 1");
        assert_eq!(extended.len(), fitted.len() + ["very", "very good"].len());
        assert_eq!(extended.facts().edits, ["extended with 4 n-grams from 2 texts"]);
        for entry in fitted.entries() {
            let weights = extended.weights(&entry.ngram).unwrap();
            let near = weights.iter().zip(entry.weights).all(|(a, b)| (a - b).abs() < 2e-4);
            assert!(near, "{flags}: {entry:?} became {weights:?}");
        }
    }
}

#[test]
fn eval_infers_unseen_ngrams_only_when_asked_and_leaves_the_file_alone() {
    let folder = Folder::new();
    let mut dictionary = folder.fit(&format!("{PAPER} --train words.tsv --ngrams 1"));
    dictionary.retain(|entry| FILLERS.contains(&entry.ngram.as_str()));
    let path = folder.0.path().join("d.egam");
    dictionary.save(&path, &Readers::ANYONE).unwrap();
    assert!(folder.accuracy("--data words.tsv --infer-unseen") > 0.99);
    assert!(folder.accuracy("--data words.tsv") < 0.7);
    assert_eq!(Dictionary::load(&path).unwrap().version(), dictionary.version());

    folder.fit("fit --model tiny-model --method tf-idf --train words.tsv");
    let refusal = folder.refusal("eval --dictionary d.egam --data words.tsv --infer-unseen");
    assert!(refusal.contains("not fitted on embeddings"), "{refusal}");
}

#[test]
fn pruning_by_count_drops_rare_ngrams_and_keeps_the_embedders_words() {
    let folder = Folder::new();
    let rows = "very good\tyes\nvery good film\tyes\nbad plot\tno\ndull dull dull\tno\n";
    folder.write("few.tsv", &format!("text\tlabel\n{rows}"));
    let dictionary = folder.fit(&format!("{PAPER} --train few.tsv --ngrams 3 --min-count 2"));
    let mut ngrams: Vec<_> = dictionary.entries().map(|entry| entry.ngram).collect();
    ngrams.sort();
    assert_eq!(ngrams, ["bad", "dull", "film", "good", "plot", "very", "very good"]);
}
