//! From unlabelled traffic to a certified cascade. docs/how-it-works.md describes the steps.

mod choice;
mod cost;
mod crossed;
mod lesson;
mod made;
mod regressions;
mod split;
#[cfg(test)]
mod tests;
mod tiers;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use emb_gam_core::Dictionary;
use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::fit::{Encoder, Progress};
use emb_gam_core::head::Head;
use emb_gam_student::MOST_ENCODED;

use self::cost::Price;
pub use self::cost::Savings;
use self::crossed::Crossing;
pub use self::lesson::Lesson;
use self::regressions::{Crossed, FOLDS};
use self::split::Parts;
pub use self::split::{balanced_sample, check_count};
use crate::cascade::Cascade;
use crate::certificate::Certificate;
use crate::certify::{Certifier, seems_broken};
use crate::evaluation::{Evaluation, Row};
use crate::familiarity::Familiarity;
use crate::groups::Unit;
use crate::patient::PatientTeacher;
use crate::promise::Promise;
use crate::teacher::{Facts, RULED_OUT};

/// In seconds for a text: several times what a small encoder takes.
const COSTLY: f64 = 0.01;

/// The pretrained models that tiers start from. Each suits the language of the texts.
pub trait Encoders {
    /// Whether the teacher's own weights embed the n-grams.
    fn is_teacher(&self) -> bool;

    fn of_ngrams(&self, texts: &[&str]) -> anyhow::Result<Encoder<'_>>;

    /// Called only for a costly teacher.
    fn of_tokens(&self, texts: &[&str]) -> anyhow::Result<Arc<dyn TokenEncoder>>;
}

/// It works on the rayon pool that it is called in, and stops when its `progress` is cancelled.
pub struct Learner<'a> {
    /// Of the teacher, or of whoever gave the logged labels.
    pub facts: &'a Facts,
    /// `None` if it must not be called.
    pub teacher: Option<&'a PatientTeacher>,
    /// Hears of the texts that the teacher is about to be asked about, and may refuse.
    pub approve: &'a dyn Fn(&[&str]) -> anyhow::Result<()>,
    pub encoders: &'a dyn Encoders,
    /// For the teacher's answers.
    pub cache_folder: &'a Path,
    pub promise: &'a Promise,
    /// Its place in a series of attempts that share the promise's risk, from 1.
    pub attempt: Option<usize>,
    /// The cascade to build on. It must be for the same teacher, and have its labels in their order.
    pub earlier: Option<Earlier<'a>>,
    pub wants_student: bool,
    /// How many texts to make for each one that is learned from; `None` for as many as pay.
    pub made_texts: Option<f64>,
    pub progress: &'a dyn Progress,
}

pub struct Earlier<'a> {
    pub dictionary: Arc<Dictionary>,
    pub cascade: &'a Cascade,
}

pub struct Learned {
    pub dictionary: Arc<Dictionary>,
    pub cascade: Cascade,
    pub certificate: Certificate,
    pub savings: Savings,
    /// Without repeats or made texts.
    pub training_texts: usize,
    sample: Vec<String>,
    answers: Vec<Option<usize>>,
    rows: Vec<Row>,
    price: Price,
}

/// How a served cascade compares with a new one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rival {
    NoDearer,
    Dearer,
    /// It seems to lose more than is promised, so its cost does not matter.
    Broken,
}

