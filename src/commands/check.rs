//! `emb-gam check`: would the router start with this configuration?

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use emb_gam_router::Config;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The router's settings
    #[arg(long, value_name = "YAML")]
    config: PathBuf,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(&args.config)?;
    let file = args.config.display();
    let classifiers = emb_gam_router::check(&config).with_context(|| file.to_string())?;
    let mut stdout = std::io::stdout().lock();
    writeln!(stdout, "{file} is valid")?;
    for line in classifiers {
        writeln!(stdout, "  {line}")?;
    }
    Ok(())
}
