//! Fits the dictionary and trains the students that a cascade is chosen from.

use std::sync::Arc;

use emb_gam_core::Dictionary;
use emb_gam_core::fit::{self, Examples, Method, Options};
use emb_gam_student::train::{Lessons, Plan, Words, train};
use emb_gam_student::{HeadTrainer, Student};

use super::choice::Choice;
use super::{Learner, Lesson, made};

/// The words that the dictionary is fitted on, with a student behind it and alone. Embedding their
/// n-grams costs several times their labelling, and a student gets more from them.
const DICTIONARY_WORDS: (usize, usize) = (200_000, 4_000_000);
/// A dictionary is not fitted again once it has had this share of the texts that it has room for.
const KEPT_DICTIONARY: f64 = 0.7;
/// A larger student is tried only if running it costs less than this share of the best cascade.
const WORTH_TRYING: f64 = 0.5;
/// In seconds for a text: several times what a small encoder takes.
const WORTH_AN_ENCODER: f64 = 0.01;
/// A head learns little from more.
const MOST_ENCODED: usize = 40_000;

impl Learner<'_> {
    pub(super) fn fit_dictionary(
        &self,
        training: &[Lesson<'_>],
        tuning: &[Lesson<'_>],
    ) -> anyhow::Result<Arc<Dictionary>> {
        let most = if self.wants_student { DICTIONARY_WORDS.0 } else { DICTIONARY_WORDS.1 };
        let mut words = 0;
        let sample = training.iter().take_while(|lesson| {
            let has_room = words < most;
            words += lesson.text.split_whitespace().count();
            has_room
        });
        let (texts, logits): (Vec<_>, Vec<_>) = sample.filter_map(Lesson::example).unzip();
        let is_as_good =
            |it: &&Arc<Dictionary>| it.facts().texts as f64 >= KEPT_DICTIONARY * texts.len() as f64;
        let earlier = self.earlier.as_ref().map(|earlier| &earlier.dictionary);
        // Behind it a student takes up what is new. Alone, it has to.
        if let Some(kept) =
            earlier.filter(|_| words >= most && self.wants_student).filter(is_as_good)
        {
            return Ok(kept.clone());
        }
        let examples =
            Examples::from_logits(&texts, logits.concat(), self.labels(), self.facts.head)?;
        let options = Options { model: Some(self.facts.name.clone()), ..Options::default() };
        let mut dictionary =
            fit::fit(&examples, Method::Served(self.encoder), &options, self.progress)?;
        // It answers for the whole cascade when `tune` asks whether texts are new.
        let seen: Vec<&str> = training.iter().chain(tuning).map(|lesson| lesson.text).collect();
        dictionary.set_fitted_texts(&seen);
        Ok(dictionary.into())
    }

    /// From the smallest up, for as long as a larger one could pay.
    pub(super) fn offer_students(
        &self,
        choice: &mut Choice<'_>,
        training: &[Lesson<'_>],
        tuning: &[Lesson<'_>],
    ) -> anyhow::Result<()> {
        let texts: Vec<&str> = training.iter().map(|lesson| lesson.text).collect();
        let words = Words::of(&texts, self.encoder, self.progress)?;
        let mut lessons = Lessons::new(self.labels(), self.facts.head, &words);
        for (text, logits) in training.iter().filter_map(Lesson::example) {
            lessons.add(text, logits);
        }
        let served = self.earlier.as_ref().and_then(|earlier| earlier.cascade.stages().get(1));
        let earlier = served.and_then(|stage| Student::from_bytes(&stage.tier.to_bytes()).ok());
        // A small one is quick to train anew, and would learn its few texts by heart.
        let earlier = earlier
            .filter(|it| it.labels() == self.labels() && it.size() != Plan::small(&lessons).size);
        lessons.earlier = earlier.as_ref();
        let words_per_text = lessons.words_read() as f64 / lessons.texts() as f64;
        let is_worth_trying = |plan: &Plan, choice: &Choice<'_>| {
            plan.size.seconds_per_word() * words_per_text < WORTH_TRYING * choice.cost
        };
        let resumed = Plan::larger(&lessons).find(|plan| is_worth_trying(plan, choice));
        if let Some(plan) = resumed.filter(|_| earlier.is_some() && self.made_texts == 0.0) {
            return choice.offer(Arc::new(self.train(&lessons, plan, tuning)?));
        }
        let small = Plan::small(&lessons);
        if !is_worth_trying(&small, choice) {
            return Ok(());
        }
        let student = self.train(&lessons, small, tuning)?;
        let made = made::make(&texts, (self.made_texts * texts.len() as f64) as usize, &student);
        choice.offer(Arc::new(student))?;

        let made: Vec<&str> = made.iter().map(String::as_str).collect();
        for (text, logits) in Lesson::each(&made, &self.label(&made)?, self.facts.head)
            .iter()
            .filter_map(Lesson::example)
        {
            lessons.add(text, logits);
        }
        match Plan::larger(&lessons).find(|plan| is_worth_trying(plan, choice)) {
            Some(plan) => choice.offer(Arc::new(self.train(&lessons, plan, tuning)?)),
            None if made.is_empty() => Ok(()),
            None => choice.offer(Arc::new(self.train(&lessons, Plan::small(&lessons), tuning)?)),
        }
    }

    /// For a teacher so dear that a pretrained encoder is cheap beside it.
    pub(super) fn offer_encoder(
        &self,
        choice: &mut Choice<'_>,
        training: &[Lesson<'_>],
        tuning: &[Lesson<'_>],
    ) -> anyhow::Result<()> {
        if choice.cost < WORTH_AN_ENCODER {
            return Ok(());
        }
        let training = &training[..training.len().min(MOST_ENCODED)];
        let all = training.iter().chain(tuning);
        let (texts, logits): (Vec<_>, Vec<_>) = all.filter_map(Lesson::example).unzip();
        let encoder = (self.token_encoder)()?;
        let trainer = HeadTrainer::new(
            encoder,
            (self.labels(), self.facts.head),
            &texts,
            logits.concat(),
            training.len(),
            self.progress,
        )?;
        let whole = || Ok(Arc::new(trainer.student(texts.len(), self.progress)?) as _);
        choice.offer_encoder(Arc::new(trainer.student(training.len(), self.progress)?), whole)
    }

    fn train(
        &self,
        lessons: &Lessons<'_>,
        plan: Plan,
        tuning: &[Lesson<'_>],
    ) -> anyhow::Result<Student> {
        let stage = format!("Training a student of {}", plan.size);
        self.progress.start(&stage, plan.epochs * lessons.texts());
        let mut student = train(lessons, plan, self.progress)?;
        student.calibrate(tuning.iter().filter_map(|lesson| Some((lesson.text, lesson.answer()?))));
        Ok(student)
    }
}
