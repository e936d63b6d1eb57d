//! Words, the Emb-GAM dictionary, its fitting and its threshold.

mod atomic;
#[doc(hidden)]
pub mod calls;
pub mod curve;
mod dictionary;
pub mod fit;
#[doc(hidden)]
pub mod frame;
#[doc(hidden)]
pub mod head;
#[doc(hidden)]
pub mod labels;
pub mod model;
#[doc(hidden)]
pub mod pace;
pub mod threshold;
pub mod words;

pub use atomic::{AtomicFile, write_atomically};
pub use dictionary::{
    Contribution, Dictionary, DictionaryError, Entry, Explanation, Facts, MAX_ORDER, Reach, Scope,
    Score, Scorer,
};
