//! UNRAVEL rule lists that explain a model from its saliency (Sushil, Šuster and Daelemans, 2021).
//!
//! A rule reads how much each word mattered to the model, so applying one takes the model's
//! saliency first: [`word_importances`], then [`RuleList::first_match`].

mod error;
mod file;
mod function_words;
mod importance;
mod level;
mod list;
mod skipgram;
mod wording;

pub use error::Error;
pub use importance::{Gradient, Pooling, Source, WordImportance, word_importances};
pub use level::{Level, Levels};
pub use list::{Evidence, Match, Rule, RuleList, Target, Term};
pub use skipgram::Skipgrams;
pub use wording::Line;
