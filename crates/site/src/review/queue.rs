//! The texts that a person should look at next.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::corrections::Corrections;
use crate::capture::{CaptureFiles, Sampled, from_lines};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewReason {
    /// An audit found that the teacher gives another answer.
    Disagreed,
    Abstained,
    Unanswered,
    /// It was drawn at random, to certify on.
    Sampled,
}

/// A row of the review file.
#[derive(Serialize, Deserialize)]
pub struct Doubt {
    #[serde(flatten)]
    pub text: Sampled,
    pub reason: ReviewReason,
    /// The labels that the caller got, and those of the teacher.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub teacher: Option<Vec<String>>,
}

pub struct Waiting {
    pub doubt: Doubt,
    /// How often it has come lately.
    pub times: usize,
}

/// Each text that nobody has labelled, once. Doubts come by how frequent and then how new they are,
/// in turn with the texts that were drawn for a certificate.
pub fn waiting(files: &CaptureFiles, corrections: &Corrections) -> anyhow::Result<Vec<Waiting>> {
    let is_open = |text: &Sampled| corrections.get(&text.text).is_none();
    let (mut drawn, mut are_drawn) = (Vec::new(), HashSet::new());
    for text in from_lines::<Sampled>(&files.drawn.read_if_there()?).filter(is_open) {
        if are_drawn.insert(text.text.clone()) {
            let doubt = Doubt { text, reason: ReviewReason::Sampled, given: None, teacher: None };
            drawn.push(Waiting { doubt, times: 1 });
        }
    }
    let mut latest = HashMap::<String, (usize, Waiting)>::new();
    for (line, doubt) in from_lines::<Doubt>(&files.review.read_if_there()?).enumerate() {
        if is_open(&doubt.text) && !are_drawn.contains(&doubt.text.text) {
            let times = latest.get(&doubt.text.text).map_or(1, |(_, it)| it.times + 1);
            latest.insert(doubt.text.text.clone(), (line, Waiting { doubt, times }));
        }
    }
    let mut doubts = Vec::from_iter(latest.into_values());
    doubts.sort_by_key(|(line, it)| std::cmp::Reverse((it.times, *line)));
    let doubts = doubts.into_iter().map(|(_, waiting)| waiting);
    let mut all = Vec::from_iter(doubts.enumerate().chain(drawn.into_iter().enumerate()));
    all.sort_by_key(|(turn, _)| *turn);
    Ok(all.into_iter().map(|(_, waiting)| waiting).collect())
}
