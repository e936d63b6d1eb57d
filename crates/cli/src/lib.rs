//! The two commands, for their binaries and for the Python package that carries them.

mod bert_fallback_command;
mod cascade;
mod client;
mod commands;
mod fitting;
mod input;
mod output;
mod progress;
mod promise;
mod report;
mod sheet;
mod strongest;
mod summary;

use std::ffi::OsString;
use std::process::ExitCode;

pub use bert_fallback_command::bert_fallback;
use clap::{Parser, Subcommand};
pub use commands::classify::classify_column;
pub use commands::learn::{learn, texts_to_learn};

/// Cuts the cost of a text classifier, the teacher, by learning to answer its easy texts.
#[derive(Parser)]
#[command(name = "emb-gam", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// See the whole cascade run on a real model, with nothing to prepare
    Demo(commands::demo::Args),
    /// Turn a file of traffic into a certified cascade, ready to serve
    Learn(commands::learn::Args),
    /// Return a configuration to its previous cascade
    Rollback(commands::rollback::Args),
    /// Store a file's labels as corrections, which outrank the teacher and are learned from
    Correct(commands::correct::Args),
    /// Delete every text that a configuration has captured
    Forget(commands::forget::Args),
    /// Fit a dictionary that stands in for a teacher
    Fit(commands::fit::Args),
    /// Choose the loosest threshold that keeps disagreement within a budget
    Tune(commands::tune::Args),
    /// Measure a dictionary, or its cascade with a teacher, on a file
    Eval(commands::eval::Args),
    /// Label texts or a table, with a teacher, a cascade or a running router
    Classify(commands::classify::Args),
    /// Show a dictionary's facts and weights, or export them as CSV
    Inspect(commands::inspect::Args),
    /// Set, remove or prune a dictionary's n-grams
    Edit(commands::edit::Args),
    /// Run a router, which answers over gRPC and HTTP and can learn from its traffic
    Serve(commands::serve::Args),
    /// Say what a running router saves, whether its promise holds, and what it is learning
    Status(commands::status::Args),
    /// Measure a router's speed, coverage and accuracy on your own texts
    Bench(commands::bench::Args),
    /// Validate a router's configuration without starting it
    Check(commands::check::Args),
    /// Learn a short list of rules that explains the model
    Rules(commands::rules::Args),
}

/// The first argument is the name of the program.
pub fn emb_gam(arguments: Vec<OsString>) -> ExitCode {
    emb_gam_serving::exit_code(run(Cli::parse_from(arguments)))
}

fn run(cli: Cli) -> anyhow::Result<()> {
    if !matches!(cli.command, Command::Serve(_)) {
        emb_gam_serving::end_on_signals_as_pid_1();
    }
    match cli.command {
        Command::Demo(args) => commands::demo::run(args),
        Command::Learn(args) => commands::learn::run(args),
        Command::Rollback(args) => commands::rollback::run(args),
        Command::Correct(args) => commands::correct::run(args),
        Command::Forget(args) => commands::forget::run(args),
        Command::Fit(args) => commands::fit::run(args),
        Command::Tune(args) => commands::tune::run(args),
        Command::Eval(args) => commands::eval::run(args),
        Command::Classify(args) => commands::classify::run(args),
        Command::Inspect(args) => commands::inspect::run(args),
        Command::Edit(args) => commands::edit::run(args),
        Command::Serve(args) => commands::serve::run(args),
        Command::Status(args) => commands::status::run(args),
        Command::Bench(args) => commands::bench::run(args),
        Command::Check(args) => commands::check::run(args),
        Command::Rules(args) => commands::rules::run(args),
    }
}
