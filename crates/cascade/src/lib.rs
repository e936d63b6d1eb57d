//! Learns, certifies, evaluates and runs a cascade: cheap tiers in front of a teacher.
//! Internal to emb-gam: not a stable API.
#![doc(hidden)]

mod cached;
mod cascade;
pub mod certificate;
pub mod evaluation;
pub mod learn;
mod patient;
mod promise;
pub mod reasons;
mod sift;
pub mod teacher;
mod tier;

pub use cascade::{Bar, Cascade, Guess, Stage, Thresholds};
pub use emb_gam_core::head::Head;
pub use patient::PatientTeacher;
pub use promise::Promise;
pub use sift::{Route, Scores, Sifter, Verdict};
pub use tier::{OpenEncoder, Scorer, Tier, TierKind, load_student};
