//! Learns, certifies, evaluates and runs a cascade: cheap tiers in front of a teacher.

pub mod buckets;
mod cached;
mod cascade;
pub mod certificate;
pub mod certify;
pub mod evaluation;
mod familiarity;
mod groups;
pub mod hold;
pub mod learn;
mod patient;
pub mod promise;
pub mod reasons;
mod sift;
pub mod table;
pub mod teacher;
#[cfg(test)]
mod testing;
pub mod tier;

pub use cascade::{Bar, Cascade, Guess, Stage, Thresholds};
pub use emb_gam_core::head::Head;
pub use familiarity::{Familiarity, Unfamiliar};
pub use patient::PatientTeacher;
pub use promise::{Promise, Terms};
pub use sift::{Route, Scores, Sifter, Verdict};
pub use tier::Tier;
