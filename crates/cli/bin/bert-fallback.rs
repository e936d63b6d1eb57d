//! The `bert-fallback` command.

fn main() -> std::process::ExitCode {
    emb_gam_cli::bert_fallback(std::env::args_os().collect())
}
