//! The dictionary alone on one thread: what a router could do if requests cost nothing.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use emb_gam_core::Dictionary;
use emb_gam_data::Table;

use super::Args;
use super::tally::Run;
use super::workload::{Length, true_classes};

pub(super) fn run(path: &Path, table: &Table, args: &Args, length: Length) -> anyhow::Result<Run> {
    let dictionary = Dictionary::load(path)?;
    let head = dictionary.head();
    let truth = true_classes(table, (dictionary.labels(), head), args.ignore_labels)?;
    let mut scorer = dictionary.scorer();
    let is_right = |(text, class): &(&String, &usize)| {
        let score = scorer.score(text);
        head.read(score.class, score.probabilities).0 == **class
    };
    let correct = table.texts.iter().zip(&truth).filter(is_right).count();

    let started = Instant::now();
    let mut passes = 0;
    while length.includes(passes, 1, started.elapsed()) {
        for text in &table.texts {
            black_box(scorer.score(black_box(text)));
        }
        passes += 1;
    }
    let (seconds, answered) = (started.elapsed().as_secs_f64(), passes * table.texts.len());
    Ok(Run {
        threshold: 0.0,
        seconds,
        answered: answered as u64,
        failed: 0,
        texts_per_second: answered as f64 / seconds,
        coverage: 1.0,
        accuracy: (!truth.is_empty()).then(|| correct as f64 / truth.len() as f64),
        dictionary: None,
        corrected: None,
        remembered: None,
        student: None,
        fallback: None,
        degraded: None,
        abstained: None,
        unanswered: None,
        memory_bytes: memory_stats::memory_stats().map(|now| now.physical_mem as u64),
    })
}
