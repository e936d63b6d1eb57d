//! From unlabelled traffic to a certified cascade. docs/learn.md describes the steps.

mod choice;
mod cost;
mod made;
mod split;
mod tiers;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use emb_gam_core::Dictionary;
use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::fit::{Encoder, Progress};

use self::cost::Price;
pub use self::cost::Savings;
pub use self::split::{COMFORT, check_count};
use crate::certificate::Certificate;
use crate::evaluation::Evaluation;
use crate::teacher::{Facts, RULED_OUT};
use crate::{Cascade, Head, PatientTeacher, Promise, Tier};

/// A text with the teacher's logits, in the order of the teacher's labels.
#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    pub text: &'a str,
    /// Its answer and logits, unless it gave the text no label.
    pub taught: Option<(usize, &'a [f32])>,
}

impl<'a> Lesson<'a> {
    pub fn answer(&self) -> Option<usize> {
        self.taught.map(|(answer, _)| answer)
    }

    /// The text and its logits.
    pub fn example(&self) -> Option<(&'a str, &'a [f32])> {
        self.taught.map(|(_, logits)| (self.text, logits))
    }
}

pub struct Learner<'a> {
    /// Of the teacher, or of whoever gave the logged labels.
    pub facts: &'a Facts,
    /// `None` if it must not be called.
    pub teacher: Option<&'a PatientTeacher>,
    /// Hears of the texts that the teacher is about to be asked about, and may refuse.
    pub approve: &'a dyn Fn(&[&str]) -> anyhow::Result<()>,
    /// Called only if the teacher is dear enough for a student with an encoder.
    pub token_encoder: &'a dyn Fn() -> anyhow::Result<Arc<dyn TokenEncoder>>,
    /// Its cache folder holds the teacher's answers too.
    pub encoder: &'a Encoder<'a>,
    pub promise: &'a Promise,
    pub wants_student: bool,
    /// How many texts to make for each one that is learned from.
    pub made_texts: f64,
    pub progress: &'a dyn Progress,
}

pub struct Learned<'t> {
    pub dictionary: Arc<Dictionary>,
    pub student: Option<Arc<dyn Tier>>,
    pub cascade: Cascade,
    pub certificate: Certificate,
    pub savings: Savings,
    /// Without repeats or made texts.
    pub training_texts: usize,
    sample: Vec<&'t str>,
    answers: Vec<Option<usize>>,
    price: Price,
}

