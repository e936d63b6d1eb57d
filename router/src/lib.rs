//! The cascade and its gRPC and HTTP fronts.
//!
//! [`serve`] is the `emb-gam serve` command, and [`Router`] is the same inside another program.

mod classifier;
mod fallback;
mod fronts;
mod learner;
mod limits;
mod llm_reply;
mod metrics;
mod operator;
mod passes;
mod proxy;
mod refusal;
mod reload;
mod router;
mod scrape;
mod service;
mod status;
mod tasks;
mod threads;

pub use fronts::explained::reasons;
pub use router::{Router, check, serve};
pub use status::{Finding, Severity};
