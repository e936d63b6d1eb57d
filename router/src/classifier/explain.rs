//! Adds reasons to predictions, within the room that the response has.

use std::sync::Arc;

use emb_gam_cascade::teacher::{Call, Priority};
use emb_gam_cascade::{Route, Scores, Sifter, Verdict};
use emb_gam_core::head::name_of_rival;
use emb_gam_core::model::{TextSaliency, top_class};
use emb_gam_proto::v1::{Contribution, Explanation, Prediction, Saliency, WordImportance};
use emb_gam_rules::{GradientPooling, word_importances};
use prost::Message;

use super::{Batch, Classifier, Snapshot};
use crate::limits::LimitChecks;

/// Saliency costs several times a classification, so one batch gets no more than this.
pub(crate) const MAX_SALIENCY_TEXTS: usize = emb_gam_teachers::MAX_EXPLAINED_TEXTS;

/// Each text's room goes by its length plus this, so that the shortest have some too.
const BASE_LENGTH: usize = 16;

/// A text, and the tier whose guess it was given.
#[derive(Clone)]
struct Guessed(String, usize);

impl AsRef<str> for Guessed {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Classifier {
    pub(super) async fn explain(
        &self,
        snapshot: &Arc<Snapshot>,
        batch: &Batch,
        verdicts: &[Verdict],
        answers: &mut [Prediction],
    ) {
        let (texts, labels) = (&batch.texts, &self.labels);
        let with_scores = batch.scores != Scores::None;
        let room =
            self.limits.room_to_explain(labels, snapshot.cascade.head(), texts.len(), with_scores);
        let lengths: usize = texts.iter().map(|text| text.len() + BASE_LENGTH).sum();
        let room_for = |text: &str| room * (text.len() + BASE_LENGTH) / lengths;

        let (mut forwarded, mut guessed, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for ((text, verdict), answer) in texts.iter().zip(verdicts).zip(answers) {
            match (verdict.route, verdict.guesser()) {
                (Route::Teacher | Route::Remembered, _) => forwarded.push((text.as_str(), answer)),
                (Route::Unanswered, _) | (_, None) => {}
                (_, Some(tier)) => {
                    guessed.push(Guessed(text.clone(), tier));
                    places.push((room_for(text), answer));
                }
            }
        }
        let explain = |sifter: &mut Sifter<'_>, some: &[Guessed]| {
            Vec::from_iter(some.iter().map(|Guessed(text, tier)| sifter.explain(text, *tier)))
        };
        let mut places = places.into_iter();
        let take = |found: Vec<anyhow::Result<_>>| {
            for (found, (room, answer)) in found.into_iter().zip(&mut places) {
                let found = found.inspect_err(|error| self.requests.tier_failed(error)).ok();
                answer.explanation = found.map(|found| explanation(found, labels, room).into());
            }
        };
        snapshot.in_turns(&guessed, explain, take).await;

        forwarded.truncate(MAX_SALIENCY_TEXTS);
        let texts: Vec<&str> = forwarded.iter().map(|(text, _)| *text).collect();
        let Some(teacher) = self.fallback.teacher().ok().filter(|_| !texts.is_empty()) else {
            return;
        };
        let (headers, deadline) = (&batch.caller.headers(), batch.caller.deadline(snapshot));
        let call = Call { texts: &texts, priority: Priority::Request, deadline, headers };
        // The labels are already decided, so a failure here costs only the importances.
        let found = self.fallback.in_time(deadline, teacher.explain(call)).await;
        for ((text, answer), found) in forwarded.into_iter().zip(found.unwrap_or_default()) {
            answer.saliency = Some(saliency(text, &found, &self.labels, room_for(text)).into());
        }
    }
}

fn explanation(found: emb_gam_core::Explanation, labels: &[String], room: usize) -> Explanation {
    let mut contributions = (found.contributions.into_iter())
        .map(|part| Contribution {
            ngram: part.ngram,
            weight: part.weight,
            start: part.span.start as u32,
            end: part.span.end as u32,
            scopes: part.scopes,
        })
        .collect();
    let omitted = keep_strongest(&mut contributions, room, |part| part.weight);
    Explanation {
        contributions,
        runner_up: name_of_rival(labels, (found.class, found.runner_up)),
        intercept: found.intercept,
        margin: found.margin,
        temperature: found.temperature,
        omitted_contributions: omitted.len() as u32,
        omitted_weight: omitted.iter().fold(0.0, |sum, &weight| sum + f64::from(weight)) as f32,
    }
}

fn saliency(text: &str, found: &TextSaliency, labels: &[String], room: usize) -> Saliency {
    let mut words = (word_importances(text, found, GradientPooling::Dot, Default::default())
        .into_iter())
    .map(|word| WordImportance {
        word: word.word,
        importance: word.importance,
        start: word.span.start as u32,
        end: word.span.end as u32,
    })
    .collect();
    let omitted_words = keep_strongest(&mut words, room, |word| word.importance).len() as u32;
    Saliency { words, label: labels[top_class(&found.logits)].clone(), omitted_words }
}

/// Drops the weakest items until the rest encode in `room` bytes, and returns the dropped weights.
fn keep_strongest<T: Message>(items: &mut Vec<T>, room: usize, weight: fn(&T) -> f32) -> Vec<f32> {
    let size = |item: &T| prost::encoding::message::encoded_len(1, item);
    let mut bytes: usize = items.iter().map(size).sum();
    if bytes <= room {
        return Vec::new();
    }
    let mut weakest_first: Vec<usize> = (0..items.len()).collect();
    weakest_first.sort_by(|&a, &b| weight(&items[a]).abs().total_cmp(&weight(&items[b]).abs()));
    let (mut keep, mut dropped) = (vec![true; items.len()], Vec::new());
    for index in weakest_first {
        if bytes <= room {
            break;
        }
        bytes -= size(&items[index]);
        keep[index] = false;
        dropped.push(weight(&items[index]));
    }
    let mut keep = keep.into_iter();
    items.retain(|_| keep.next() == Some(true));
    items.shrink_to_fit();
    dropped
}
