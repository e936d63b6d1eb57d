//! Learns from a classifier's capture files, round after round, beside the routers that write them.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::sync::Arc;

use anyhow::Context;
use emb_gam_cascade::learn::{Earlier, Learned, Learner, Lesson, Rival};
use emb_gam_cascade::teacher::Facts;
use emb_gam_cascade::{PatientTeacher, Promise};
use emb_gam_core::Readers;

use super::reviewer;
use super::workshop::{Observer, Workshop};
use crate::assembly::Assembly;
use crate::capture::{
    CaptureConfig, CaptureFiles, Labelled, RowCount, Sampled, from_lines, to_lines,
};
use crate::history::{Course, History};
use crate::publish::Publisher;
use crate::review::Corrections;
use crate::site::Site;
use crate::stamp::Stamp;

/// The latest of these are certified on. More would cost the teacher time, and gain little.
const MOST_SAMPLED: usize = 20_000;
/// With only the texts that a bound needs, it allows no loss at all.
const FIRST_PATIENCE: usize = 2;
/// A first sample that is learned from too has this many texts for each label.
const FIRST_TEXTS_PER_LABEL: usize = 12;
/// Each sample is this much larger than the last, so the traffic between rounds grows by three
/// quarters, and all the rounds together cost little more than twice the last.
const GROWTH: f64 = 1.45;
/// For a sample that people label, whose time is dearer than a margin.
const BY_PEOPLE: (f64, usize) = (1.15, 2_000);
/// A teacher that can change under its name is asked again about this many of its answers.
const RECHECKED: usize = 60;
/// Lessons of which it has changed this many teach more harm than good.
const STALE_SHARE: f64 = 0.1;

pub struct Rounds {
    site: Site,
    capture: CaptureConfig,
    files: CaptureFiles,
    sampled_rows: RowCount,
    labelled_rows: RowCount,
    /// In place of a teacher.
    has_reviewers: bool,
    corrections: Option<Arc<Corrections>>,
    /// Held for as long as this is the classifier's one learner.
    lead: Option<File>,
    /// The next round as it was last worked out, and from which files and teacher.
    plan: Option<(([Stamp; 2], Facts), Plan)>,
}

#[derive(Clone)]
struct Plan {
    promise: Promise,
    course: Course,
    /// The least sample that could certify anything, and the one that is worth waiting for.
    samples: (usize, usize),
    /// The served cascade is certified for a looser promise.
    is_void: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Now,
    WhenWorthIt,
}

/// Why there is no round to run yet.
#[derive(Debug, PartialEq)]
pub enum Wait {
    ForSample {
        texts: usize,
        wanted: usize,
        promise: Promise,
    },
    /// People have labelled so many of the texts that were drawn for them.
    ForLabels {
        labelled: usize,
        drawn: usize,
        wanted: usize,
    },
    /// An operator has rolled back, and has not lifted that.
    ForOperator,
    /// Another process is the learner.
    ForLead,
}

/// A text and its logits.
type Known = (String, Vec<f32>);
type Round = anyhow::Result<(Learned, Rival)>;

impl Rounds {
    pub fn of(site: Site) -> anyhow::Result<Self> {
        let classifier = &site.config()?.classifiers[site.name()];
        let (capture, has_reviewers) = (classifier.settings.capture.clone(), classifier.abstains);
        let capture = capture.with_context(|| {
            format!(
                "{} captures nothing; add `capture: {{ directory: capture }}`",
                site.path().display()
            )
        })?;
        capture.prepare()?;
        Ok(Self {
            files: capture.files(site.name()),
            sampled_rows: RowCount::default(),
            labelled_rows: RowCount::default(),
            site,
            capture,
            has_reviewers,
            corrections: None,
            lead: None,
            plan: None,
        })
    }

