//! Learning where there is no teacher, and people label texts in its place.
//!
//! They cannot label all of the sample, and those that they chose would not be uniform. So a part is
//! drawn for them at random, and it counts only as far as they have labelled every text in it.

use emb_gam_cascade::teacher::Facts;
use emb_gam_cascade::{Bar, Route};

use crate::assembly::Assembly;
use crate::capture::{CaptureFiles, Sampled, count_lines, from_lines, to_lines};
use crate::review::Corrections;

/// The tiers' own answers are this many times the texts that they were learned from, at most.
const OWN_ANSWERS: usize = 4;

/// `None` where no label fits.
type Logits = Option<Vec<f32>>;

/// Of the people who label for this cascade.
pub fn reviewer_of(served: &Assembly) -> Facts {
    let (labels, head) = (served.labels.clone(), served.cascade.head());
    Facts { name: "the reviewers".into(), labels, head, ..Facts::default() }
}

/// Moves texts from the sample until `wanted` are drawn.
pub(super) fn draw(files: &CaptureFiles, wanted: usize) -> anyhow::Result<()> {
    let drawn = count_lines(&files.drawn.read()?) as usize;
    if drawn >= wanted {
        return Ok(());
    }
    let sample: Vec<Sampled> = from_lines(&files.sample.read()?).collect();
    let mut picks = fastrand::choose_multiple(0..sample.len(), wanted - drawn);
    picks.sort_unstable();
    let lines = to_lines(picks.iter().map(|&at| &sample[at]));
    files.sample.remove(&lines)?;
    files.drawn.append(&lines).map(drop)
}

/// The drawn texts, and the logits of those before the first that nobody has labelled.
pub(super) fn drawn(
    files: &CaptureFiles,
    corrections: &Corrections,
) -> anyhow::Result<(Vec<Sampled>, Vec<Logits>)> {
    let rows: Vec<Sampled> = from_lines(&files.drawn.read()?).collect();
    let answers = rows.iter().map_while(|row| corrections.get(&row.text));
    let logits = answers.map(|answer| answer.map(|it| corrections.logits(it))).collect();
    Ok((rows, logits))
}

/// After a round on these `rows`. What was not drawn goes too, since people may have labelled some
/// of it as abstained texts, which have now been learned.
pub(super) fn discard(files: &CaptureFiles, rows: &[Sampled]) -> anyhow::Result<()> {
    files.sample.retain(|_| false)?;
    files.drawn.remove(&to_lines(rows.iter()))
}

/// The texts that the served cascade was learned from may be gone. What it knows is handed on by
/// its answers to the latest texts that it is sure of.
pub(super) fn own_answers(
    files: &CaptureFiles,
    served: &Assembly,
    reviewer: &Facts,
) -> anyhow::Result<Vec<(String, Vec<f32>)>> {
    let rows: Vec<Sampled> = from_lines(&files.answered.read()?).collect();
    let learned_from = served.dictionary.as_ref().map_or(0, |it| it.facts().texts);
    let latest = &rows[rows.len().saturating_sub(OWN_ANSWERS * learned_from)..];
    let texts = Vec::from_iter(latest.iter().map(|row| row.text.as_str()));
    let verdicts = served.cascade_for(Some(reviewer))?.classify(&texts, Bar::default(), None)?;
    let sure = texts.iter().zip(verdicts).filter(|(_, it)| matches!(it.route, Route::Tier(_)));
    let logits = |scores: Vec<f32>| scores.into_iter().map(|it| reviewer.head.logit(it)).collect();
    Ok(sure.map(|(&text, verdict)| (text.to_owned(), logits(verdict.scores))).collect())
}
