//! A scratch folder with a model and a dictionary, and the servers that run in it.

mod endpoint;
mod fake;
mod llm;
mod load;
mod peers;
mod process;
mod router;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use emb_gam_core::{Dictionary, Readers};
use emb_gam_proto::v1::{ClassifyRequest, Prediction};
use tokio::runtime::Runtime;

pub(super) use self::endpoint::Endpoint;
pub(super) use self::fake::Fake;
pub(super) use self::llm::{Habit, Llm};
pub(super) use self::load::Load;
pub(super) use self::peers::{call_replica, raw_classify, stalled_upload};
pub(super) use self::process::Process;
pub(super) use self::router::Router;
use crate::support::{bert_fallback, emb_gam, tiny_model};

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Only a failing test waits this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

/// The dictionary has these in the other order.
pub(super) const MODEL_LABELS: [&str; 2] = ["NEGATIVE", "POSITIVE"];

/// The dictionary's confidence in these is 0.982 and 0.622.
pub(super) const SURE: &str = "a great film";
pub(super) const UNSURE: &str = "a fine film";

pub(super) const ANY_PORTS: &str = "listen: { grpc: '127.0.0.1:0', http: '127.0.0.1:0' }\n";
pub(super) const ALONE: &str = "dictionary: d.egam\nthreshold: 0\n";
pub(super) const DEGRADE: &str = "  on_failure: degrade\n";
pub(super) const IN_PROCESS: &str =
    "dictionary: d.egam\nthreshold: 0.9\nfallback:\n  model: tiny-model\n";

/// Settings that end inside `fallback`, so that a test can append its keys.
pub(super) fn remote(urls: &[&str]) -> String {
    format!("dictionary: d.egam\nthreshold: 0.9\nfallback:\n  endpoints: {urls:?}\n")
}

/// The same, for a router that guesses while they are away.
pub(super) fn degrading(urls: &[&str]) -> String {
    remote(urls) + DEGRADE
}

/// Holds `d.egam` and `tiny-model`.
pub(super) struct Site(tempfile::TempDir);

impl Site {
    pub(super) fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        tiny_model(site.0.path(), &MODEL_LABELS);
        site.save_dictionary("d.egam", ["POSITIVE", "NEGATIVE"]);
        site
    }

    /// The first label gets the kind words.
    pub(super) fn save_dictionary(&self, name: &str, labels: [&str; 2]) {
        let entries = [
            ("great", [4.0, 0.0]),
            ("good", [2.0, 0.0]),
            ("fine", [0.5, 0.0]),
            ("bad", [0.0, 3.0]),
            ("not good", [0.0, 5.0]),
        ];
        let dictionary = Dictionary::from_entries(labels, [0.0, 0.0], entries).unwrap();
        dictionary.save(self.path(name), &Readers::ANYONE).unwrap();
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn write(&self, name: &str, content: &str) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Replaces `router.yaml` by a rename, as editors do.
    pub(super) fn configure(&self, settings: &str) {
        self.write("router.yaml.new", &format!("{ANY_PORTS}{settings}"));
        std::fs::rename(self.path("router.yaml.new"), self.path("router.yaml")).unwrap();
    }

    /// From another folder, since paths in the file start at the file.
    pub(super) fn with_config(&self, subcommand: &str) -> Command {
        let mut command = emb_gam();
        command.args([subcommand, "--config"]).arg(self.path("router.yaml"));
        command
    }

    pub(super) fn router(&self, settings: &str) -> Router {
        self.configure(settings);
        self.serve()
    }

    /// Leaves `router.yaml` alone.
    pub(super) fn router_beside(&self, settings: &str) -> Router {
        self.write("beside.yaml", &format!("{ANY_PORTS}{settings}"));
        Router::ready(&mut self.command("serve --config beside.yaml"))
    }

    pub(super) fn replica_command(&self, listen: &str) -> Command {
        let mut command = bert_fallback();
        command.args(["serve", "--model", "tiny-model", "--threads", "1", "--listen", listen]);
        command.current_dir(self.0.path());
        command
    }

    pub(super) fn replica(&self, flags: &[&str]) -> Process {
        Process::ready(self.replica_command("127.0.0.1:0").args(flags))
    }

    pub(super) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split at spaces.
    pub(super) fn command(&self, line: &str) -> Command {
        let mut command = emb_gam();
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    /// Standard output and standard error of a command that succeeds.
    #[track_caller]
    pub(super) fn run(&self, line: &str) -> (String, String) {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|o| String::from_utf8(o).unwrap());
        assert!(output.status.success(), "`{line}` failed: {stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub(super) fn assert_refuses(&self, line: &str, parts: &[&str]) {
        let output = self.command(line).output().unwrap();
        assert!(!output.status.success(), "`{line}` succeeded");
        assert_mentions(&String::from_utf8_lossy(&output.stderr), parts);
    }

    #[track_caller]
    pub(super) fn json_lines(&self, line: &str) -> Vec<serde_json::Value> {
        let (stdout, _) = self.run(&format!("{line} --json"));
        stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Serves `router.yaml` as it is.
    pub(super) fn serve(&self) -> Router {
        Router::ready(&mut self.with_config("serve"))
    }
}

/// 512 different texts, which take both routes at a threshold of 0.9.
pub(super) fn traffic() -> Vec<String> {
    let words = ["good", "great", "fine", "bad", "dull", "awful", "not", "film"];
    (0..512).map(|n| format!("{} {} {}", words[n % 8], words[n / 8 % 8], words[n / 64])).collect()
}

/// Random texts of eight words, each of which has each of `cues` with its probability.
pub(super) fn sentences(count: usize, cues: &[(&str, f64)], seed: u64) -> Vec<String> {
    let words = ["the", "a", "is", "was", "and", "very", "film", "plot", "good", "great", "fine"];
    let mut random = fastrand::Rng::with_seed(seed);
    let sentence = |_| {
        let mut text: Vec<&str> =
            cues.iter().filter(|cue| random.f64() < cue.1).map(|cue| cue.0).collect();
        text.resize_with(8, || random.choice(words).unwrap());
        random.shuffle(&mut text);
        text.join(" ")
    };
    (0..count).map(sentence).collect()
}

pub(super) fn batch(texts: &[impl AsRef<str>]) -> ClassifyRequest {
    let texts = texts.iter().map(|text| text.as_ref().to_owned()).collect();
    ClassifyRequest { texts, ..ClassifyRequest::default() }
}

pub(super) fn routes(predictions: &[Prediction]) -> Vec<&'static str> {
    predictions.iter().map(|prediction| prediction.route().name()).collect()
}

#[track_caller]
pub(super) fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_so() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(super) fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} not all in: {message}");
}
