//! The edits, in the order in which they are made. Each leaves a line in the dictionary's log.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use emb_gam_core::Dictionary;

use crate::sheet;

/// A CSV's changes are logged one by one up to this many, and only counted beyond it.
const LOGGED_ROWS: usize = 100;

#[derive(clap::Args)]
#[command(next_help_heading = "Edits, made in this order")]
pub(super) struct Changes {
    /// Take weights from a CSV like `inspect --csv` writes; a row without weights is removed
    #[arg(long, value_name = "CSV")]
    pub(super) apply: Option<PathBuf>,

    /// With --apply: also remove the entries that the CSV does not list
    #[arg(long, requires = "apply")]
    remove_missing: bool,

    /// Prune n-grams of more than N words
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_words: Option<u32>,

    /// Prune n-grams of two or more words that fewer than N of the fit's texts held
    #[arg(long, value_name = "N")]
    min_count: Option<u32>,

    /// Prune entries whose largest push for one label over another is below W
    #[arg(long, value_name = "W")]
    min_weight: Option<f32>,

    /// Remove an n-gram; may be repeated
    #[arg(long, value_name = "NGRAM", allow_hyphen_values = true)]
    remove: Vec<String>,

    /// Add or replace an n-gram: 'a gem=positive:2', where other labels get 0, or 'a gem=-1,1'
    /// with a weight for each label; may be repeated
    #[arg(long, value_name = "NGRAM=WEIGHTS", allow_hyphen_values = true)]
    set: Vec<String>,

    /// Add a line to the log, such as the reason for these edits
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

impl Changes {
    pub(super) fn make(
        &self,
        dictionary: &mut Dictionary,
        encoding: Option<&str>,
    ) -> anyhow::Result<()> {
        let mut log = Vec::new();
        if let Some(path) = &self.apply {
            log = apply(dictionary, path, encoding, self.remove_missing)?;
        }
        if let Some(most) = self.max_words {
            let removed = dictionary.limit_order(most as usize);
            log.push(format!("pruned {removed} n-grams of more than {most} words"));
        }
        if let Some(least) = self.min_count {
            let removed = dictionary.prune_by_count(least);
            log.push(format!("pruned {removed} n-grams seen in fewer than {least} texts"));
        }
        if let Some(least) = self.min_weight {
            ensure!(least.is_finite() && least >= 0.0, "--min-weight must be 0 or more");
            let head = dictionary.head();
            let removed = dictionary.retain(|entry| head.strength(entry.weights) >= least);
            log.push(format!("pruned {removed} entries weaker than {least}"));
        }
        for ngram in &self.remove {
            log.push(replace(dictionary, ngram, None)?.with_context(|| {
                format!("--remove {ngram:?}: there is no such entry; see `emb-gam inspect --ngram`")
            })?);
        }
        for setting in &self.set {
            let line = parse_setting(setting, dictionary.labels())
                .and_then(|(ngram, weights)| replace(dictionary, ngram, Some(&weights)));
            log.extend(line.with_context(|| format!("--set {setting:?}"))?);
        }
        log.extend(self.note.iter().map(|note| format!("note: {note}")));
        ensure!(
            !log.is_empty() || self.apply.is_some() || !self.set.is_empty(),
            "there is nothing to do; pass --set, --remove, --apply, --min-count, --min-weight or \
             --max-words"
        );
        log.into_iter().for_each(|line| dictionary.record_edit(line));
        Ok(())
    }
}

/// Sets or removes one entry. Returns the line for the log, unless nothing changed.
fn replace(
    dictionary: &mut Dictionary,
    ngram: &str,
    weights: Option<&[f32]>,
) -> anyhow::Result<Option<String>> {
    let old = dictionary.weights(ngram).map(<[f32]>::to_vec);
    match weights {
        Some(weights) => dictionary.set(ngram, weights)?,
        None => _ = dictionary.remove(ngram),
    }
    let ngram = dictionary.splitting().spell(ngram);
    Ok(match (old, dictionary.weights(&ngram)) {
        (None, Some(new)) => Some(format!("added {ngram:?} with {new:?}")),
        (Some(old), None) => Some(format!("removed {ngram:?}, which had {old:?}")),
        (Some(old), Some(new)) if old != new => {
            Some(format!("set {ngram:?} to {new:?}, from {old:?}"))
        }
        _ => None,
    })
}

fn apply(
    dictionary: &mut Dictionary,
    path: &Path,
    encoding: Option<&str>,
    remove_missing: bool,
) -> anyhow::Result<Vec<String>> {
    let rows = sheet::import(path, encoding, dictionary.labels())?;
    let mut log = Vec::new();
    for row in &rows {
        let line = replace(dictionary, &row.ngram, row.weights.as_deref());
        log.extend(line.with_context(|| format!("{}, line {}", path.display(), row.line))?);
    }
    if log.len() > LOGGED_ROWS {
        let more = log.drain(LOGGED_ROWS..).len();
        log.push(format!("changed {more} more entries from the same CSV"));
    }
    let listed: HashSet<_> = rows.iter().map(|row| row.ngram.as_str()).collect();
    let missing = dictionary.entries().filter(|entry| !listed.contains(&*entry.ngram)).count();
    if missing > 0 && remove_missing {
        dictionary.retain(|entry| listed.contains(&*entry.ngram));
        log.push(format!("removed {missing} entries that the CSV did not list"));
    } else if missing > 0 {
        eprintln!("note: kept {missing} entries that the CSV lacks; --remove-missing removes them");
    }
    Ok(log)
}

fn parse_setting<'a>(setting: &'a str, labels: &[String]) -> anyhow::Result<(&'a str, Vec<f32>)> {
    let Some((ngram, given)) = setting.rsplit_once('=') else {
        bail!("write NGRAM=LABEL:WEIGHT, with one of the labels {labels:?}");
    };
    let number = |text: &str| -> anyhow::Result<f32> {
        text.trim().parse().ok().with_context(|| format!("{text:?} is not a number"))
    };
    if !given.contains(':') {
        let weights: Vec<_> = given.split(',').map(number).collect::<Result<_, _>>()?;
        ensure!(
            weights.len() == labels.len(),
            "give a weight for each of {labels:?}, or write NGRAM=LABEL:WEIGHT"
        );
        return Ok((ngram, weights));
    }
    let mut weights = vec![0.0; labels.len()];
    for pair in given.split(',') {
        let (label, weight) =
            pair.rsplit_once(':').context("write every weight as LABEL:WEIGHT")?;
        let class = emb_gam_core::labels::find(labels, label)
            .with_context(|| format!("{label:?} is not one of the labels {labels:?}"))?;
        weights[class] = number(weight)?;
    }
    Ok((ngram, weights))
}
