//! Tests of the real binaries, on real sockets and ONNX Runtime.

mod cli;
mod demo;
mod fuzz;
mod paper;
mod rules;
mod serve;
mod support;
