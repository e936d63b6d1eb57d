//! Asks about the texts that the student is least sure of, for as long as it would have to anyway.
//!
//! Nothing here is promised, so it may look at the answers as often as it likes.

use std::sync::Arc;

use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::fit::Progress;
use emb_gam_student::{Taught, Trainer};

use super::answers::Answers;
use super::student::{Student, guess, judge_pool};
use crate::cascade::Guess;
use crate::teacher::Reply;

/// The first lessons are random: this share of the pool, or this many, or this many for each class.
const FIRST: (f64, usize, usize) = (0.03, 100, 3);
/// Each is judged by a fold's student that has not seen it, which shows how many texts are still too
/// unsure. They are enough for the budget to allow this many losses, up to this share of the pool.
const GAUGE: (f64, f64) = (8.0, 0.1);
/// A certificate can spend about this share of the budget.
const SPENDABLE: f64 = 0.7;
/// For a teacher that is worth an encoder, and for one so quick that fitting would show in the time.
const THOROUGH: Effort = Effort { rounds: 24, folds: 5, step: 4 };
const QUICK: Effort = Effort { rounds: 10, folds: 3, step: 2 };
/// Of the pool. Fewer unsure texts are not worth another fit.
const FEWEST_UNSURE: f64 = 0.02;

struct Effort {
    rounds: usize,
    folds: usize,
    /// A round asks about one in this many of the unsure texts, since the next student will be sure
    /// of some, and adds no more than that share to the lessons.
    step: usize,
}

pub(super) struct Rounds<'a> {
    /// In a random order.
    pub(super) texts: &'a [&'a str],
    /// How many rows have each.
    pub(super) copies: &'a [usize],
    pub(super) budget: f64,
    pub(super) answers: &'a Answers<'a>,
    pub(super) progress: &'a dyn Progress,
}

pub(super) struct Asked {
    /// For each text that was asked about.
    pub(super) replies: Vec<Option<Reply>>,
    /// The share of the texts that the student seems able to answer.
    pub(super) coverage: f64,
}

impl Rounds<'_> {
    /// How many of the first texts are asked about before there is a student.
    pub(super) fn random_texts(&self) -> usize {
        let (texts, classes) = (self.texts.len() as f64, self.answers.teacher.facts().labels.len());
        let gauge = (GAUGE.0 / self.budget).min(GAUGE.1 * texts).max(FIRST.0 * texts) as usize;
        gauge.max(FIRST.1).max(FIRST.2 * classes)
    }

    /// `tell` hears of the coverage after each round.
    pub(super) fn teach(
        &self,
        mut encoder: Option<Arc<dyn TokenEncoder>>,
        tell: impl Fn(f64),
    ) -> anyhow::Result<(Student, Asked)> {
        let (facts, all) = (self.answers.teacher.facts(), self.texts.len());
        let mut trainer = Trainer::new(self.texts, &facts.labels, facts.head);
        let gauge = self.random_texts();
        let Effort { rounds, folds, step } = if encoder.is_some() { THOROUGH } else { QUICK };
        let (mut replies, mut next) = (vec![None; all], Vec::from_iter(0..gauge));
        // A text of the gauge that a round would have taken can no longer be lost.
        let mut is_taken = vec![false; gauge];
        for round in 1.. {
            let texts = Vec::from_iter(next.iter().map(|&at| self.texts[at]));
            for (&at, reply) in next.iter().zip(self.answers.ask(&texts, self.progress)?) {
                replies[at] = Some(reply);
            }
            let lessons = lessons(&replies)?;
            if let Some(encoder) = encoder.take() {
                trainer.try_encoder(encoder, &lessons, self.progress)?;
            }
            let fitted = trainer.fit(&lessons, folds, self.progress)?;
            let rows = judge_pool(&trainer, &fitted);
            let mut guesses = Vec::from_iter(rows.iter().map(|row| row.guesses[0]));
            for (lesson, held_out) in lessons.iter().zip(&fitted.held_out) {
                guesses[lesson.row] =
                    held_out.as_ref().map(|it| guess(facts.head, it)).unwrap_or_default();
            }
            let threshold = self.threshold(&guesses, &replies[..gauge], &is_taken);
            next = (0..all).filter(|&at| replies[at].is_none()).collect();
            let unsure = next.iter().filter(|&&at| guesses[at].sureness <= threshold).count();
            let coverage = (next.len() - unsure) as f64 / all as f64;
            tell(coverage);
            if round == rounds || (unsure as f64) < FEWEST_UNSURE * all as f64 {
                let student = Student::new(trainer.student(&fitted), self.texts, rows);
                return Ok((student, Asked { replies, coverage }));
            }
            // One call settles every copy of a text.
            let at_stake = |at: usize| self.copies[at] as f32 * (1.0 - guesses[at].sureness);
            next.sort_by(|&a, &b| at_stake(b).total_cmp(&at_stake(a)));
            next.truncate(unsure.min(all - next.len()).div_ceil(step));
            let least = next.last().map_or(f32::INFINITY, |&at| at_stake(at));
            is_taken.iter_mut().enumerate().for_each(|(at, is)| *is |= at_stake(at) > least);
        }
        unreachable!("the last round returns")
    }

    /// Where the gauge suggests that the certificate will put it.
    fn threshold(&self, guesses: &[Guess], gauge: &[Option<Reply>], is_taken: &[bool]) -> f32 {
        let head = self.answers.teacher.facts().head;
        let answers = gauge.iter().flatten().map(|reply| reply.under(head));
        let allowed = (SPENDABLE * self.budget * gauge.len() as f64) as usize;
        let all = guesses.iter().copied().zip(answers).zip(is_taken);
        super::proof::threshold(all.filter_map(|(text, is)| (!is).then_some(text)), allowed)
    }
}

fn lessons(replies: &[Option<Reply>]) -> anyhow::Result<Vec<Taught<'_>>> {
    let lessons = replies.iter().enumerate().filter_map(|(row, reply)| {
        Some(Taught { row, group: row, logits: &reply.as_ref()?.answer()?.logits })
    });
    let lessons: Vec<_> = lessons.collect();
    anyhow::ensure!(!lessons.is_empty(), "the teacher gave no label to any of the first texts");
    Ok(lessons)
}
