//! How much waits for a person.

use std::collections::BTreeMap;

use emb_gam_site::review::ReviewReason;
use serde::Serialize;

use super::words::{Finding, counted};
use crate::classifier::Classifier;

#[derive(Serialize)]
pub(super) struct Review {
    waiting: BTreeMap<ReviewReason, usize>,
    corrections: usize,
}

impl Review {
    /// `None` if no texts are captured.
    pub(super) fn of(classifier: &Classifier) -> Option<Self> {
        classifier.backlog().map(|(waiting, corrections)| Self { waiting, corrections })
    }

    pub(super) fn in_words(review: Option<&Self>) -> Finding {
        let mut answer = Finding::to("review", "What waits for review?");
        let Some(Self { waiting, corrections }) = review else {
            answer.say("Nothing, since it keeps no texts. It would with keep_learning or capture in the YAML.");
            return answer;
        };
        let each = waiting.iter().map(|(reason, &count)| {
            let why = match reason {
                ReviewReason::Disagreed => "where an audit disagreed",
                ReviewReason::Abstained => "that it abstained on",
                ReviewReason::Unanswered => "that the teacher gave no label",
                ReviewReason::Sampled => "drawn at random for the next certificate",
            };
            format!("{} {why}", counted(count as u64, "text"))
        });
        answer.say(if waiting.is_empty() {
            "Nothing.".into()
        } else {
            Vec::from_iter(each).join("; ") + "."
        });
        if *corrections > 0 {
            answer.say(format!("People have labelled {}.", counted(*corrections as u64, "text")));
        }
        answer
    }
}
