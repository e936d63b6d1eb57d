//! `emb-gam serve`: the router.

use std::path::PathBuf;

use bert_fallback::Precision;
use emb_gam_serving::LogArgs;
use emb_gam_site::Config;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The router's settings; it follows changes to this file
    #[arg(long, value_name = "YAML")]
    config: PathBuf,
    /// Overrides fallback.precision for models that run in this process
    #[arg(long, value_enum)]
    precision: Option<Precision>,
    #[command(flatten)]
    logs: LogArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    args.logs.install();
    let mut config = Config::load(&args.config)?;
    if let Some(precision) = args.precision {
        config.set_precision(precision);
    }
    emb_gam_serving::run_server(emb_gam_router::serve(config))
}
