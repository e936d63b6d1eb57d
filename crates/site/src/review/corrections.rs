//! The labels that people have given to texts. Of two rows for one text, the later counts.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use emb_gam_cascade::Head;
use emb_gam_cascade::teacher::RULED_OUT;
use emb_gam_core::labels::find;
use emb_gam_core::words::spell;
use serde::{Deserialize, Serialize};

use crate::capture::{CaptureConfig, LatestRows, from_lines, to_lines};
use crate::history::seconds_now;
use crate::stamp::Stamp;

/// Each text's answer, or `None` if a person has found that no label fits it.
type Answers = HashMap<String, Option<usize>>;

pub struct Corrections {
    file: LatestRows,
    labels: Vec<String>,
    head: Head,
    /// How the file looked when the answers were its own. Held while it is read or written.
    stamp: Mutex<Option<Stamp>>,
    answers: RwLock<Answers>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    text: String,
    label: Option<String>,
    /// In place of `label`, for a multi-label classifier.
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Vec<String>>,
    #[serde(default)]
    at: u64,
}

impl Corrections {
    /// It has none until it is refreshed. Its answers are in the order of `labels`.
    pub fn new(capture: &CaptureConfig, classifier: &str, labels: &[String], head: Head) -> Self {
        let (file, (stamp, answers)) = (capture.files(classifier).corrections, Default::default());
        Self { file, labels: labels.to_vec(), head, stamp, answers }
    }

    /// Reads the file if it has changed. A row with a label that has gone stays there, unused.
    pub fn refresh(&self) -> anyhow::Result<&Self> {
        let mut known = self.stamp.lock().unwrap_or_else(PoisonError::into_inner);
        let stamp = Some(Stamp::of(&self.file.path));
        if *known != stamp {
            let mut answers = Answers::new();
            for row in from_lines::<Row>(&self.file.read_if_there()?) {
                match self.answer_in(&row) {
                    Some(answer) => answers.insert(row.text, answer),
                    None => answers.remove(&row.text),
                };
            }
            std::mem::swap(
                &mut *self.answers.write().unwrap_or_else(PoisonError::into_inner),
                &mut answers,
            );
            *known = stamp;
        }
        Ok(self)
    }

    /// Stores all or none, and says how many were news. They are on the disk when it returns.
    pub fn add(&self, given: &[(&str, Option<usize>)]) -> anyhow::Result<usize> {
        self.refresh()?;
        let mut known = self.stamp.lock().unwrap_or_else(PoisonError::into_inner);
        let mut seen = HashSet::new();
        let latest = given.iter().rev().filter(|(text, _)| seen.insert(*text));
        let mut news =
            Vec::from_iter(latest.filter(|&&(text, answer)| self.get(text) != Some(answer)));
        news.reverse();
        let lines = to_lines(news.iter().map(|&&(text, answer)| self.row(text, answer)));
        let [before, after] = self.file.append_for_good(&lines)?;
        // If another process has written too, the next refresh reads it all.
        *known = known.filter(|&stamp| stamp == before).and(Some(after));
        let mut answers = self.answers.write().unwrap_or_else(PoisonError::into_inner);
        answers.extend(news.iter().map(|&&(text, answer)| (text.to_owned(), answer)));
        Ok(news.len())
    }

    /// `None` if nobody has looked at the text, and `Some(None)` if no label fits it.
    pub fn get(&self, text: &str) -> Option<Option<usize>> {
        self.answers().get(text).copied()
    }

    /// Those that it has, by the positions of their texts.
    pub fn logits_for(&self, texts: &[impl AsRef<str>]) -> Vec<(usize, Vec<f32>)> {
        let answers = self.answers();
        let found = |(at, text): (usize, &_)| {
            Some((at, self.logits((*answers.get(AsRef::<str>::as_ref(text))?)?)))
        };
        if answers.is_empty() {
            Vec::new()
        } else {
            texts.iter().enumerate().filter_map(found).collect()
        }
    }

    /// How many texts have a label.
    pub fn count(&self) -> usize {
        self.answers().values().flatten().count()
    }

