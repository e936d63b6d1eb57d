//! Plain answers to an operator's questions.

use emb_gam_pages::thousands;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Finding {
    /// Stays the same from release to release, where the words may not.
    pub topic: String,
    pub question: String,
    pub level: Severity,
    pub lines: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Ok,
    Warning,
    Alarm,
}

impl Finding {
    pub(crate) fn to(topic: &str, question: &str) -> Self {
        Self {
            topic: topic.into(),
            question: question.into(),
            level: Severity::Ok,
            lines: Vec::new(),
        }
    }

    pub(crate) fn say(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    pub(crate) fn warn(&mut self, line: impl Into<String>) {
        self.level = self.level.max(Severity::Warning);
        self.say(line);
    }

    pub(crate) fn alarm(&mut self, line: impl Into<String>) {
        self.level = Severity::Alarm;
        self.say(line);
    }
}

/// Such as `1 text` and `1,200 texts`.
pub(super) fn counted(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", thousands(count as usize), if count == 1 { "" } else { "s" })
}

/// For a share that someone chose, which has no more digits than it needs.
pub(super) fn stated(share: f64) -> String {
    format!("{}%", (100.0 * share) as f32)
}

/// For a share as small as a budget.
pub(super) fn fine(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// In its largest unit that gives at least two.
pub(super) fn lasting(seconds: f64) -> String {
    let units = [(86_400.0, "day"), (3600.0, "hour"), (60.0, "minute")];
    let unit = units.into_iter().find(|(size, _)| seconds >= 2.0 * size);
    let (size, name) = unit.unwrap_or((1.0, "second"));
    counted((seconds / size).round() as u64, name)
}

/// Names only the first few of many.
pub(super) fn listed<'a>(labels: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut labels = labels.map(|label| format!("“{label}”"));
    let first = Vec::from_iter(labels.by_ref().take(4)).join(", ");
    let more = Some(labels.count()).filter(|&more| more > 0);
    (!first.is_empty()).then(|| first + &more.map_or(String::new(), |it| format!(" and {it} more")))
}
