//! Fits the dictionary and trains the students that a cascade is chosen from.

use std::sync::Arc;

use emb_gam_core::Dictionary;
use emb_gam_core::fit::{self, Encoder, Examples, Method, Options};
use emb_gam_student::Student;
use emb_gam_student::train::{Lessons, Plan, Words, train};

use super::choice::Choice;
use super::cost::Price;
use super::regressions::MOST_REGRESSED;
use super::{COSTLY, Learner, Lesson, made};
use crate::cascade::Cascade;
use crate::promise::Promise;

/// The words that the dictionary is fitted on, with a student behind it and alone. Embedding their
/// n-grams costs several times their labelling, and a student gets more from them.
const DICTIONARY_WORDS: (usize, usize) = (200_000, 4_000_000);
/// A dictionary is not fitted again once it has had this share of the texts that it has room for.
const KEPT_DICTIONARY: f64 = 0.7;
/// A larger student is tried only if running it costs less than this share of the best cascade.
const WORTH_TRYING: f64 = 0.5;
/// Unasked, texts are made until there are this many words to learn from, but from one to this many
/// times the user's own, unless the teacher would spend over this many core-seconds on them.
const MADE: (f64, f64, f64) = (1_500_000.0, 10.0, 400.0);

impl Learner<'_> {
    /// `stakes` are the promise that will be tested, and the texts that it will be tested on.
    pub(super) fn cheapest_cascade(
        &self,
        (training, tuning): (&[Lesson<'_>], &[Lesson<'_>]),
        stakes: (&Promise, usize),
        price: Price,
    ) -> anyhow::Result<(Arc<Dictionary>, Cascade)> {
        let texts = Vec::from_iter(training.iter().map(|lesson| lesson.text));
        let encoder = &self.encoders.of_ngrams(&texts)?;
        let dictionary = self.fit_dictionary(encoder, training, tuning)?;
        let mut choice = Choice::new(dictionary.clone(), tuning, stakes, price)?;
        if self.wants_student {
            let words = &Words::of(&texts, encoder, self.progress)?;
            self.offer_networks(&mut choice, (words, price), training, tuning)?;
            if training.len() <= MOST_REGRESSED {
                choice.offer_outsider(self.regression(training, choice.cost >= COSTLY)?)?;
            }
        }
        Ok((dictionary, choice.cascade))
    }

    fn fit_dictionary(
        &self,
        encoder: &Encoder<'_>,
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
        let sample = Vec::from_iter(sample.copied());
        let is_as_good = |it: &&Arc<Dictionary>| {
            it.facts().texts as f64 >= KEPT_DICTIONARY * sample.len() as f64
        };
        let earlier = self.earlier.as_ref().map(|earlier| &earlier.dictionary);
        // Behind it a student takes up what is new. Alone, it has to.
        if let Some(kept) =
            earlier.filter(|_| words >= most && self.wants_student).filter(is_as_good)
        {
            return Ok(kept.clone());
        }
        let (examples, options) = (self.examples(&sample)?, self.options());
        let mut dictionary = fit::fit(&examples, Method::Served(encoder), &options, self.progress)?;
        // It answers for the whole cascade when `tune` asks whether texts are new.
        let seen: Vec<&str> = training.iter().chain(tuning).map(|lesson| lesson.text).collect();
        dictionary.set_fitted_texts(&seen);
        Ok(dictionary.into())
    }

    /// From the smallest up, for as long as a larger one could pay.
    fn offer_networks(
        &self,
        choice: &mut Choice<'_>,
        (words, price): (&Words, Price),
        training: &[Lesson<'_>],
        tuning: &[Lesson<'_>],
    ) -> anyhow::Result<()> {
        let texts: Vec<&str> = training.iter().map(|lesson| lesson.text).collect();
        let mut lessons = Lessons::new(self.labels(), self.facts.head, words);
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
        let usual = || self.usual_made_texts(&texts, lessons.words_read(), price);
        let made_texts = self.made_texts.unwrap_or_else(usual);
        let resumed = Plan::larger(&lessons).find(|plan| is_worth_trying(plan, choice));
        if let Some(plan) = resumed.filter(|_| earlier.is_some() && made_texts == 0.0) {
            return choice.offer(Arc::new(self.train(&lessons, plan, tuning)?));
        }
        let small = Plan::small(&lessons);
        if !is_worth_trying(&small, choice) {
            return Ok(());
        }
        let student = self.train(&lessons, small, tuning)?;
        let made = made::make(&texts, (made_texts * texts.len() as f64) as usize, &student);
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

    fn usual_made_texts(&self, texts: &[&str], words: usize, price: Price) -> f64 {
        if !self.encoders.is_teacher() || self.teacher.is_none() {
            return 0.0;
        }
        let affordable = MADE.2 / (price.rounded().of_usual(texts) * texts.len() as f64);
        let times = (MADE.0 / words.max(1) as f64 - 1.0).clamp(1.0, MADE.1).min(affordable);
        times * made::for_the_price_of_one(texts, price.rounded())
    }

    /// Fails if they are too alike to learn from.
    pub(super) fn examples<'l>(&self, lessons: &[Lesson<'l>]) -> anyhow::Result<Examples<'l>> {
        let (texts, logits): (Vec<_>, Vec<_>) = lessons.iter().filter_map(Lesson::example).unzip();
        Ok(Examples::from_logits(&texts, logits.concat(), self.labels(), self.facts.head)?)
    }

    pub(super) fn options(&self) -> Options {
        Options { model: Some(self.facts.name.clone()), ..Options::default() }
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
