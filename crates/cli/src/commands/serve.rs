//! `emb-gam serve`: the router.

use std::path::{Path, PathBuf};

use anyhow::Context;
use bert_fallback::{ModelOptions, Precision, ZeroShot};
use emb_gam_serving::LogArgs;
use emb_gam_site::{Config, Site};
use emb_gam_teachers::{LocalConfig, WebUrl};

#[derive(clap::Args)]
#[command(mut_arg("labels", |flag| flag.requires("model")))]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// Overrides fallback.precision for models that run in this process
    #[arg(long, value_enum)]
    precision: Option<Precision>,
    #[command(flatten)]
    zero_shot: ZeroShot,
    #[command(flatten)]
    logs: LogArgs,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(super) struct ConfigArgs {
    /// The teacher, a Hugging Face id or a folder; a router learns by itself to answer for it
    #[arg(long)]
    model: Option<String>,
    /// An LLM client's old base URL; a proxy learns by itself to answer its classifications
    #[arg(long, value_name = "URL", conflicts_with = "model")]
    llm: Option<WebUrl>,
    /// The router's settings, which it follows [default: a file for --model or --llm in the user's data folder]
    #[arg(long, value_name = "YAML")]
    config: Option<PathBuf>,
}

impl ConfigArgs {
    pub(super) fn path(&self) -> anyhow::Result<PathBuf> {
        let name = match (&self.config, &self.model, &self.llm) {
            (Some(config), ..) => return Ok(config.clone()),
            (_, Some(model), _) => {
                let model = Path::new(model).canonicalize().unwrap_or(model.into());
                model.to_string_lossy().into_owned()
            }
            (.., url) => {
                let url = url.as_ref().expect("clap requires one of the three");
                let port = url.port().map_or(String::new(), |port| format!("-{port}"));
                format!("llm/{}{port}{}", url.host_str().unwrap_or_default(), url.path())
            }
        };
        let name = name.trim_matches(['/', '.']).replace('/', "--");
        let data =
            dirs::data_local_dir().context("there is no home folder; name a file with --config")?;
        Ok(data.join("emb-gam").join(name).join("router.yaml"))
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    args.logs.install();
    let path = args.config.path()?;
    if let Some(model) = &args.config.model {
        let options = ModelOptions {
            precision: args.precision.unwrap_or_default(),
            zero_shot: args.zero_shot,
            ..ModelOptions::default()
        };
        Site::open(&path, None, None)?.start_from(&LocalConfig::new(model, &options))?;
    }
    if let Some(url) = &args.config.llm {
        emb_gam_site::proxy::start(&path, url.as_str())?;
    }
    if args.config.model.is_some() || args.config.llm.is_some() {
        tracing::info!("its settings, and what it learns, are in {}", path.display());
    }
    let mut config = Config::load(&path)?;
    if let Some(precision) = args.precision {
        config.set_precision(precision);
    }
    emb_gam_serving::run_server(emb_gam_router::serve(config))
}
