//! Writes a classifier's capture files, off the request path.

use std::sync::{Arc, Mutex};

use emb_gam_cascade::teacher::{Answer, Facts};
use emb_gam_cascade::{Route, Verdict};
use emb_gam_site::capture::{
    CaptureConfig, CaptureFiles, Labelled, LatestRows, count_lines, from_lines, to_lines,
};
use emb_gam_site::review::{Doubt, ReviewReason};
use metrics::{Counter, counter};

use super::memory::Memory;
use crate::threads::locked;

/// When the disk is slower than the traffic, batches beyond this are dropped.
const MAX_BUFFERED_BYTES: usize = 8 << 20;
const SURELY_WHOLE_BYTES: usize = 500;

pub(super) struct Recorder {
    config: CaptureConfig,
    teacher: Facts,
    labelled: Arc<Sink>,
    sample: Arc<Sink>,
    sample_answers: Arc<Sink>,
    remembered: Arc<Sink>,
    review: Arc<Sink>,
    answered: Arc<Sink>,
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
    /// `teacher` has its labels in the order of the logits that are to be written.
    pub(super) fn new(classifier: &str, config: &CaptureConfig, teacher: Facts) -> Self {
        tracing::info!(
            classifier,
            "it keeps texts in {}; `emb-gam forget` deletes them",
            config.directory.display()
        );
        let sink = |name: Option<&'static str>, file| {
            let count = |outcome: &'static str| {
                let labels = [("classifier", classifier), ("file", name?), ("outcome", outcome)];
                Some(counter!(
                    "embgam_captured_texts_total",
                    &labels.map(|(k, v)| (k, v.to_owned()))
                ))
            };
            let [written, dropped] =
                ["written", "dropped"].map(|it| count(it).unwrap_or(Counter::noop()));
            Arc::new(Sink {
                file,
                buffer: Mutex::default(),
                is_failing: false.into(),
                written,
                dropped,
            })
        };
        let CaptureFiles { labelled, sample, sample_answers, remembered, review, answered, .. } =
            config.files(classifier);
        Self {
            config: config.clone(),
            teacher,
            labelled: sink(Some("labelled"), labelled),
            sample: sink(Some("sample"), sample),
            sample_answers: sink(None, sample_answers),
            remembered: sink(None, remembered),
            review: sink(None, review),
            answered: sink(None, answered),
        }
    }

    pub(super) fn sample<'t>(&self, texts: impl Iterator<Item = &'t str>) {
        self.sample.append(to_lines(texts.map(|text| self.config.sampled(text))));
    }

    /// Where there is no teacher, takes the texts outside the sample.
    pub(super) fn answered<'t>(&self, texts: impl Iterator<Item = (&'t str, &'t Verdict)>) {
        let sure = texts.filter(|(_, verdict)| matches!(verdict.route, Route::Tier(_)));
        self.answered.append(to_lines(sure.map(|(text, _)| self.config.sampled(text))));
    }

    /// Takes texts for a person to look at, each with the teacher's answer if an audit got one.
    pub(super) fn doubt<'t>(
        &self,
        texts: impl Iterator<Item = (&'t str, &'t Verdict, Option<usize>)>,
    ) {
        let Facts { labels, head, .. } = &self.teacher;
        let named = |answer| head.classes(answer).map(|class| labels[class].clone()).collect();
        self.review.append(to_lines(texts.map(|(text, verdict, teacher)| Doubt {
            text: self.config.sampled(text),
            reason: match verdict.route {
                Route::Abstained => ReviewReason::Abstained,
                Route::Unanswered => ReviewReason::Unanswered,
                _ => ReviewReason::Disagreed,
            },
            given: (verdict.route != Route::Unanswered).then(|| named(verdict.answer)),
            teacher: teacher.map(named),
        })));
    }

    /// Takes whether each text is in the sample, which nothing may learn from.
    pub(super) fn label(&self, answers: &[(&str, &Answer, bool)], memory: Option<&Memory>) {
        let write = |sink: &Arc<Sink>, is_its: &dyn Fn(&(&str, &Answer, bool)) -> bool| {
            let rows = answers.iter().filter(|it| is_its(it));
            sink.append(to_lines(
                rows.map(|(text, answer, _)| self.config.row(text, &self.teacher, &answer.logits)),
            ));
        };
        write(&self.labelled, &|&(.., is_sampled)| !is_sampled);
        write(&self.sample_answers, &|&(.., is_sampled)| is_sampled);
        memory.inspect(|it| self.remember(answers.iter().map(|it| (it.0, it.1)), it));
    }

    /// A sampled text goes in with its reply, since nobody could ask for that later.
    pub(super) fn overhear(&self, text: &str, label: Option<&str>, is_sampled: bool) {
        let sink = if is_sampled { &self.sample } else { &self.labelled };
        let row = (is_sampled || label.is_some())
            .then(|| self.config.overheard(text, &self.teacher, label));
        sink.append(to_lines(row.into_iter()));
    }

    /// Those of the texts that are frequent.
    pub(super) fn remember<'a>(
        &self,
        answers: impl Iterator<Item = (&'a str, &'a Answer)>,
        memory: &Memory,
    ) {
        let news = answers.filter(|(text, answer)| memory.offer(text, answer));
        self.remembered.append(to_lines(
            news.map(|(text, it)| self.config.row(text, &self.teacher, &it.logits)),
        ));
    }

    /// With what this teacher said of frequent texts before. A row does not say whether its text
    /// was cut, so one that may have been is asked about again.
    pub(super) fn restore_memory(&self) -> Memory {
        let memory = Memory::new();
        let lines = self.remembered.file.read().inspect_err(|error| tracing::error!("{error:#}"));
        for row in from_lines::<Labelled>(&lines.unwrap_or_default())
            .filter(|row| row.text.len() <= SURELY_WHOLE_BYTES)
        {
            row.logits(&self.teacher).inspect(|it| {
                memory.restore(&row.text, Answer { logits: it.clone(), truncated: false })
            });
        }
        memory
    }

    /// The teacher no longer gives these answers, so no restart may bring them back.
    pub(super) fn drop_remembered(&self, text: Option<String>) {
        let sink = self.remembered.clone();
        let is_kept = move |line: &[u8]| {
            text.as_ref().is_some_and(|it| from_lines(line).any(|row: Labelled| row.text != *it))
        };
        tokio::task::spawn_blocking(move || {
            sink.file.retain(is_kept).inspect_err(|error| tracing::error!("{error:#}"))
        });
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
