//! `emb-gam rollback`: back to the cascade before the last `learn` or `tune`.

use std::io::Write;
use std::path::PathBuf;

use emb_gam_router::rollout::Site;

use crate::output::printable;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The router's settings; routers that follow this file change at once
    #[arg(long, value_name = "YAML")]
    config: PathBuf,

    /// Which of the configuration's classifiers [default: the top-level one, or the only one]
    #[arg(long, value_name = "NAME")]
    classifier: Option<String>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let site = Site::open(&args.config, args.classifier.as_deref(), None)?;
    if let Err(why) = site.roll_back()? {
        eprintln!("warning: the earlier cascade is not certified: {why}");
    }
    let keys = site.keys()?;
    let files = [&keys["dictionary"], &keys["student"]["file"]].map(|name| name.as_str());
    let files = printable(&files.into_iter().flatten().collect::<Vec<_>>().join(" and "));
    Ok(writeln!(std::io::stdout(), "{} is back at the cascade of {files}", args.config.display())?)
}
