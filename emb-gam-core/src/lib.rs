//! Words, the Emb-GAM dictionary, its fitting and its threshold.

mod atomic;
mod cache_folder;
pub mod calls;
pub mod curve;
mod dictionary;
pub mod fit;
pub mod frame;
pub mod head;
pub mod labels;
pub mod model;
pub mod rare;
pub mod threshold;
pub mod words;

pub use atomic::{AtomicFile, Readers, write_atomically};
pub use cache_folder::cache_folder;
pub use dictionary::{
    Contribution, Dictionary, DictionaryError, Entry, Explanation, MAX_ORDER, Origin, Reach, Scope,
    Score, Scorer,
};
