//! Learns from a classifier's capture files, beside the routers that write them.

use anyhow::Context;
use emb_gam_cascade::learn::{Learned, Learner};
use emb_gam_cascade::teacher::Facts;
use serde::de::DeserializeOwned;

use super::{Served, Site};
use crate::capture::{Labelled, LatestRows, Sampled, to_lines};

/// The latest of these are certified on. More would cost the teacher time, and gain little.
const MOST_SAMPLED: usize = 20_000;

pub struct Captured<'s> {
    site: &'s Site,
    labelled: LatestRows,
    sample: LatestRows,
}

pub enum Attempt<'t> {
    Published(Learned<'t>),
    /// The cascade that is served costs no more.
    NotCheaper(Learned<'t>),
}

impl<'s> Captured<'s> {
    pub fn of(site: &'s Site, served: &Served) -> anyhow::Result<Self> {
        let config = served.capture().with_context(|| {
            format!(
                "{} captures nothing; add `capture: {{ directory: capture }}`",
                site.path().display()
            )
        })?;
        std::fs::create_dir_all(&config.directory).with_context(|| {
            format!("cannot use capture.directory {}", config.directory.display())
        })?;
        let [labelled, sample] = config.files(site.name());
        Ok(Self { site, labelled, sample })
    }

    /// Empties the sample, so that no later attempt is certified on it, and adds it to what they
    /// learn from. If it has too few texts, it stays, and the error is their number.
    pub fn take_sample(
        &self,
        learner: &Learner<'_>,
        fewest: usize,
    ) -> anyhow::Result<Result<Vec<String>, usize>> {
        let lines = match self
            .sample
            .take(fewest)
            .with_context(|| self.sample.path.display().to_string())?
        {
            Ok(lines) => lines,
            Err(texts) => return Ok(Err(texts)),
        };
        let mut sample: Vec<String> = rows(&lines).map(|Sampled { text }| text).collect();
        sample.drain(..sample.len().saturating_sub(MOST_SAMPLED));
        let texts: Vec<&str> = sample.iter().map(String::as_str).collect();
        let logits = learner.label(&texts).inspect_err(|_| drop(self.sample.append(&lines)))?;
        let Facts { labels, head, .. } = learner.facts;
        let lessons = learner.lessons(&texts, &logits).into_iter().filter_map(|one| one.example());
        let lines =
            to_lines(lessons.map(|(text, logits)| Labelled::new(text, labels, *head, logits)));
        self.labelled.append(&lines).with_context(|| self.labelled.path.display().to_string())?;
        Ok(Ok(sample))
    }

    /// Publishes the cascade that it learns if that is cheaper than the one in the file now.
    pub fn attempt<'t>(
        &self,
        learner: &Learner<'_>,
        sample: &[&'t str],
    ) -> anyhow::Result<Attempt<'t>> {
        let lines =
            self.labelled.read().with_context(|| self.labelled.path.display().to_string())?;
        let Facts { labels, head, .. } = learner.facts;
        let usable =
            rows(&lines).filter_map(|row: Labelled| Some((row.logits(labels, *head)?, row.text)));
        let (logits, texts): (Vec<Vec<f32>>, Vec<String>) = usable.unzip();
        drop(lines);
        let (texts, logits) = (
            texts.iter().map(String::as_str).collect::<Vec<_>>(),
            Vec::from_iter(logits.into_iter().map(Some)),
        );
        let learned = learner.learn_from_answers(&learner.lessons(&texts, &logits), sample)?;

        let served = Served::load(self.site.path(), Some(self.site.name()))?;
        if !learned.is_cheaper_than(&served.cascade(learner.teacher)?)? {
            return Ok(Attempt::NotCheaper(learned));
        }
        self.site.publish(&learned)?;
        Ok(Attempt::Published(learned))
    }
}

/// A crash may have left half a row, which is passed over.
fn rows<T: DeserializeOwned>(lines: &[u8]) -> impl Iterator<Item = T> {
    lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}
