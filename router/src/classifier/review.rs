//! What a person is shown of a text: its route, and the words that led there.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use emb_gam_cascade::{Bar, Route, Scores, Sifter, Verdict};
use emb_gam_pages::highlight::pieces;
use emb_gam_site::review::{Doubt, ReviewReason, Waiting, waiting};
use emb_gam_site::stamp::Stamp;
use serde::Serialize;

use super::{Batch, Classifier, Snapshot};
use crate::refusal::Refusal;
use crate::threads::{blocking, locked};

const TEXTS_AT_A_TIME: usize = 20;

/// How many texts wait for each reason, and how the files looked when they were counted.
pub(super) type Backlog = ([Stamp; 3], BTreeMap<ReviewReason, usize>);

#[derive(Serialize)]
pub(crate) struct ToReview {
    text: String,
    reason: ReviewReason,
    times: usize,
    given: Option<Vec<String>>,
    teacher: Option<Vec<String>>,
    /// A sampled text has none, since a guess would sway the label that it is certified against.
    reasons: Option<Highlighted>,
}

/// The words that push toward a label, or against it.
#[derive(Serialize)]
pub(crate) struct Highlighted {
    of: &'static str,
    label: String,
    /// They join up to the text. Each has a strength from −1 to 1.
    pieces: Vec<(String, f32)>,
}

#[derive(Serialize)]
pub(crate) struct Trial {
    /// `awaiting` if the teacher was needed, and did not answer.
    route: &'static str,
    label: Option<String>,
    confidence: f32,
    unfamiliar: Option<&'static str>,
    tiers: Vec<Asked>,
    reasons: Option<Highlighted>,
}

/// A tier that saw the text. Its sureness is 0 where it may not answer at all.
#[derive(Serialize)]
struct Asked {
    tier: &'static str,
    label: String,
    sureness: f32,
    needed: f32,
}

impl Classifier {
    /// It reads files. `None` if no texts are captured.
    pub(crate) fn backlog(&self) -> Option<(BTreeMap<ReviewReason, usize>, usize)> {
        let snapshot = self.snapshot();
        let files = snapshot.settings.capture.as_ref()?.files(&self.name);
        let stamps =
            [&files.review, &files.drawn, &files.corrections].map(|it| Stamp::of(&it.path));
        let mut backlog = locked(&self.backlog);
        if backlog.as_ref().is_none_or(|(then, _)| *then != stamps) {
            let mut counts = BTreeMap::new();
            for Waiting { doubt, .. } in snapshot.waiting(&self.name).unwrap_or_default() {
                *counts.entry(doubt.reason).or_default() += 1;
            }
            *backlog = Some((stamps, counts));
        }
        Some((backlog.as_ref()?.1.clone(), snapshot.corrections.as_ref()?.count()))
    }

    /// The next few texts, after the first `skipped`.
    pub(crate) async fn to_review(&self, skipped: usize) -> anyhow::Result<Vec<ToReview>> {
        let (snapshot, name) = (self.snapshot(), self.name.clone());
        let waiting = blocking(move || snapshot.waiting(&name)).await?;
        let mut listed = Vec::new();
        for Waiting { doubt, times } in waiting.into_iter().skip(skipped).take(TEXTS_AT_A_TIME) {
            let Doubt { text, reason, given, teacher } = doubt;
            let reasons = match reason {
                ReviewReason::Sampled => None,
                _ => tiers_reasons(&self.snapshot(), &text.text).await,
            };
            listed.push(ToReview { text: text.text, reason, times, given, teacher, reasons });
        }
        Ok(listed)
    }

    /// Answers as a request would, but nothing counts, samples or stores the text.
    pub(crate) async fn try_out(&self, text: String) -> Result<Trial, Refusal> {
        let batch = Batch { texts: vec![text], ..Batch::default() };
        let mut sifted = self.sift_unsampled(&batch).await?;
        if let Some(Ok(reply)) = self.forward(&batch, &sifted).await.unwrap_or_default().pop() {
            sifted.verdicts[0].settle(Some(reply), Scores::None);
        }
        let (snapshot, verdict, text) = (&sifted.snapshot, &sifted.verdicts[0], &batch.texts[0]);
        let mut reasons = None;
        if matches!(verdict.route, Route::Teacher | Route::Remembered) {
            let mut prediction = [Default::default()];
            self.explain(snapshot, &batch, &sifted.verdicts, &mut prediction).await;
            reasons = prediction[0].saliency.take().map(|found| {
                let words = found.words.iter();
                let weights = words.map(|it| (it.start as usize..it.end as usize, it.importance));
                Highlighted::new("teacher", found.label.clone(), text, weights)
            });
        }
        if reasons.is_none() && verdict.guesser().is_some() {
            reasons = tiers_reasons(snapshot, text).await;
        }
        let has_label = !matches!(verdict.route, Route::Awaiting | Route::Unanswered);
        Ok(Trial {
            route: verdict.route.name(),
            label: has_label.then(|| verdict.head.spell(verdict.answer, &self.labels)),
            confidence: verdict.confidence,
            unfamiliar: verdict.unfamiliar.map(|why| why.name()),
            tiers: asked(snapshot, verdict, sifted.bar),
            reasons,
        })
    }
}

impl Snapshot {
    fn waiting(&self, classifier: &str) -> anyhow::Result<Vec<Waiting>> {
        match self.settings.capture.as_ref().zip(self.corrections.as_ref()) {
            Some((capture, corrections)) => {
                waiting(&capture.files(classifier), corrections.refresh()?)
            }
            None => Ok(Vec::new()),
        }
    }
}

impl Highlighted {
    fn new(
        of: &'static str,
        label: String,
        text: &str,
        weights: impl Iterator<Item = (Range<usize>, f32)>,
    ) -> Self {
        let pieces = pieces(text, &Vec::from_iter(weights)).into_iter();
        Self { of, label, pieces: pieces.map(|it| (it.text.to_owned(), it.strength)).collect() }
    }
}

fn asked(snapshot: &Snapshot, verdict: &Verdict, bar: Bar) -> Vec<Asked> {
    let cascade = &snapshot.cascade;
    let tiers = verdict.guesses().iter().zip(cascade.stages()).enumerate();
    let asked = tiers.map(|(at, (guess, stage))| Asked {
        tier: stage.tier.name(),
        label: verdict.head.spell(guess.answer, cascade.labels()),
        sureness: guess.sureness,
        needed: cascade.needed(at, verdict.head.is_single().then_some(guess.answer), bar) as f32,
    });
    asked.collect()
}

/// Of the tier that would answer the text now, or else of the last.
async fn tiers_reasons(snapshot: &Arc<Snapshot>, text: &str) -> Option<Highlighted> {
    let (bar, mut found) = (snapshot.bar(), None);
    let explain = move |sifter: &mut Sifter<'_>, texts: &[String]| {
        let tier = sifter.sift(texts, bar, Scores::None).pop()?.guesser()?;
        Some((tier, sifter.explain(&texts[0], tier).ok()?))
    };
    snapshot.in_turns(&[text.to_owned()], explain, |it| found = it).await;
    let ((tier, found), cascade) = (found?, &snapshot.cascade);
    let (tier, label) = (cascade.stages()[tier].tier.name(), cascade.labels()[found.class].clone());
    let weights = found.contributions.into_iter().map(|it| (it.span, it.weight));
    Some(Highlighted::new(tier, label, text, weights))
}
