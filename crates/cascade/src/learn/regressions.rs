//! Learns a student that is a sum of regressions.

use std::sync::Arc;

use emb_gam_core::Dictionary;
use emb_gam_core::fit::{self, Examples, Method};
use emb_gam_core::model::top_class;
use emb_gam_student::{Fitted, Taught, Trainer};

use super::crossed::Crossing;
use super::{Learner, Lesson};
use crate::cascade::{Cascade, Guess};
use crate::evaluation::Evaluation;
use crate::familiarity::Familiarity;
use crate::sift::Scores;
use crate::tier::Tier;

/// Regressions learn little from more.
pub(super) const MOST_REGRESSED: usize = 100_000;
/// More would leave more texts to each fold's student, for a gain too small to measure.
pub(super) const FOLDS: usize = 10;
/// Where other texts certify, folds serve only to weigh the regressions.
const FOLDS_TO_BLEND: usize = 3;

/// A cascade that has learned from all of its certifying texts, and how each fared when held out.
pub(super) struct Crossed<'a> {
    pub(super) dictionary: Arc<Dictionary>,
    pub(super) evaluation: Evaluation<'a>,
}

impl Learner<'_> {
    pub(super) fn regression(
        &self,
        lessons: &[Lesson<'_>],
        wants_encoder: bool,
    ) -> anyhow::Result<Arc<dyn Tier>> {
        let texts = Vec::from_iter(lessons.iter().map(|lesson| lesson.text));
        let (trainer, taught) = self.trainer(&texts, lessons, 0.., wants_encoder)?;
        Ok(Arc::new(trainer.student(&trainer.fit(&taught, FOLDS_TO_BLEND, self.progress)?)))
    }

    /// For a costly teacher, to be certified on other texts.
    pub(super) fn regressed_cascade(
        &self,
        lessons: &[Lesson<'_>],
    ) -> anyhow::Result<(Arc<Dictionary>, Cascade)> {
        let lessons = &lessons[..lessons.len().min(MOST_REGRESSED)];
        let (examples, texts) = (self.examples(lessons)?, lessons.iter().map(|it| it.text));
        let texts = Vec::from_iter(texts);
        let (trainer, taught) = self.trainer(&texts, lessons, 0.., true)?;
        self.assemble(&examples, &trainer, &trainer.fit(&taught, FOLDS_TO_BLEND, self.progress)?)
    }

    /// `rows` are the sampled texts that the crossing was made of.
    pub(super) fn cross_fit<'t>(
        &self,
        crossing: &Crossing<'_>,
        (rows, answers): (&[&'t str], &'t [Option<usize>]),
        gate: Familiarity,
    ) -> anyhow::Result<Crossed<'t>> {
        let Crossing { distinct, groups, is_canned, places, .. } = crossing;
        let (examples, texts) = (self.examples(distinct)?, distinct.iter().map(|it| it.text));
        let texts = Vec::from_iter(texts);
        let (trainer, taught) = self.trainer(&texts, distinct, groups.iter().copied(), true)?;
        let fitted = trainer.fit(&taught, FOLDS, self.progress)?;
        let (dictionary, cascade) = self.assemble(&examples, &trainer, &fitted)?;
        let cascade = cascade.gated(gate);

        let mut held_out = vec![None; distinct.len()];
        for (Taught { row, .. }, probabilities) in taught.iter().zip(&fitted.held_out) {
            held_out[*row] = Some(probabilities).filter(|_| !is_canned[*row]);
        }
        let judged = held_out.into_iter().enumerate().map(|(at, held_out)| {
            held_out.cloned().unwrap_or_else(|| trainer.probabilities(&fitted, at))
        });
        let judged: Vec<_> = judged.collect();
        let first = cascade.first_tiers(1);
        let mut evaluation = Evaluation::scored(&first, rows, Some(answers), Scores::OfEveryTier)?;
        let nothing = vec![0.0; self.labels().len()];
        for (row, &place) in evaluation.rows.iter_mut().zip(places) {
            let probabilities = judged[place].as_ref().unwrap_or(&nothing);
            let (answer, sureness) = self.facts.head.read(top_class(probabilities), probabilities);
            let counts = judged[place].is_some() && !row.is_unfamiliar;
            row.guesses.push(Guess { answer, sureness: if counts { sureness } else { 0.0 } });
            row.probabilities.extend(probabilities);
        }
        Ok(Crossed { dictionary, evaluation: Evaluation { cascade, ..evaluation } })
    }

    fn trainer<'t, 'l>(
        &self,
        texts: &'t [&'t str],
        lessons: &[Lesson<'l>],
        groups: impl Iterator<Item = usize>,
        wants_encoder: bool,
    ) -> anyhow::Result<(Trainer<'t>, Vec<Taught<'l>>)> {
        let taught = lessons.iter().zip(groups).enumerate().filter_map(|(row, (lesson, group))| {
            Some(Taught { row, group, logits: lesson.example()?.1 })
        });
        let (mut trainer, taught) =
            (Trainer::new(texts, self.labels(), self.facts.head), Vec::from_iter(taught));
        if wants_encoder {
            trainer.try_encoder(self.encoders.of_tokens(texts)?, &taught, self.progress)?;
        }
        Ok((trainer, taught))
    }

    /// The dictionary answers nothing: beside a costly teacher, the student's time is not worth any
    /// of the budget. It is there for people to read, and to know which texts were learned.
    fn assemble(
        &self,
        examples: &Examples<'_>,
        trainer: &Trainer<'_>,
        fitted: &Fitted,
    ) -> anyhow::Result<(Arc<Dictionary>, Cascade)> {
        let phrases = trainer.phrases(fitted);
        let dictionary = fit::fit(examples, Method::Given(&phrases), &self.options(), &())?;
        let dictionary = Arc::new(dictionary);
        let cascade = Cascade::new(self.labels(), self.facts.head, true)
            .then(dictionary.clone(), &1.0.into())?
            .then(Arc::new(trainer.student(fitted)), &1.0.into())?;
        Ok((dictionary, cascade))
    }
}
