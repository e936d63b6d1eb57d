//! The student that is a sum of regressions: on a text's terms and, for a costly teacher, on the
//! vectors of a pretrained encoder.
//!
//! Each is linear around any one text, so the logits are still a sum over the words.

mod blend;
mod descent;
mod encoded;
mod extremes;
mod file;
mod folds;
mod neighbours;
mod student;
mod terms;
#[cfg(test)]
mod tests;
mod train;
mod vectors;

pub use file::{NeededEncoder, Regression};
pub use student::{RegressionScorer, RegressionStudent};
pub use train::{Fitted, MOST_ENCODED, Taught, Trainer};