    /// Puts them in place of the lessons about the same texts. People correct the texts that the
    /// tiers got wrong, so learning one that is in the `sample` would flatter its certificate.
    pub(crate) fn teach<'t>(
        &self,
        lessons: &mut Vec<(String, Vec<f32>)>,
        sample: impl IntoIterator<Item = &'t str>,
    ) {
        let (answers, sample): (_, HashSet<&str>) = (self.answers(), sample.into_iter().collect());
        let taught = answers.iter().filter(|(text, _)| !sample.contains(text.as_str()));
        let mut taught = Vec::from_iter(taught.filter_map(|(text, it)| Some((text, (*it)?))));
        if taught.is_empty() {
            return;
        }
        taught.sort();
        let spellings: HashSet<_> = taught.iter().map(|(text, _)| spell(text)).collect();
        lessons.retain(|(text, _)| !spellings.contains(&spell(text)));
        lessons.extend(taught.into_iter().map(|(text, it)| (text.clone(), self.logits(it))));
    }

    pub(crate) fn is_for(&self, labels: &[String], head: Head) -> bool {
        self.labels == labels && self.head == head
    }

    pub(crate) fn logits(&self, answer: usize) -> Vec<f32> {
        let certain = if self.head.is_single() { 0.0 } else { -RULED_OUT };
        let logit = |class| if self.head.has(answer, class) { certain } else { RULED_OUT };
        (0..self.labels.len()).map(logit).collect()
    }

    fn answers(&self) -> RwLockReadGuard<'_, Answers> {
        self.answers.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn row(&self, text: &str, answer: Option<usize>) -> Row {
        let label = answer.filter(|_| self.head.is_single()).map(|it| self.labels[it].clone());
        let labels = answer.and_then(|answer| self.head.listed(answer, &self.labels));
        Row { text: text.to_owned(), label, labels, at: seconds_now() }
    }

    /// `None` if it is about other labels.
    fn answer_in(&self, row: &Row) -> Option<Option<usize>> {
        let add = |bits: usize, label: &String| Some(bits | 1 << find(&self.labels, label)?);
        match (self.head, &row.label, &row.labels) {
            (_, None, None) => Some(None),
            (Head::SingleLabel, Some(label), None) => find(&self.labels, label).map(Some),
            (Head::MultiLabel, _, Some(labels)) => labels.iter().try_fold(0, add).map(Some),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(folder: &std::path::Path, max_bytes: u64) -> [Corrections; 2] {
        let (directory, (sample_share, max_age, corrections_expire)) =
            (folder.into(), Default::default());
        let capture =
            CaptureConfig { directory, max_bytes, sample_share, max_age, corrections_expire };
        [["no", "yes"], ["YES", "NO"]].map(|labels| {
            Corrections::new(&capture, "it", &labels.map(String::from), Head::SingleLabel)
        })
    }

    #[test]
    fn two_writers_lose_nothing_to_each_other_to_a_crash_or_to_a_full_file() {
        let folder = tempfile::tempdir().unwrap();
        let [one, other] = pair(folder.path(), 300);
        std::fs::write(&one.file.path, r#"{"text":"half a r"#).unwrap();
        assert_eq!(one.add(&[("a", Some(0)), ("b", Some(0)), ("a", Some(1))]).unwrap(), 2);
        assert_eq!(other.add(&[("a", Some(0)), ("b", None), ("c", Some(1))]).unwrap(), 2);
        let error = one.add(&[("d", Some(0)), (&"e".repeat(200), Some(0))]).unwrap_err();
        assert!(format!("{error:#}").contains("capture.max_bytes"), "{error:#}");
        let found = ["a", "b", "c", "d"].map(|text| one.refresh().unwrap().get(text));
        assert_eq!(found, [Some(Some(1)), Some(None), Some(Some(0)), None]);
    }

    #[test]
    fn they_replace_the_teachers_lessons_but_teach_nothing_about_the_sample() {
        let folder = tempfile::tempdir().unwrap();
        let [corrections, _] = pair(folder.path(), 1000);
        corrections.add(&[("taught", Some(1)), ("sampled", Some(1)), ("unclear", None)]).unwrap();
        let mut lessons = ["Taught", "unclear"].map(|text| (text.into(), vec![3.0, 0.0])).to_vec();
        corrections.teach(&mut lessons, ["sampled"]);
        let taught = lessons.iter().map(|(text, it)| (&**text, Head::SingleLabel.answer(it)));
        assert_eq!(Vec::from_iter(taught), [("unclear", 0), ("taught", 1)]);
    }
}
