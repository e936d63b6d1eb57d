//! The `emb-gam` command.

fn main() -> std::process::ExitCode {
    emb_gam_cli::emb_gam(std::env::args_os().collect())
}
