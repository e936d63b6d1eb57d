//! From unlabelled traffic to a certified cascade. docs/learn.md describes the steps.

mod choice;
mod cost;
mod made;
mod split;
mod tiers;

use std::path::Path;
use std::sync::Arc;

use emb_gam_core::Dictionary;
use emb_gam_core::fit::{Encoder, Progress, cached_logits};
use emb_gam_core::model::top_class;
use emb_gam_student::Student;

use self::cost::Price;
pub use self::cost::Savings;
pub use self::split::{COMFORT, check_count};
use crate::certificate::Certificate;
use crate::evaluation::Evaluation;
use crate::{Cascade, PatientTeacher, Promise};

/// A text with the teacher's logits, in the order of the teacher's labels.
#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    pub text: &'a str,
    pub logits: &'a [f32],
}

impl Lesson<'_> {
    fn class(&self) -> usize {
        top_class(self.logits)
    }
}

pub struct Learner<'a> {
    pub teacher: &'a PatientTeacher,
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
    pub student: Option<Arc<Student>>,
    pub cascade: Cascade,
    pub certificate: Certificate,
    pub savings: Savings,
    /// Without repeats or made texts.
    pub training_texts: usize,
    sample: Vec<&'t str>,
    answers: Vec<usize>,
    price: Price,
}

impl Learner<'_> {
    /// `texts` is a uniform sample of the traffic, repeats and all.
    pub fn learn_from_traffic<'t>(&self, texts: &[&'t str]) -> anyhow::Result<Learned<'t>> {
        check_count(texts.len(), self.promise)?;
        let mut texts = texts.to_vec();
        // Sorted first, so that the order of the file's rows changes nothing.
        texts.sort_unstable();
        fastrand::Rng::with_seed(0).shuffle(&mut texts);
        let logits = self.label(&texts)?;
        let lessons = self.lessons(&texts, &logits);
        let end = split::certifying(&lessons, self.promise, self.labels())?;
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

    /// A row of logits for each text, through the cache.
    pub fn label(&self, texts: &[&str]) -> anyhow::Result<Vec<f32>> {
        Ok(cached_logits(texts, self.teacher, self.cache_folder(), self.progress)?)
    }

    pub fn lessons<'l>(&self, texts: &[&'l str], logits: &'l [f32]) -> Vec<Lesson<'l>> {
        let rows = texts.iter().zip(logits.chunks(self.labels().len()));
        rows.map(|(text, logits)| Lesson { text, logits }).collect()
    }

    fn learn<'t>(
        &self,
        lessons: &[Lesson<'_>],
        sample: &[&'t str],
        certifying: &[Lesson<'_>],
    ) -> anyhow::Result<Learned<'t>> {
        let answers: Vec<usize> = certifying.iter().map(Lesson::class).collect();
        self.promise.check_sample(self.labels(), &answers)?;
        let price = Price::of(self.teacher, sample, self.cache_folder())?;
        let (tuning, training) = split::tuning_and_training(lessons, certifying)?;
        let dictionary = Arc::new(self.fit_dictionary(&training, &tuning)?);
        let stakes = (self.promise, sample.len());
        let mut choice = choice::Choice::new(dictionary.clone(), &tuning, stakes, price)?;
        if self.wants_student {
            self.offer_students(&mut choice, &training, &tuning)?;
        }

        let mut evaluation = Evaluation::new(&choice.cascade, sample, Some(&answers), None);
        let certificate = evaluation.certify(self.promise, self.teacher.facts())?;
        Ok(Learned {
            dictionary,
            student: choice.student,
            savings: price.savings(&evaluation),
            cascade: evaluation.cascade,
            certificate,
            training_texts: training.len(),
            sample: sample.to_vec(),
            answers,
            price,
        })
    }

    fn labels(&self) -> &[String] {
        &self.teacher.facts().labels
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
