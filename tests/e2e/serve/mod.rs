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
mod overload;
mod released;
mod reload;
mod security;
mod start;
mod stream;
mod student;