impl Learner<'_> {
    /// `texts` is a uniform sample of the traffic, repeats and all.
    pub fn learn_from_traffic(&self, texts: &[&str]) -> anyhow::Result<Learned> {
        check_count(texts.len(), self.promise)?;
        self.learn_from_labelled(texts, &self.label(texts)?)
    }

    /// The same, with each text's logged class, if it has one.
    pub fn learn_from_logged(
        &self,
        texts: &[&str],
        classes: &[Option<usize>],
    ) -> anyhow::Result<Learned> {
        check_count(texts.len(), self.promise)?;
        let head = self.facts.head;
        let certain = if head == Head::MultiLabel { -RULED_OUT } else { 0.0 };
        let row = |answer: usize| {
            let logit = move |class| if head.has(answer, class) { certain } else { RULED_OUT };
            (0..self.labels().len()).map(logit).collect()
        };
        self.learn_from_labelled(texts, &Vec::from_iter(classes.iter().map(|class| class.map(row))))
    }

    fn learn_from_labelled(
        &self,
        texts: &[&str],
        logits: &[Option<Vec<f32>>],
    ) -> anyhow::Result<Learned> {
        let mut lessons = Lesson::each(texts, logits, self.facts.head);
        // Sorted first, so that the order of the file's rows changes nothing.
        lessons.sort_by_key(|lesson| lesson.text);
        fastrand::Rng::with_seed(0).shuffle(&mut lessons);
        self.learn(&lessons, None)
    }

    /// Learns from answers that the teacher has given anyway. `sample` is a uniform sample of the
    /// traffic. If the certificate has `folds`, it was learned from too, and may be given again.
    pub fn learn_from_answers(
        &self,
        lessons: &[Lesson<'_>],
        sample: &[Lesson<'_>],
    ) -> anyhow::Result<Learned> {
        let all = [sample, lessons].concat();
        if all.len() <= MOST_ENCODED && self.price(&all)?.1 {
            return self.learn(&all, Some(sample.len()));
        }
        // Behind a cascade that answers nearly everything, the sample is most of what there is.
        let spared = if 4 * lessons.len() < sample.len() { sample.len() / 2 } else { 0 };
        let (spared, sample) = sample.split_at(spared);
        let mut all = [sample, lessons, spared].concat();
        // An order that each round repeats, so that a text which was learned is never tuned on later.
        // Of two answers to one text, the later comes first.
        all[sample.len()..].reverse();
        all[sample.len()..].sort_by_cached_key(|lesson| {
            crc32fast::hash(lesson.text.as_bytes()).wrapping_mul(0x9e37_79b1)
        });
        self.learn(&all, Some(sample.len()))
    }

    /// A row of logits for each text that the teacher can answer, through the cache.
    pub fn label(&self, texts: &[&str]) -> anyhow::Result<Vec<Option<Vec<f32>>>> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let teacher = self.teacher.context("new texts need a teacher to label them")?;
        teacher.cached_logits(texts, self.cache_folder, self.approve, self.progress)
    }

    fn learn(&self, lessons: &[Lesson<'_>], sampled: Option<usize>) -> anyhow::Result<Learned> {
        let certifier =
            Certifier { promise: self.promise, attempt: self.attempt, teacher: self.facts };
        let (texts, answers): (Vec<_>, Vec<_>) =
            lessons.iter().map(|it| (it.text, it.answer())).unzip();
        let (price, regresses) = self.price(lessons)?;
        let needed = certifier.tested().overall().texts_needed();
        let is_enough =
            |is_different: &[bool]| is_different.iter().filter(|&&is| is).count() >= needed;
        let gate = |texts: &[&str], unit| {
            let gate = Familiarity::learn(texts, self.facts.max_tokens);
            if unit == Unit::Row { gate.only_forms_of(texts) } else { gate }
        };
        if regresses && lessons.len() <= MOST_ENCODED {
            let sampled = sampled.unwrap_or(lessons.len());
            let cross = |unit| Crossing::of(lessons, sampled, self.promise.max_disagreement, unit);
            let (crossing, unit) = by_groups_or_rows(cross, |it| is_enough(&it.is_different));
            let learned = crossing.distinct.iter().filter(|it| it.taught.is_some()).count();
            split::check_training(learned)?;
            let Crossed { dictionary, evaluation } = self.cross_fit(
                &crossing,
                (&texts[..sampled], &answers[..sampled]),
                gate(&texts[..sampled], unit),
            )?;
            let (evaluation, certificate) =
                certifier.certify_scored(evaluation, &crossing.is_different);
            let certificate = Certificate { folds: Some(FOLDS), ..certificate };
            return Ok(self.learned((dictionary, learned), (evaluation, certificate), price));
        }

        let deal = |unit| {
            Parts::deal(lessons, sampled, self.earlier.is_some(), (self.promise, self.facts), unit)
        };
        let (Parts { certifying, is_different, tuning, training }, unit) =
            by_groups_or_rows(deal, |it| is_enough(&it.is_different));
        split::check_training(training.len())?;
        let (dictionary, cascade) = if regresses {
            self.regressed_cascade(&[&training[..], &tuning].concat())?
        } else {
            let stakes = (&certifier.tested(), is_different.iter().filter(|&&is| is).count());
            self.cheapest_cascade((&training, &tuning), stakes, price)?
        };
        self.progress.check()?;
        let cascade = cascade.gated(gate(&texts, unit));
        let (sample, answers) = (&texts[..certifying], &answers[..certifying]);
        let certified = certifier.certify_with(&cascade, sample, answers, &is_different)?;
        Ok(self.learned((dictionary, training.len()), certified, price))
    }

    /// With whether the student is a sum of regressions. A dictionary and a network are worth their
    /// fitting only for their speed, or where they can start from the teacher's own weights.
    fn price(&self, lessons: &[Lesson<'_>]) -> anyhow::Result<(Price, bool)> {
        let texts = Vec::from_iter(lessons.iter().map(|lesson| lesson.text));
        let price = Price::of(self.facts, self.teacher, &texts, self.cache_folder)?;
        let regresses = self.wants_student
            && !self.encoders.is_teacher()
            && self.made_texts.unwrap_or(0.0) == 0.0
            && price.rounded().of_usual(&texts) >= COSTLY;
        Ok((price, regresses))
    }

    fn learned(
        &self,
        (dictionary, training_texts): (Arc<Dictionary>, usize),
        (evaluation, certificate): (Evaluation<'_>, Certificate),
        price: Price,
    ) -> Learned {
        Learned {
            dictionary,
            certificate,
            savings: price.savings(&evaluation, self.facts, self.teacher.is_some()),
            training_texts,
            sample: evaluation.texts.into_iter().map(str::to_owned).collect(),
            answers: evaluation.model.unwrap_or_default().to_vec(),
            cascade: evaluation.cascade,
            rows: evaluation.rows,
            price,
        }
    }

    fn labels(&self) -> &[String] {
        &self.facts.labels
    }
}

/// Too few groups can certify nothing about a new kind of text. Their rows still can about their own.
fn by_groups_or_rows<T>(arrange: impl Fn(Unit) -> T, is_enough: impl Fn(&T) -> bool) -> (T, Unit) {
    match arrange(Unit::Group) {
        arranged if is_enough(&arranged) => (arranged, Unit::Group),
        _ => (arrange(Unit::Row), Unit::Row),
    }
}

impl Learned {
    /// On the certifying texts.
    pub fn evaluation(&self) -> Evaluation<'_> {
        Evaluation {
            cascade: self.cascade.clone(),
            texts: self.sample.iter().map(String::as_str).collect(),
            model: Some(&self.answers),
            truth: None,
            rows: self.rows.clone(),
        }
    }

    /// On the certifying texts. The rival's labels are the teacher's in their order or, if each
    /// text has one, some of them.
    pub fn judge(&self, rival: &Cascade) -> anyhow::Result<Rival> {
        let ours = self.evaluation();
        let cost = |one: &Evaluation<'_>| self.price.of_cascade(one, one.cascade.threshold());
        let rivals_cost = if rival.stages().is_empty() {
            self.price.of_cascade(&ours, 1.0)
        } else {
            let (labels, theirs) = (self.cascade.labels(), rival.labels());
            let named = |class: usize| theirs.iter().position(|it| *it == labels[class]);
            let answers =
                self.answers.iter().map(|it| if labels == theirs { *it } else { named((*it)?) });
            let answers = Vec::from_iter(answers);
            let rival = Evaluation::new(rival, &ours.texts, Some(&answers), None)?;
            if seems_broken(&self.certificate.promise, &rival) {
                return Ok(Rival::Broken);
            }
            cost(&rival)
        };
        Ok(if cost(&ours) < rivals_cost { Rival::Dearer } else { Rival::NoDearer })
    }
}
