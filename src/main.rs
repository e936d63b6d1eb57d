//! The `emb-gam` command.

mod commands;
mod input;
mod pages;
mod progress;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Answers easy texts from an explainable n-gram dictionary, and the rest with BERT.
#[derive(Parser)]
#[command(name = "emb-gam", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

fn main() -> ExitCode {
    emb_gam_serving::exit_code(run(Cli::parse()))
}

fn run(cli: Cli) -> anyhow::Result<()> {
    match cli.command {}
}
