//! Texts that wait for a person, and the labels that people have given.

mod corrections;
mod queue;

pub use corrections::Corrections;
pub use queue::{Doubt, ReviewReason, Waiting, waiting};