    /// `None` if it is time to [`Self::run`]. It is cheap enough to ask every second.
    pub fn wait(&mut self, teacher: &Facts, pace: Urgency) -> anyhow::Result<Option<Wait>> {
        if !self.take_lead()? {
            return Ok(Some(Wait::ForLead));
        }
        let Plan { promise, course, samples, is_void } = self.plan(teacher)?;
        if course.is_paused {
            return Ok(Some(Wait::ForOperator));
        }
        let wanted = if pace == Urgency::Now { samples.0 } else { samples.1 };
        if self.has_reviewers {
            reviewer::draw(&self.files, samples.1)?;
            let corrections = self.corrections(teacher);
            let (drawn, ready) = reviewer::drawn(&self.files, corrections.refresh()?)?;
            let labelled = drawn.iter().filter(|row| corrections.get(&row.text).is_some()).count();
            let wait = Wait::ForLabels { labelled, drawn: drawn.len(), wanted };
            return Ok((ready.len() < wanted).then_some(wait));
        }
        let texts = self.sampled_rows.of(&self.files.sample)?;
        // A kept sample has been certified on before, so what is new is the answers beside it.
        if let Some(last) = course.kept_answers.filter(|_| texts >= samples.0) {
            let texts = texts + self.labelled_rows.of(&self.files.labelled)?;
            let wanted = match pace {
                _ if is_void => 0,
                Urgency::Now => last + samples.0,
                Urgency::WhenWorthIt => (GROWTH * last as f64) as usize,
            };
            let is_waiting = texts < wanted && !self.is_nearly_full();
            return Ok(is_waiting.then_some(Wait::ForSample { texts, wanted, promise }));
        }
        let is_full = texts >= samples.0 && self.files.sample.is_nearly_full();
        Ok((texts < wanted && !is_full).then_some(Wait::ForSample { texts, wanted, promise }))
    }

    fn is_nearly_full(&self) -> bool {
        self.files.sample.is_nearly_full() || self.files.labelled.is_nearly_full()
    }

    /// For when the traffic or the teacher has changed: what was sampled before says nothing of
    /// what comes, and the next round should come soon.
    pub fn start_again(&self, teacher: &Facts) -> anyhow::Result<()> {
        // Nobody can ask it which of its answers still stand.
        if teacher.is_overheard {
            self.files.labelled.retain(|_| false)?;
        }
        self.files.sample.retain(|_| false)?;
        self.files.sample_answers.retain(|_| false)?;
        self.site.change_course(|course| course.spend_sample(0))
    }

    /// Publishes what it learns, unless the served cascade is no dearer. If it is cancelled or
    /// killed, it loses nothing that it was given or has paid for.
    pub fn run(
        &mut self,
        workshop: &Workshop,
        observer: &dyn Observer,
    ) -> anyhow::Result<(Learned, Rival)> {
        if self.has_reviewers {
            return self.run_on_reviews(workshop, observer);
        }
        let (facts, teacher) = (&workshop.facts, workshop.teacher.as_ref());
        let plan = self.plan(facts)?;
        let sampled = self.files.sample.read()?;
        let sample: Vec<String> = from_lines(&sampled).map(|row: Sampled| row.text).collect();
        let skipped = sample.len().saturating_sub(MOST_SAMPLED.max(plan.samples.0));
        let texts: Vec<&str> = sample[skipped..].iter().map(String::as_str).collect();
        let (logits, (mut lessons, were_stale)) = match teacher {
            Some(teacher) => (self.label(&texts, teacher, observer)?, self.lessons(teacher)?),
            None => {
                anyhow::ensure!(facts.is_overheard, "it needs a teacher");
                let rows = from_lines(&sampled).skip(skipped);
                let logits = rows.map(|row: Labelled| row.logits(facts)).collect();
                (logits, (known(&self.files.labelled.read()?, facts), false))
            }
        };
        // It keeps the teacher's answers, whatever people have made of them.
        let sample = Lesson::each(&texts, &logits, facts.head);
        let answers = skipped + sample.len() + self.labelled_rows.of(&self.files.labelled)?;
        let corrections = self.corrections(facts);
        corrections.refresh()?;
        // The next round's sample has begun meanwhile.
        let by_now: Vec<Sampled> = from_lines(&self.files.sample.read()?).collect();
        corrections
            .teach(&mut lessons, by_now.iter().map(|row| &*row.text).chain(texts.iter().copied()));
        let round = self.attempt((workshop, observer), plan, (&lessons, were_stale), &sample)?;

        if let Ok((learned, rival)) = &round
            && learned.certificate.folds.is_some()
            && !self.is_nearly_full()
        {
            self.site.change_course(|course| {
                course.kept_answers = Some(answers);
                course.has_learned_sample |= *rival != Rival::NoDearer;
            })?;
            return round;
        }
        // Even after a failure, the next round has more to go on.
        let rows = sample
            .iter()
            .filter_map(Lesson::example)
            .map(|(text, it)| self.capture.row(text, facts, it));
        self.files.labelled.append(&to_lines(rows))?;
        self.files.sample.remove(&sampled)?;
        let left: Vec<Sampled> = from_lines(&self.files.sample.read()?).collect();
        let left: std::collections::HashSet<&str> = left.iter().map(|row| &*row.text).collect();
        self.files
            .sample_answers
            .retain(|line| from_lines(line).any(|row: Sampled| left.contains(&*row.text)))?;
        self.site.change_course(|course| course.spend_sample(sample.len()))?;
        round
    }

