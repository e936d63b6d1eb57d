//! `emb-gam rollback`: back to the cascade before the last `learn` or `tune`.

use std::io::Write;
use std::path::PathBuf;

use emb_gam_site::Site;

use crate::output::printable;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The router's settings; routers that follow this file change at once
    #[arg(long, value_name = "YAML")]
    config: PathBuf,

    /// Which of the configuration's classifiers [default: the top-level one, or the only one]
    #[arg(long, value_name = "NAME")]
    classifier: Option<String>,

    /// Change no cascade, and let learners publish again, which they do not after a rollback
    #[arg(long)]
    lift: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let site = Site::open(&args.config, args.classifier.as_deref(), None)?;
    let (out, config) = (&mut std::io::stdout(), args.config.display());
    if args.lift {
        anyhow::ensure!(site.lift_rollback()?, "{config} has no rollback to lift");
        return Ok(writeln!(out, "Learners may publish to {config} again")?);
    }
    let promised = site.terms()?.unchecked();
    if let Err(why) = site.roll_back()? {
        eprintln!("warning: the earlier cascade is not certified: {why}");
    }
    let keys = site.keys()?;
    let files = [&keys["dictionary"], &keys["student"]["file"]].map(|name| name.as_str());
    let files = printable(&files.into_iter().flatten().collect::<Vec<_>>().join(" and "));
    let files = if files.is_empty() { "the teacher alone" } else { &files };
    writeln!(out, "{config} is back at the cascade of {files}")?;
    let promise = site.terms()?.unchecked();
    if promise != promised {
        writeln!(out, "Its promise is back too: {promise}")?;
    }
    Ok(writeln!(out, "Learners leave it alone until `emb-gam rollback --lift --config {config}`")?)
}
