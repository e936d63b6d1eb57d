//! The `bert-fallback` command.

fn main() -> std::process::ExitCode {
    emb_gam::bert_fallback(std::env::args_os().collect())
}
