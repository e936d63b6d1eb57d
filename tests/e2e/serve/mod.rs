//! The router and its replicas, as real processes on loopback.

mod audits;
mod capture;
mod configs;
mod contract;
mod explain;
mod faults;
mod harness;
mod limits;
mod overload;
mod reload;
mod security;
mod start;
mod stream;
