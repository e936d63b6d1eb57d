//! The rows of the capture files.

use std::collections::BTreeMap;

use emb_gam_cascade::teacher::Facts;
use emb_gam_core::head::Head;
use emb_gam_core::labels::find;
use emb_gam_core::model::top_class;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The probability of each other class, in a row that has only a label.
const RULED_OUT: f32 = 1e-9;
/// With many classes, the unlikely ones would fill the file.
const MOST_LISTED: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Sampled {
    pub text: String,
    /// In seconds since 1970, where texts have an age limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Labelled {
    pub text: String,
    label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Vec<String>>,
    #[serde(default)]
    probabilities: BTreeMap<String, f32>,
    /// Its fingerprint, if that was known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    teacher: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<u64>,
}

impl Labelled {
    pub(super) fn new(Sampled { text, at }: Sampled, teacher: &Facts, logits: &[f32]) -> Self {
        let &Facts { ref labels, head, .. } = teacher;
        let mut probabilities = logits.to_vec();
        head.activate(&mut probabilities);
        let mut ranked: Vec<_> = labels.iter().zip(probabilities).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let most = MOST_LISTED + head.classes(head.answer(logits)).count().saturating_sub(1);
        let listed = ranked.into_iter().take(most).map(|(label, share)| (label.clone(), share));
        Self {
            text,
            at,
            teacher: teacher.fingerprint.clone(),
            label: labels[top_class(logits)].clone(),
            labels: head.listed(head.answer(logits), labels),
            probabilities: listed.collect(),
        }
    }

    pub(super) fn named(Sampled { text, at }: Sampled, teacher: &Facts, label: &str) -> Self {
        let (label, teacher) = (label.to_owned(), teacher.fingerprint.clone());
        Self { text, at, teacher, label, labels: None, probabilities: BTreeMap::new() }
    }

    /// `None` if the row is another teacher's, or about other labels.
    pub fn logits(&self, teacher: &Facts) -> Option<Vec<f32>> {
        let &Facts { ref labels, head, .. } = teacher;
        (self.teacher.is_empty() || self.teacher == teacher.fingerprint).then_some(())?;
        (Head::of(self.labels.is_some()) == head).then_some(())?;
        let least = self.probabilities.values().copied().reduce(f32::min).unwrap_or(RULED_OUT);
        let mut shares = vec![least; labels.len()];
        shares[find(labels, &self.label)?] = 1.0;
        for (label, &share) in &self.probabilities {
            shares[find(labels, label)?] = share;
        }
        Some(shares.into_iter().map(|share| head.logit(share)).collect())
    }
}

pub fn to_lines(rows: impl Iterator<Item = impl Serialize>) -> Vec<u8> {
    let mut lines = Vec::new();
    for row in rows {
        serde_json::to_writer(&mut lines, &row).expect("rows always serialise");
        lines.push(b'\n');
    }
    lines
}

/// A crash may have left half a row, which is passed over.
pub fn from_lines<T: DeserializeOwned>(lines: &[u8]) -> impl Iterator<Item = T> {
    lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_with_and_without_probabilities_give_logits() {
        let teacher = Facts { labels: vec!["YES".into(), "NO".into()], ..Facts::default() };
        let logits = |row| serde_json::from_str::<Labelled>(row).unwrap().logits(&teacher);
        assert_eq!(logits(r#"{"text":"a","label":"no"}"#), Some(vec![RULED_OUT.ln(), 0.0]));
        assert_eq!(logits(r#"{"text":"a","label":"maybe"}"#), None);
        assert_eq!(logits(r#"{"text":"a","label":"no","teacher":"another"}"#), None);
        let back = Labelled::new(Sampled { text: "a".into(), at: None }, &teacher, &[1.0, -2.0])
            .logits(&teacher)
            .unwrap();
        assert!((back[0] - back[1] - 3.0).abs() < 1e-5, "{back:?}");
    }
}
