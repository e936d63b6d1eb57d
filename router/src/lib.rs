//! The cascade and its gRPC and HTTP fronts.
//!
//! [`serve`] is the `emb-gam serve` command, [`Router`] is the same inside another program, and
//! [`Client`] calls either.

mod classifier;
mod client;
mod config;
mod fallback;
mod fronts;
mod labels;
mod limits;
mod metrics;
mod refusal;
mod reload;
mod router;
mod service;

pub use client::{ClassifyOptions, Client, ClientOptions};
pub use config::Config;
pub use router::{Router, check, serve};
