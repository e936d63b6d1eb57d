//! Opt-in capture: the only place where texts are stored.
//!
//! One file gathers what the fallback labelled, to learn from. Those texts are mostly the hard
//! ones, so certifying gets a file of its own: a uniform sample, kept out of the first.

mod file;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use emb_gam_cascade::Head;
use emb_gam_core::labels::find;
use emb_gam_core::model::top_class;
use metrics::{Counter, counter};
use serde::{Deserialize, Serialize};

pub(crate) use self::file::LatestRows;
use self::file::count_lines;
use crate::classifier::locked;
use crate::classifier::sampling::picks;
use crate::config::CaptureConfig;

/// When the disk is slower than the traffic, batches beyond this are dropped.
const MAX_BUFFERED_BYTES: usize = 8 << 20;
/// The probability of each other class, in a row that has only a label.
const RULED_OUT: f32 = 1e-9;
/// With many classes, the unlikely ones would fill the file.
const MOST_LISTED: usize = 8;

pub(crate) struct Capture {
    labelled: Arc<Sink>,
    sample: Arc<Sink>,
    sample_share: f64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sampled {
    pub(crate) text: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Labelled {
    pub(crate) text: String,
    label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Vec<String>>,
    #[serde(default)]
    probabilities: BTreeMap<String, f32>,
}

/// Writes off the request path.
struct Sink {
    file: LatestRows,
    buffer: Mutex<Vec<u8>>,
    /// Held while writing.
    is_failing: Mutex<bool>,
    written: Counter,
    dropped: Counter,
}

impl Labelled {
    pub(crate) fn new(text: &str, labels: &[String], head: Head, logits: &[f32]) -> Self {
        let mut probabilities = logits.to_vec();
        head.activate(&mut probabilities);
        let mut ranked: Vec<_> = labels.iter().zip(probabilities).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let most = MOST_LISTED + head.classes(head.answer(logits)).count().saturating_sub(1);
        let listed = ranked.into_iter().take(most).map(|(label, share)| (label.clone(), share));
        Self {
            text: text.to_owned(),
            label: labels[top_class(logits)].clone(),
            labels: head.listed(head.answer(logits), labels),
            probabilities: listed.collect(),
        }
    }

    /// `None` if the row is about other labels.
    pub(crate) fn logits(&self, labels: &[String], head: Head) -> Option<Vec<f32>> {
        (Head::of(self.labels.is_some()) == head).then_some(())?;
        let least = self.probabilities.values().copied().reduce(f32::min).unwrap_or(RULED_OUT);
        let mut shares = vec![least; labels.len()];
        shares[find(labels, &self.label)?] = 1.0;
        for (label, &share) in &self.probabilities {
            shares[find(labels, label)?] = share;
        }
        Some(shares.into_iter().map(|share| head.logit(share)).collect())
    }
}

impl CaptureConfig {
    /// The labelled texts, and the sample.
    pub(crate) fn files(&self, classifier: &str) -> [LatestRows; 2] {
        ["labelled", "sample"].map(|file| LatestRows {
            path: self.directory.join(format!("{classifier}.{file}.jsonl")),
            max_bytes: self.max_bytes,
        })
    }
}

impl Capture {
    pub(crate) fn new(classifier: &str, config: &CaptureConfig) -> Self {
        let sink = |name: &'static str, file| {
            let count = |outcome: &'static str| {
                let labels = [("classifier", classifier), ("file", name), ("outcome", outcome)];
                counter!("embgam_captured_texts_total", &labels.map(|(k, v)| (k, v.to_owned())))
            };
            let (written, dropped) = (count("written"), count("dropped"));
            Arc::new(Sink {
                file,
                buffer: Mutex::default(),
                is_failing: false.into(),
                written,
                dropped,
            })
        };
        let [labelled, sample] = config.files(classifier);
        let (labelled, sample) = (sink("labelled", labelled), sink("sample", sample));
        Self { labelled, sample, sample_share: config.sample_share }
    }

    /// Stores a random share of `texts`, and returns their indices in ascending order.
    pub(crate) fn sample(&self, texts: &[String]) -> Vec<usize> {
        let picked: Vec<usize> = picks(texts.len(), self.sample_share).collect();
        self.sample.append(to_lines(picked.iter().map(|&at| Sampled { text: texts[at].clone() })));
        picked
    }

    pub(crate) fn label(&self, rows: impl Iterator<Item = Labelled>) {
        self.labelled.append(to_lines(rows));
    }
}

pub(crate) fn to_lines(rows: impl Iterator<Item = impl Serialize>) -> Vec<u8> {
    let mut lines = Vec::new();
    for row in rows {
        serde_json::to_writer(&mut lines, &row).expect("rows always serialise");
        lines.push(b'\n');
    }
    lines
}

impl Sink {
    fn append(self: &Arc<Self>, mut lines: Vec<u8>) {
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
        let mut is_failing = locked(&self.is_failing);
        let lines = std::mem::take(&mut *locked(&self.buffer));
        let written = self.file.append(&lines);
        if let (Err(error), false) =
            (&written, std::mem::replace(&mut *is_failing, written.is_err()))
        {
            tracing::error!(%error, "cannot capture to {}", self.file.path.display());
        }
        let (dropped, written) = lines.split_at(lines.len() - written.unwrap_or(0));
        self.written.increment(count_lines(written));
        self.dropped.increment(count_lines(dropped));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_with_and_without_probabilities_give_logits() {
        let labels = ["YES".to_owned(), "NO".to_owned()];
        let logits =
            |row| serde_json::from_str::<Labelled>(row).unwrap().logits(&labels, Head::SingleLabel);
        assert_eq!(logits(r#"{"text":"a","label":"no"}"#), Some(vec![RULED_OUT.ln(), 0.0]));
        assert_eq!(logits(r#"{"text":"a","label":"maybe"}"#), None);
        let back = Labelled::new("a", &labels, Head::SingleLabel, &[1.0, -2.0])
            .logits(&labels, Head::SingleLabel)
            .unwrap();
        assert!((back[0] - back[1] - 3.0).abs() < 1e-5, "{back:?}");
    }
}
