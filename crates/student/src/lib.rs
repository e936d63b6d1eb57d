//! The student: a tiny network that reads each word in its context, and whose logits are a sum
//! over the words. docs/student.md describes it.

mod encoder;
mod file;
mod matrix;
mod network;
mod scorer;
mod student;
#[cfg(test)]
mod tests;
pub mod train;
mod vocabulary;

pub use encoder::{EncoderHead, EncoderScorer, EncoderStudent, HeadTrainer, text_vectors};
pub use file::StudentError;
pub use network::Size;
pub use scorer::Scorer;
pub use student::Student;
