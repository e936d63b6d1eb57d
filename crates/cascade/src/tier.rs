//! A cheap model whose answers can be explained exactly.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::head::Head;
use emb_gam_core::{Dictionary, Explanation, Score};
use emb_gam_student::{EncoderHead, EncoderScorer, EncoderStudent, Student};
use serde::{Deserialize, Serialize};

/// In the order in which a text meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TierKind {
    Dictionary,
    Student,
}

impl TierKind {
    pub const ALL: [Self; 2] = [Self::Dictionary, Self::Student];

    pub fn name(self) -> &'static str {
        match self {
            Self::Dictionary => "dictionary",
            Self::Student => "student",
        }
    }
}

pub trait Tier: Send + Sync {
    fn kind(&self) -> TierKind;

    fn labels(&self) -> &[String];

    fn head(&self) -> Head;

    /// Changes with anything that could change a score.
    fn version(&self) -> &str;

    /// On a usual core. A model, not a timing, so that choices made by it can be repeated.
    fn seconds_per_word(&self) -> f64;

    /// Its file.
    fn to_bytes(&self) -> Vec<u8>;

    /// Make one for a batch or a thread: it reuses its buffers from text to text.
    fn start_scoring(&self) -> Box<dyn Scorer + '_>;
}

pub trait Scorer: Send {
    /// Gives `take` each text's score in turn, and whether the tier knew anything in the text.
    fn judge_each(&mut self, texts: &[&str], take: &mut dyn FnMut(Score<'_>, bool));

    fn explain(&mut self, text: &str) -> Explanation;
}

macro_rules! tier {
    ($model:ident, $kind:ident, $scorer:ty, $judge_each:expr, $explain:expr, $seconds_per_word:expr) => {
        impl Tier for $model {
            fn kind(&self) -> TierKind {
                TierKind::$kind
            }

            fn labels(&self) -> &[String] {
                self.labels()
            }

            fn head(&self) -> Head {
                self.head()
            }

            fn version(&self) -> &str {
                self.version()
            }

            fn seconds_per_word(&self) -> f64 {
                $seconds_per_word(self)
            }

            fn to_bytes(&self) -> Vec<u8> {
                self.to_bytes()
            }

            fn start_scoring(&self) -> Box<dyn Scorer + '_> {
                Box::new(self.scorer())
            }
        }

        impl Scorer for $scorer {
            fn judge_each(&mut self, texts: &[&str], take: &mut dyn FnMut(Score<'_>, bool)) {
                $judge_each(self, texts, take)
            }

            fn explain(&mut self, text: &str) -> Explanation {
                $explain(self, text)
            }
        }
    };
}

macro_rules! one_by_one {
    () => {
        |scorer: &mut Self, texts: &[&str], take: &mut dyn FnMut(Score<'_>, bool)| {
            for text in texts {
                let (score, knows_something) = scorer.judge(text);
                take(score, knows_something);
            }
        }
    };
}

tier!(Dictionary, Dictionary, emb_gam_core::Scorer<'_>, one_by_one!(), Self::explain, |_| 1e-7);
tier!(
    Student,
    Student,
    emb_gam_student::Scorer<'_>,
    one_by_one!(),
    Self::explain,
    |student: &Student| student.size().seconds_per_word()
);
tier!(
    EncoderStudent,
    Student,
    EncoderScorer<'_>,
    judge_or_pass_on,
    explain_or_say_nothing,
    EncoderStudent::timed_per_word
);

fn judge_or_pass_on(
    scorer: &mut EncoderScorer<'_>,
    texts: &[&str],
    take: &mut dyn FnMut(Score<'_>, bool),
) {
    let mut left = texts.len();
    let judged = scorer.judge_each(texts, &mut |score, knows_something| {
        left -= 1;
        take(score, knows_something);
    });
    if let Err(error) = judged {
        eprintln!("warning: the student's encoder failed, so {left} texts pass it by: {error}");
        let probabilities = &vec![0.0; scorer.classes()];
        let score =
            || Score { class: 0, confidence: 0.0, probabilities, words: 0, unknown_words: 0 };
        (0..left).for_each(|_| take(score(), false));
    }
}

fn explain_or_say_nothing(scorer: &mut EncoderScorer<'_>, text: &str) -> Explanation {
    scorer.explain(text).unwrap_or_else(|error| {
        eprintln!("warning: the student's encoder failed, so it cannot explain: {error}");
        let probabilities = vec![0.0; scorer.classes()];
        Explanation { probabilities, temperature: 1.0, ..Explanation::default() }
    })
}

/// Opens an encoder by its name, unless one with this fingerprint is open.
pub type OpenEncoder<'a> = &'a dyn Fn(&str, &str) -> anyhow::Result<Arc<dyn TokenEncoder>>;

/// Reads a student of either kind.
pub fn load_student(path: &Path, open: OpenEncoder<'_>) -> anyhow::Result<Arc<dyn Tier>> {
    let Some(head) = EncoderHead::load(path)? else { return Ok(Arc::new(Student::load(path)?)) };
    let encoder = open(head.encoder(), head.encoder_fingerprint());
    let student = encoder.and_then(|encoder| Ok(EncoderStudent::new(encoder, head)?));
    Ok(Arc::new(student.with_context(|| format!("{} needs its encoder", path.display()))?))
}
