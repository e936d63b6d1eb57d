//! UNRAVEL rule lists that explain a model from its saliency (Sushil, Šuster and Daelemans, 2021).
//!
//! A rule reads how much each word mattered to the model, so applying one takes the model's
//! saliency first: [`word_importances`], then [`RuleList::first_match`].

mod arff;
mod corpus;
mod error;
mod features;
mod fidelity;
mod file;
mod function_words;
mod importance;
mod learn;
mod level;
mod list;
mod part;
mod saliency_file;
mod settings;
mod simplify;
mod skipgram;
mod table;
mod tune;
mod wording;

pub use corpus::{Corpus, Example, FEWEST_TEXTS, Split};
pub use error::Error;
pub use fidelity::Fidelity;
pub use importance::{GradientPooling, Provenance, WordImportance, word_importances};
pub use learn::{LearnedRules, ListFigures, RuleLearner, TextCounts};
pub use level::{Level, Levels};
pub use list::{Evidence, Match, Rule, RuleList, Target, Term};
pub use settings::{Induction, RuleSettings};
pub use skipgram::Skipgrams;
pub use wording::Line;
