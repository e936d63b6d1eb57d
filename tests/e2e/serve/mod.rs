//! The router and its replicas, as real processes on loopback.

mod audits;
mod capture;
mod certificate;
mod configs;
mod contract;
mod explain;
mod faults;
mod harness;
mod learn;
mod limits;
mod llm;
mod logged;
mod multi_label;
mod overload;
mod process;
mod released;
mod reload;
mod security;
mod servers;
mod slow_callers;
mod soak;
mod start;
mod stream;
mod student;
