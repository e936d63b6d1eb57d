//! The student: a tiny network that reads each word in its context, and whose logits are a sum
//! over the words. docs/how-it-works.md describes it.

mod file;
mod matrix;
mod network;
mod regression;
mod scorer;
mod student;
#[cfg(test)]
mod tests;
pub mod train;
mod vocabulary;

pub use file::StudentError;
pub use network::Size;
pub use regression::{
    Fitted, MOST_ENCODED, NeededEncoder, Regression, RegressionScorer, RegressionStudent, Taught,
    Trainer,
};
pub use scorer::Scorer;
pub use student::Student;