impl Learner<'_> {
    /// `texts` is a uniform sample of the traffic, repeats and all.
    pub fn learn_from_traffic<'t>(&self, texts: &[&'t str]) -> anyhow::Result<Learned<'t>> {
        check_count(texts.len(), self.promise)?;
        self.learn_from_labelled(self.lessons(texts, &self.label(texts)?), texts)
    }

    /// The same, with each text's logged class, if it has one.
    pub fn learn_from_logged<'t>(
        &self,
        texts: &[&'t str],
        classes: &[Option<usize>],
    ) -> anyhow::Result<Learned<'t>> {
        check_count(texts.len(), self.promise)?;
        let head = self.facts.head;
        let certain = if head == Head::MultiLabel { -RULED_OUT } else { 0.0 };
        let row = |answer: usize| {
            let logit = move |class| if head.has(answer, class) { certain } else { RULED_OUT };
            (0..self.labels().len()).map(logit).collect()
        };
        self.learn_from_labelled(
            self.lessons(texts, &Vec::from_iter(classes.iter().map(|class| class.map(row)))),
            texts,
        )
    }

    fn learn_from_labelled<'t>(
        &self,
        lessons: Vec<Lesson<'_>>,
        texts: &[&'t str],
    ) -> anyhow::Result<Learned<'t>> {
        let mut order: Vec<usize> = (0..texts.len()).collect();
        // Sorted first, so that the order of the file's rows changes nothing.
        order.sort_by_key(|&at| texts[at]);
        fastrand::Rng::with_seed(0).shuffle(&mut order);
        let (lessons, texts): (Vec<_>, Vec<_>) =
            order.into_iter().map(|at| (lessons[at], texts[at])).unzip();
        let end = split::certifying(&lessons, self.promise, self.facts)?;
        self.learn(&lessons[end..], &texts[..end], &lessons[..end])
    }

    /// Learns from answers that the teacher has given anyway. `sample` is a uniform sample of the
    /// traffic that nothing has been learned from or certified on.
    pub fn learn_from_answers<'t>(
        &self,
        lessons: &[Lesson<'_>],
        sample: &[&'t str],
    ) -> anyhow::Result<Learned<'t>> {
        let mut lessons = lessons.to_vec();
        fastrand::Rng::with_seed(0).shuffle(&mut lessons);
        self.learn(&lessons, sample, &self.lessons(sample, &self.label(sample)?))
    }

    /// A row of logits for each text that the teacher can answer, through the cache.
    pub fn label(&self, texts: &[&str]) -> anyhow::Result<Vec<Option<Vec<f32>>>> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let teacher = self.teacher.context("new texts need a teacher to label them")?;
        teacher.cached_logits(texts, self.cache_folder(), self.approve, self.progress)
    }

    pub fn lessons<'l>(&self, texts: &[&'l str], rows: &'l [Option<Vec<f32>>]) -> Vec<Lesson<'l>> {
        let taught = |logits| (self.facts.head.answer(logits), logits);
        let rows = texts.iter().zip(rows);
        rows.map(|(text, row)| Lesson { text, taught: row.as_deref().map(taught) }).collect()
    }

    fn learn<'t>(
        &self,
        lessons: &[Lesson<'_>],
        sample: &[&'t str],
        certifying: &[Lesson<'_>],
    ) -> anyhow::Result<Learned<'t>> {
        let answers: Vec<_> = certifying.iter().map(Lesson::answer).collect();
        self.promise.check_sample(self.labels(), self.facts.head, &answers)?;
        let price = Price::of(self.facts, self.teacher, sample, self.cache_folder())?;
        let (tuning, training) = split::tuning_and_training(lessons, certifying)?;
        let dictionary = Arc::new(self.fit_dictionary(&training, &tuning)?);
        let stakes = (self.promise, sample.len());
        let mut choice = choice::Choice::new(dictionary.clone(), &tuning, stakes, price)?;
        if self.wants_student {
            self.offer_students(&mut choice, &training, &tuning)?;
            self.offer_encoder(&mut choice, &training, &tuning)?;
        }

        let mut evaluation = Evaluation::new(&choice.cascade, sample, Some(&answers), None);
        let certificate = evaluation.certify(self.promise, self.facts)?;
        Ok(Learned {
            dictionary,
            student: choice.student,
            savings: price.savings(&evaluation, self.facts, self.teacher.is_some()),
            cascade: evaluation.cascade,
            certificate,
            training_texts: training.len(),
            sample: sample.to_vec(),
            answers,
            price,
        })
    }

    fn labels(&self) -> &[String] {
        &self.facts.labels
    }

    fn cache_folder(&self) -> &Path {
        self.encoder.cache_folder
    }
}

impl Learned<'_> {
    /// On the certifying texts.
    pub fn evaluation(&self) -> Evaluation<'_> {
        Evaluation::new(&self.cascade, &self.sample, Some(&self.answers), None)
    }

    /// On the certifying texts. A rival that breaks the promise there is first made to keep it.
    /// Its labels must be the teacher's, in their order.
    pub fn is_cheaper_than(&self, rival: &Cascade) -> anyhow::Result<bool> {
        let promise = &self.certificate.promise;
        let mut rival = Evaluation::new(rival, &self.sample, Some(&self.answers), None);
        if promise.is_broken_by(&rival)? {
            rival.cascade = promise.keep(&rival.cascade, &rival.rows, &self.answers)?;
        }
        let cost = |one: &Evaluation<'_>| self.price.of_cascade(one, one.cascade.threshold());
        Ok(cost(&self.evaluation()) < cost(&rival))
    }
}
