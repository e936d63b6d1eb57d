//! The `bert-fallback` command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use bert_fallback::server::{ServeArgs, serve};
use bert_fallback::{ModelOptions, Precision, ZeroShot};
use clap::Parser;

/// Runs a teacher's model in ONNX Runtime, as a replica for routers to call.
#[derive(Parser)]
#[command(name = "bert-fallback", version)]
enum Command {
    /// Serve the model over gRPC, for routers to call
    Serve(Box<ServeArgs>),
    /// Write the model as a folder that any ONNX Runtime can run
    Export {
        /// A Hugging Face id or a folder
        #[arg(long)]
        model: String,
        /// Its commit, tag or branch on Hugging Face
        #[arg(long, value_name = "COMMIT")]
        revision: Option<String>,
        /// Where model.onnx, config.json and the tokenizer go
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Number format of the matrix products; auto is int8
        #[arg(long, value_enum, default_value_t)]
        precision: Precision,
        #[command(flatten)]
        zero_shot: ZeroShot,
    },
}

/// The first argument is the name of the program.
pub fn bert_fallback(arguments: Vec<OsString>) -> ExitCode {
    emb_gam_serving::exit_code(run(Command::parse_from(arguments)))
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => serve(*args),
        Command::Export { model, revision, out, precision, zero_shot } => {
            let options =
                ModelOptions { revision, precision, zero_shot, ..ModelOptions::default() };
            bert_fallback::export(&model, &options, &out)?;
            eprintln!("Wrote {}", out.join("model.onnx").display());
            Ok(())
        }
    }
}
