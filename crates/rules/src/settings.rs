use serde::Serialize;

use crate::error::Error;
use crate::skipgram::Skipgrams;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Induction {
    /// Every rule starts from a content word that is present, and like rules are merged
    #[default]
    Grouped,
    /// Plain PART, whose rules are mostly lists of absent words
    Paper,
}

impl Induction {
    pub fn skipgrams(self) -> Skipgrams {
        match self {
            Self::Grouped => Skipgrams::default(),
            Self::Paper => Skipgrams::PAPER,
        }
    }
}

#[derive(Clone, Debug)]
pub struct RuleSettings {
    pub method: Induction,
    pub skipgrams: Skipgrams,
    /// How many skipgrams to keep over the training texts.
    pub features: usize,
    /// The default rule counts as one.
    pub max_rules: usize,
    /// The most skipgrams in one "any of".
    pub max_alternatives: usize,
    /// PART's confidence factor; tuned if not given.
    pub confidence: Option<f64>,
    /// PART's minimum leaf size; tuned if not given.
    pub min_leaf: Option<u32>,
    /// Without it, PART's list is kept as induced, cut only at `max_rules`.
    pub simplify: bool,
}

impl Default for RuleSettings {
    fn default() -> Self {
        Self {
            method: Induction::default(),
            skipgrams: Skipgrams::default(),
            features: 5000,
            max_rules: 80,
            max_alternatives: 15,
            confidence: None,
            min_leaf: None,
            simplify: true,
        }
    }
}

impl RuleSettings {
    /// Lets a caller refuse bad settings before it spends minutes on saliency.
    pub fn check(&self) -> Result<(), Error> {
        let Skipgrams { max_words, max_skips, per_text, min_share, .. } = self.skipgrams;
        let checks = [
            ((1..=Skipgrams::LONGEST).contains(&max_words), "--skipgram-length", "from 1 to 6"),
            (max_skips <= Skipgrams::MOST_SKIPS, "--skips", "from 0 to 4"),
            (per_text > 0, "--per-text", "at least 1"),
            ((0.0..1.0).contains(&min_share), "--min-share", "at least 0 and below 1"),
            (self.features > 0, "--features", "at least 1"),
            (self.max_rules > 0, "--max-rules", "at least 1"),
            (self.max_alternatives > 0, "--max-alternatives", "at least 1"),
            (self.min_leaf != Some(0), "--min-leaf", "at least 1"),
            (
                self.confidence.is_none_or(|factor| (1e-6..=0.5).contains(&factor)),
                "--confidence",
                "from 0.000001 to 0.5",
            ),
        ];
        match checks.into_iter().find(|(holds, ..)| !holds) {
            Some((_, name, range)) => Err(Error::BadSetting { name, range }),
            None => Ok(()),
        }
    }
}
