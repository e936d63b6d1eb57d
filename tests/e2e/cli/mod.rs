//! The commands that use a dictionary, run as a user would in a scratch folder.

mod batch;
mod bench;
mod classify;
mod edit;
mod eval;
mod exports;
mod fallback;
mod fit;
mod remote;
mod tune;

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use emb_gam_core::{Dictionary, Readers};
use serde_json::Value;

use crate::support::{emb_gam, tiny_model};

/// The dictionary has these in the other order and letter case.
const MODEL_LABELS: [&str; 2] = ["NEGATIVE", "POSITIVE"];
const WORDS: [&str; 8] = ["good", "great", "fine", "bad", "dull", "awful", "not", "film"];

/// Holds `d.egam` and `tiny-model`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        tiny_model(folder.0.path(), &MODEL_LABELS);
        let entries = [
            ("good", [2.0, 0.0]),
            ("great", [4.0, 0.0]),
            ("fine", [0.5, 0.0]),
            ("bad", [0.0, 3.0]),
            ("not good", [0.0, 3.0]),
            ("= good", [0.25, 0.0]),
            ("'s", [0.0, 0.125]),
        ];
        let dictionary = Dictionary::from_entries(["positive", "negative"], [0.1, 0.0], entries);
        dictionary.unwrap().save(folder.path("d.egam"), &Readers::ANYONE).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split at spaces, and a `+` in it stands for a space within an argument.
    fn command(&self, line: &str) -> Command {
        let mut command = emb_gam();
        command.args(line.split(' ').map(|argument| argument.replace('+', " ")));
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Standard output and standard error of a command that succeeds.
    #[track_caller]
    fn run(&self, line: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "`{line}` failed: {stderr}");
        (String::from_utf8(stdout).unwrap(), stderr)
    }

    #[track_caller]
    fn json_lines(&self, line: &str) -> Vec<Value> {
        let (stdout, _) = self.run(&format!("{line} --json"));
        stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        let [only] = self.json_lines(line).try_into().unwrap();
        only
    }

    #[track_caller]
    fn assert_refuses(&self, line: &str, parts: &[&str]) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(matches!(status.code(), Some(1 | 2)) && stdout.is_empty(), "`{line}`: {stderr}");
        assert!(parts.iter().all(|part| stderr.contains(part)), "{parts:?} not in: {stderr}");
    }

    /// Writes 512 different texts to `traffic.txt`.
    fn write_traffic(&self) {
        let text = |n: usize| format!("{} {} {}\n", WORDS[n % 8], WORDS[n / 8 % 8], WORDS[n / 64]);
        self.write("traffic.txt", (0..512).map(text).collect::<String>());
    }
}

fn column<'a>(rows: &'a [Value], key: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[key].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 1e-5, "{value} is not {expected}");
}
