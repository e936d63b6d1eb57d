//! The student for a dear teacher: a pretrained encoder, frozen, under a head.
//!
//! The head reads the sum of the tokens' vectors, scaled to a length of one, and their extremes. It
//! is linear in those around each text, so the logits are still a sum over the tokens.

mod extremes;
mod file;
mod folds;
mod neighbours;
mod student;
#[cfg(test)]
mod tests;
mod train;

pub use file::EncoderHead;
pub use student::{EncoderScorer, EncoderStudent};
pub use train::{HeadTrainer, text_vectors};
