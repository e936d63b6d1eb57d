//! A cheap model whose answers can be explained exactly.

use emb_gam_core::head::Head;
use emb_gam_core::model::ModelError;
use emb_gam_core::{Dictionary, Explanation, Score};
use emb_gam_student::{RegressionScorer, RegressionStudent, Student};

pub const DICTIONARY: &str = "dictionary";
pub const STUDENT: &str = "student";

pub trait Tier: Send + Sync {
    /// Its route in JSON, and what a certificate calls it.
    fn name(&self) -> &'static str;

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

/// Takes a text's score, and whether the tier knew anything in the text.
pub type TakeScore<'t> = &'t mut dyn FnMut(Score<'_>, bool);

pub trait Scorer: Send {
    /// Gives `take` each text's score in turn, as far as it gets.
    fn judge_each(&mut self, texts: &[&str], take: TakeScore<'_>) -> Result<(), ModelError>;

    fn explain(&mut self, text: &str) -> Result<Explanation, ModelError>;
}

/// For a model that has methods of the same names.
macro_rules! tier {
    ($model:ident, $name:ident, $seconds_per_word:expr) => {
        impl Tier for $model {
            fn name(&self) -> &'static str {
                $name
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
    };
}

/// For a scorer that takes one text at a time, and cannot fail.
macro_rules! one_by_one {
    ($scorer:ty) => {
        impl Scorer for $scorer {
            fn judge_each(&mut self, texts: &[&str], take: TakeScore) -> Result<(), ModelError> {
                for text in texts {
                    let (score, knows_something) = self.judge(text);
                    take(score, knows_something);
                }
                Ok(())
            }

            fn explain(&mut self, text: &str) -> Result<Explanation, ModelError> {
                Ok(self.explain(text))
            }
        }
    };
}

tier!(Dictionary, DICTIONARY, |_| 1e-7);
tier!(Student, STUDENT, |student: &Student| student.size().seconds_per_word());
tier!(RegressionStudent, STUDENT, RegressionStudent::cost_per_word);
one_by_one!(emb_gam_core::Scorer<'_>);
one_by_one!(emb_gam_student::Scorer<'_>);

impl Scorer for RegressionScorer<'_> {
    fn judge_each(&mut self, texts: &[&str], take: TakeScore<'_>) -> Result<(), ModelError> {
        self.judge_each(texts, take)
    }

    fn explain(&mut self, text: &str) -> Result<Explanation, ModelError> {
        self.explain(text)
    }
}
