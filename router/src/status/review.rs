//! How much waits for a person.

use std::collections::BTreeMap;

use emb_gam_site::review::Reason;
use serde::Serialize;

use super::words::{Answer, counted};
use crate::classifier::Classifier;

#[derive(Serialize)]
pub(super) struct Review {
    waiting: BTreeMap<Reason, usize>,
    corrections: usize,
}

impl Review {
    /// `None` if no texts are captured.
    pub(super) fn of(classifier: &Classifier) -> Option<Self> {
        classifier.backlog().map(|(waiting, corrections)| Self { waiting, corrections })
    }

    pub(super) fn in_words(review: Option<&Self>) -> Answer {
        let mut answer = Answer::to("review", "What waits for review?");
        let Some(Self { waiting, corrections }) = review else {
            answer.say("Nothing, since it keeps no texts. It would with keep_learning or capture in the YAML.");
            return answer;
        };
        let each = waiting.iter().map(|(reason, &count)| {
            let why = match reason {
                Reason::Disagreed => "where an audit disagreed",
                Reason::Abstained => "that it abstained on",
                Reason::Unanswered => "that the teacher gave no label",
                Reason::Sampled => "drawn at random for the next certificate",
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