    fn run_on_reviews(&mut self, workshop: &Workshop, observer: &dyn Observer) -> Round {
        let (facts, plan) = (&workshop.facts, self.plan(&workshop.facts)?);
        let served = Assembly::open(self.site.path(), Some(self.site.name()))?;
        let mut lessons = reviewer::own_answers(&self.files, &served, facts)?;
        let corrections = self.corrections(facts);
        let (drawn, logits) = reviewer::drawn(&self.files, corrections.refresh()?)?;
        let texts: Vec<&str> = drawn.iter().map(|row| row.text.as_str()).collect();
        corrections.teach(&mut lessons, texts.iter().copied());
        let sample = Lesson::each(&texts, &logits, facts.head);
        let round = self.attempt((workshop, observer), plan, (&lessons, false), &sample)?;
        reviewer::discard(&self.files, &drawn[..sample.len()])?;
        self.site.change_course(|course| course.spend_sample(sample.len()))?;
        round
    }

    /// The sample is spent unless the outer result fails, whatever has come of the round.
    fn attempt(
        &self,
        (workshop, observer): (&Workshop, &dyn Observer),
        Plan { promise, course, .. }: Plan,
        (lessons, were_stale): (&[Known], bool),
        sample: &[Lesson<'_>],
    ) -> anyhow::Result<Round> {
        let (facts, attempt) = (&workshop.facts, course.attempts + 1);
        let (texts, logits): (Vec<&str>, Vec<_>) =
            lessons.iter().map(|(text, it)| (&**text, Some(it.clone()))).unzip();
        self.site.change_course(|now| {
            *now = Course { attempts: attempt, teacher: facts.fingerprint.clone(), ..now.clone() }
        })?;
        let served = Assembly::open(self.site.path(), Some(self.site.name()))?;
        let earlier = served.dictionary.clone().filter(|_| !were_stale && is_for(&served, facts));
        let earlier = earlier.map(|dictionary| Earlier { dictionary, cascade: &served.cascade });
        let learned = workshop.with_learner(&promise, observer, |learner| {
            let learner = Learner { attempt: Some(attempt), earlier, ..learner };
            learner.learn_from_answers(&Lesson::each(&texts, &logits, facts.head), sample)
        });
        observer.check()?;
        Ok(learned.and_then(|learned| self.offer(learned, facts, &course)))
    }

    fn corrections(&mut self, Facts { labels, head, .. }: &Facts) -> Arc<Corrections> {
        let kept = self.corrections.take().filter(|it| it.is_for(labels, *head));
        let new = || Corrections::new(&self.capture, self.site.name(), labels, *head).into();
        self.corrections.insert(kept.unwrap_or_else(new)).clone()
    }

    fn take_lead(&mut self) -> anyhow::Result<bool> {
        if self.lead.is_none() {
            let path = self.capture.directory.join(format!("{}.learner.lock", self.site.name()));
            let file = File::options().append(true).create(true).open(&path);
            let file = file.with_context(|| format!("cannot open {}", path.display()))?;
            match file.try_lock() {
                Ok(()) => self.lead = Some(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        Ok(self.lead.is_some())
    }

    fn plan(&mut self, teacher: &Facts) -> anyhow::Result<Plan> {
        let files = [self.site.path(), &History::path_beside(self.site.path())].map(Stamp::of);
        let from = (files, teacher.clone());
        if let Some((_, plan)) = self.plan.as_ref().filter(|(then, _)| *then == from) {
            return Ok(plan.clone());
        }
        let (promise, mut course) =
            (self.site.terms()?.promise(&teacher.labels)?, self.site.course()?);
        if course.attempts > 0 && course.teacher != teacher.fingerprint {
            course = Course { is_paused: course.is_paused, ..Course::default() };
        }
        let served = Assembly::open(self.site.path(), Some(self.site.name()))?;
        let certified = served.cover.for_teacher("", &teacher.fingerprint).ok();
        let is_void = certified.is_some_and(|it| !it.promise.implies(&promise));
        let certified = certified.filter(|it| it.promise.implies(&promise) && it.coverage > 0.0);
        let last = course.last_sample.or(certified.map(|it| it.texts)).unwrap_or(0);
        let least = promise.for_attempt(course.attempts + 1).overall().texts_needed();
        let (growth, most) = if self.has_reviewers { BY_PEOPLE } else { (GROWTH, MOST_SAMPLED) };
        let to_learn = usize::from(teacher.is_expensive()) * FIRST_TEXTS_PER_LABEL;
        let first = (FIRST_PATIENCE * least).max(to_learn * teacher.labels.len());
        let worthwhile = ((growth * last as f64) as usize).min(most).max(first);
        let plan = Plan { promise, course, samples: (least, worthwhile), is_void };
        Ok(self.plan.insert((from, plan)).1.clone())
    }

    /// Asks only about the texts that no caller's request and no audit has had answered.
    fn label(
        &self,
        texts: &[&str],
        teacher: &PatientTeacher,
        observer: &dyn Observer,
    ) -> anyhow::Result<Vec<Option<Vec<f32>>>> {
        let (facts, file) = (teacher.facts(), &self.files.sample_answers);
        let mut given = known(&file.read()?, facts);
        if changed_share(&given, teacher)? > 0.0 {
            given.clear();
            file.retain(|_| false)?;
        }
        let mut given: HashMap<String, Vec<f32>> = given.into_iter().collect();
        let missing = texts.iter().copied().filter(|text| !given.contains_key(*text));
        let missing = emb_gam_core::calls::without_repeats(missing).0;
        observer.approve(facts, &missing)?;
        observer.start("Labelling texts", missing.len());
        for texts in missing.chunks(teacher.step()) {
            observer.check()?;
            let replies = texts.iter().zip(teacher.replies(texts)?);
            let new = replies.filter_map(|(&text, reply)| {
                Some((text.to_owned(), reply.answer()?.logits.clone()))
            });
            let new: Vec<Known> = new.collect();
            file.append(&to_lines(new.iter().map(|(text, it)| self.capture.row(text, facts, it))))?;
            given.extend(new);
            observer.advance(texts.len());
        }
        Ok(texts.iter().map(|text| given.get(*text).cloned()).collect())
    }

    /// Oldest first. While the oldest are no longer what the teacher would say, half of them go.
    fn lessons(&self, teacher: &PatientTeacher) -> anyhow::Result<(Vec<Known>, bool)> {
        let (mut lessons, mut were_stale) =
            (known(&self.files.labelled.read()?, teacher.facts()), false);
        while changed_share(&lessons, teacher)? >= STALE_SHARE {
            lessons.drain(..lessons.len().div_ceil(2));
            were_stale = true;
        }
        if were_stale {
            let kept: std::collections::HashSet<&str> =
                lessons.iter().map(|(text, _)| &**text).collect();
            self.files
                .labelled
                .retain(|line| from_lines(line).any(|row: Sampled| kept.contains(&*row.text)))?;
        }
        Ok((lessons, were_stale))
    }

    fn offer(&self, learned: Learned, teacher: &Facts, course: &Course) -> Round {
        let served = Assembly::open(self.site.path(), Some(self.site.name()))?;
        // A certificate for another teacher, or for a looser promise, vouches for nothing.
        let own = served.cover.for_teacher("", &teacher.fingerprint).ok();
        let own = own.filter(|it| it.promise.implies(&learned.certificate.promise));
        let rival = match own.map(|it| it.coverage) {
            None if served.cover.newest().is_ok() => Rival::Broken,
            Some(coverage) if course.has_learned_sample => {
                if learned.certificate.coverage > coverage {
                    Rival::Dearer
                } else {
                    Rival::NoDearer
                }
            }
            _ => {
                let order = Some(teacher).filter(|it| !it.is_overheard);
                learned.judge(&served.under(teacher)?.cascade_for(order)?)?
            }
        };
        if rival != Rival::NoDearer {
            self.site.publish(
                &learned,
                Readers::of(&self.files.labelled.path),
                Publisher::Learner,
            )?;
        }
        Ok((learned, rival))
    }
}

fn is_for(served: &Assembly, teacher: &Facts) -> bool {
    served.labels == teacher.labels && served.cover.for_teacher("", &teacher.fingerprint).is_ok()
}

/// The rows that this teacher gave.
fn known(lines: &[u8], teacher: &Facts) -> Vec<Known> {
    from_lines(lines)
        .filter_map(|row: Labelled| {
            Some((row.logits(teacher)?, row.text)).map(|(it, text)| (text, it))
        })
        .collect()
}

/// Among the oldest of its answers.
fn changed_share(answers: &[Known], teacher: &PatientTeacher) -> anyhow::Result<f64> {
    let head = teacher.facts().head;
    let oldest = answers.iter().take(RECHECKED).map(|(text, it)| (&**text, Some(head.answer(it))));
    teacher.changed_share(&Vec::from_iter(oldest))
}
