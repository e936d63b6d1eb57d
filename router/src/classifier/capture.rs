//! Opt-in capture: the only place where texts are stored.
//!
//! One file gathers what the fallback labelled, for `fit`. Those texts are mostly the hard ones, so
//! `tune` gets a file of its own: a uniform sample, whose texts are kept out of the first.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use metrics::{Counter, counter};
use serde::Serialize;

use super::locked;
use super::sampling::picks;
use crate::config::CaptureConfig;

/// When the disk is slower than the traffic, batches beyond this are dropped.
const MAX_BUFFERED_BYTES: usize = 8 << 20;

pub(crate) struct Capture {
    labelled: Arc<Sink>,
    sample: Arc<Sink>,
    sample_share: f64,
}

#[derive(Serialize)]
struct Row<'a> {
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
}

/// A JSON Lines file with a cap on its size, written off the request path.
struct Sink {
    path: PathBuf,
    max_bytes: u64,
    buffer: Mutex<Vec<u8>>,
    /// Held while writing.
    state: Mutex<State>,
    written: Counter,
    dropped: Counter,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// Nothing more is added at this size; letting short texts in would bias the sample.
    Full {
        bytes: u64,
    },
    Failing,
}

impl Capture {
    pub(super) fn new(classifier: &str, config: &CaptureConfig) -> Self {
        let sink = |file: &'static str| {
            let count = |outcome: &'static str| {
                let labels = [("classifier", classifier), ("file", file), ("outcome", outcome)];
                counter!("embgam_captured_texts_total", &labels.map(|(k, v)| (k, v.to_owned())))
            };
            Arc::new(Sink {
                path: config.directory.join(format!("{classifier}.{file}.jsonl")),
                max_bytes: config.max_bytes,
                buffer: Mutex::default(),
                state: Mutex::new(State::Open),
                written: count("written"),
                dropped: count("dropped"),
            })
        };
        Self {
            labelled: sink("labelled"),
            sample: sink("sample"),
            sample_share: config.sample_share,
        }
    }

    /// Stores a random share of `texts`, and returns their indices in ascending order.
    pub(super) fn sample(&self, texts: &[String]) -> Vec<usize> {
        let picked: Vec<usize> = picks(texts.len(), self.sample_share).collect();
        self.sample.append(picked.iter().map(|&index| Row { text: &texts[index], label: None }));
        picked
    }

    pub(super) fn label<'a>(&self, texts_and_labels: impl Iterator<Item = (&'a str, &'a str)>) {
        self.labelled
            .append(texts_and_labels.map(|(text, label)| Row { text, label: Some(label) }));
    }
}

impl Sink {
    fn append<'a>(self: &Arc<Self>, rows: impl Iterator<Item = Row<'a>>) {
        let mut lines = Vec::new();
        for row in rows {
            serde_json::to_writer(&mut lines, &row).expect("strings always serialise");
            lines.push(b'\n');
        }
        if lines.is_empty() {
            return;
        }
        let mut buffer = locked(&self.buffer);
        if buffer.len() > MAX_BUFFERED_BYTES {
            return self.dropped.increment(count_lines(&lines));
        }
        // Lines in the buffer mean that a flush is already on its way.
        if buffer.is_empty() {
            let sink = self.clone();
            tokio::task::spawn_blocking(move || sink.flush());
        }
        buffer.append(&mut lines);
    }

    fn flush(&self) {
        let mut state = locked(&self.state);
        let lines = std::mem::take(&mut *locked(&self.buffer));
        let written = self.write(&lines, &mut state).unwrap_or_else(|error| {
            if std::mem::replace(&mut *state, State::Failing) != State::Failing {
                tracing::error!(%error, "cannot capture to {}", self.path.display());
            }
            0
        });
        self.written.increment(count_lines(&lines[..written]));
        self.dropped.increment(count_lines(&lines[written..]));
    }

    /// Opens the file anew each time, so that moving it away starts a fresh one.
    fn write(&self, lines: &[u8], state: &mut State) -> io::Result<usize> {
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?;
        // Routers may share the directory.
        file.lock()?;
        let size = file.metadata()?.len();
        if *state == (State::Full { bytes: size }) {
            return Ok(0);
        }
        let room = self.max_bytes.saturating_sub(size).min(lines.len() as u64) as usize;
        let whole = lines[..room].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        if let Err(error) = file.write_all(&lines[..whole]) {
            file.set_len(size)?;
            return Err(error);
        }
        *state = State::Open;
        if whole < lines.len() {
            tracing::warn!("{} is full: move it away to capture more", self.path.display());
            // An empty file is full only for a text larger than the cap, and cannot shrink.
            if let bytes @ 1.. = size + whole as u64 {
                *state = State::Full { bytes };
            }
        }
        Ok(whole)
    }
}

fn count_lines(lines: &[u8]) -> u64 {
    lines.iter().filter(|&&byte| byte == b'\n').count() as u64
}
