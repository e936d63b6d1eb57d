//! Learns from a classifier's capture files, beside the routers that write them.

use anyhow::Context;
use emb_gam_cascade::Promise;
use emb_gam_cascade::learn::{Learned, Learner, Lesson, Rival};
use emb_gam_cascade::teacher::Facts;
use emb_gam_core::Readers;

use super::workshop::{Observer, Workshop};
use crate::assembly::Assembly;
use crate::capture::{Labelled, LatestRows, Sampled, count_lines, from_lines, to_lines};
use crate::publish::Publisher;
use crate::site::Site;

/// The latest of these are certified on. More would cost the teacher time, and gain little.
const MOST_SAMPLED: usize = 20_000;

pub struct Rounds<'s> {
    site: &'s Site,
    labelled: LatestRows,
    sample: LatestRows,
}

pub enum Round {
    /// The sample has too few texts to certify this promise on.
    Waiting { texts: usize, wanted: usize, promise: Promise },
    /// An operator has rolled back, and has not lifted that.
    Paused,
    /// The new cascade is published, unless the served one is no dearer.
    Done(Box<Learned>, Rival),
}

impl<'s> Rounds<'s> {
    pub fn of(site: &'s Site) -> anyhow::Result<Self> {
        let capture = site.config()?.classifiers[site.name()].settings.capture.clone();
        let capture = capture.with_context(|| {
            format!(
                "{} captures nothing; add `capture: {{ directory: capture }}`",
                site.path().display()
            )
        })?;
        capture.prepare()?;
        let [labelled, sample] = capture.files(site.name());
        Ok(Self { site, labelled, sample })
    }

    /// Waits for `patience` times the least sample that could do. The promise is the file's, now.
    pub fn run(
        &self,
        workshop: &Workshop,
        observer: &dyn Observer,
        patience: usize,
    ) -> anyhow::Result<Round> {
        let (site, Facts { labels, head, .. }) = (self.site, &workshop.facts);
        let (promise, course) = (site.terms()?.promise(labels)?, site.course()?);
        if course.is_paused {
            return Ok(Round::Paused);
        }
        let needed = promise.for_attempt(course.attempts + 1).overall().texts_needed();
        let lines = self.sample.read()?;
        let (texts, wanted) =
            (count_lines(&lines) as usize, (patience * needed).min(MOST_SAMPLED.max(needed)));
        if texts < wanted {
            return Ok(Round::Waiting { texts, wanted, promise });
        }
        let sample: Vec<String> = from_lines(&lines).map(|Sampled { text }| text).collect();
        let sample = &sample[sample.len().saturating_sub(MOST_SAMPLED.max(needed))..];
        let sample: Vec<&str> = sample.iter().map(String::as_str).collect();

        let learned = workshop.with_learner(&promise, observer, |learner| {
            let logits = learner.label(&sample)?;
            let sample = Lesson::each(&sample, &logits, *head);
            let attempt = site.change_course(|course| {
                course.attempts += 1;
                course.attempts
            })?;
            let learned = self.learn(&Learner { attempt: Some(attempt), ..learner }, &sample);
            observer.check()?;
            // Only now, so that a signal loses nothing. Even after a failure, the next has more to go on.
            let rows = sample.iter().filter_map(Lesson::example);
            let rows =
                to_lines(rows.map(|(text, logits)| Labelled::new(text, labels, *head, logits)));
            anyhow::Ok((learned, rows))
        });
        let (learned, rows) = learned?;
        let round = learned.and_then(|learned| self.offer(learned, &workshop.facts));
        self.labelled.append(&rows)?;
        self.sample.remove(&lines)?;
        round
    }

    fn learn(&self, learner: &Learner<'_>, sample: &[Lesson<'_>]) -> anyhow::Result<Learned> {
        let Facts { labels, head, .. } = learner.facts;
        let lines = self.labelled.read()?;
        let usable = from_lines(&lines)
            .filter_map(|row: Labelled| Some((Some(row.logits(labels, *head)?), row.text)));
        let (logits, texts): (Vec<_>, Vec<String>) = usable.unzip();
        drop(lines);
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        learner.learn_from_answers(&Lesson::each(&texts, &logits, *head), sample)
    }

    fn offer(&self, learned: Learned, teacher: &Facts) -> anyhow::Result<Round> {
        let served = Assembly::open(self.site.path(), Some(self.site.name()))?;
        // A certificate for another teacher, or for a looser promise, vouches for nothing.
        let is_void = served.cover.newest().is_ok()
            && !served.certified(std::slice::from_ref(teacher)).is_ok_and(|certificate| {
                certificate.is_some_and(|it| it.promise.implies(&learned.certificate.promise))
            });
        let rival = match is_void {
            true => Rival::Broken,
            false => learned.judge(&served.under(teacher)?.cascade_for(Some(teacher))?)?,
        };
        if rival != Rival::NoDearer {
            self.site.publish(&learned, Readers::of(&self.labelled.path), Publisher::Learner)?;
        }
        Ok(Round::Done(learned.into(), rival))
    }
}
