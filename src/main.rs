//! The `emb-gam` command.

fn main() -> std::process::ExitCode {
    emb_gam::emb_gam(std::env::args_os().collect())
}
