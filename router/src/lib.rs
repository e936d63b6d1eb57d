//! The cascade and its gRPC and HTTP fronts.
//!
//! [`serve`] is the `emb-gam serve` command, [`Router`] is the same inside another program, and
//! [`Client`] calls either.

mod capture;
mod classifier;
mod client;
mod config;
mod fallback;
mod fronts;
mod limits;
mod metrics;
mod refusal;
mod reload;
#[doc(hidden)]
pub mod rollout;
mod router;
mod service;

pub use client::{ClassifyOptions, Client, ClientOptions};
pub use config::Config;
#[doc(hidden)]
pub use fronts::explained::reasons;
pub use router::{Router, check, serve};
