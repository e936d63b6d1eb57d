//! Writes a classifier's capture files, off the request path.

use std::sync::{Arc, Mutex};

use emb_gam_site::capture::{CaptureConfig, Labelled, LatestRows, Sampled, count_lines, to_lines};
use metrics::{Counter, counter};

use super::sampling::picks;
use crate::threads::locked;

/// When the disk is slower than the traffic, batches beyond this are dropped.
const MAX_BUFFERED_BYTES: usize = 8 << 20;

pub(crate) struct Recorder {
    labelled: Arc<Sink>,
    sample: Arc<Sink>,
    sample_share: f64,
}

struct Sink {
    file: LatestRows,
    buffer: Mutex<Vec<u8>>,
    /// Held while writing.
    is_failing: Mutex<bool>,
    written: Counter,
    dropped: Counter,
}

impl Recorder {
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
            tracing::error!("cannot capture: {error:#}");
        }
        let (dropped, written) = lines.split_at(lines.len() - written.unwrap_or(0));
        self.written.increment(count_lines(written));
        self.dropped.increment(count_lines(dropped));
    }
}
