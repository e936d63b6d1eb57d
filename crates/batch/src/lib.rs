//! Answers columns and files of texts, for the command line and Python.

pub mod answer;
mod brief;
mod job;
mod journal;
mod local;
pub mod output;
mod paid;
mod pipeline;
mod record;
mod remote;
mod source;
mod table;

pub use answer::RowAnswer;
pub use brief::{Brief, Counts};
pub use emb_gam_cascade::Head;
pub use job::{Job, Unfinished};
pub use local::Local;
pub use pipeline::{Input, texts_in};
pub use remote::Remote;
pub use source::{Asked, Source};
