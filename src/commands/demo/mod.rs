//! `emb-gam demo`: the whole cascade, from nothing but the model and two short lists of sentences.

mod show;
mod trial;

use std::io::{self, Write};
use std::path::Path;

use bert_fallback::{ModelOptions, Precision, TextClassifier};
use emb_gam_core::Dictionary;
use emb_gam_core::fit::{self, Examples, Method, Options};
use emb_gam_router::{Client, ClientOptions, Config, Router};
use emb_gam_serving::StopSignals;

use self::trial::Trial;
use crate::fitting::{CacheArgs, LoadedEncoder, PoolingArg, Stages};
use crate::pages::thousands;

const MODEL: &str = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
const THRESHOLD: f64 = 0.8;
/// What the dictionary is fitted on, once the model has labelled it.
const SAMPLE: &str = include_str!("sample.txt");
/// What is sent to the router. None of it is in the sample.
const BATCH: &str = include_str!("batch.txt");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep the router up afterwards, until Ctrl-C
    #[arg(long)]
    serve: bool,

    /// Number format of the transformer's matrix products
    #[arg(long, value_enum, default_value_t)]
    precision: Precision,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let folder = tempfile::Builder::new().prefix("emb-gam-demo-").tempdir()?;
    let dictionary = fit_dictionary(args.precision)?;
    dictionary.save(folder.path().join("demo.egam"))?;
    let settings = folder.path().join("router.yaml");
    std::fs::write(&settings, settings_yaml())?;
    tokio::runtime::Runtime::new()?.block_on(route(&args, &settings))
}

/// The slow parts are cached, so fitting again is quick and never leaves a stale dictionary.
fn fit_dictionary(precision: Precision) -> anyhow::Result<Dictionary> {
    let (options, cache) =
        (ModelOptions { precision, ..ModelOptions::default() }, CacheArgs::default());
    let (texts, stages): (Vec<&str>, _) = (SAMPLE.lines().collect(), Stages::default());
    eprintln!("Loading {MODEL} (the first run downloads 270 MB)");
    let teacher = TextClassifier::load(MODEL, &options)?;
    eprintln!("Fitting a dictionary on {} sentences that the model labels", texts.len());
    let examples = Examples::labelled_by(&texts, &teacher, &cache.folder(), &stages)?;
    drop(teacher);
    let encoder = LoadedEncoder::load(MODEL, true, PoolingArg::Mean, &cache, &options)?;
    let mut settings = Options::default();
    settings.model = Some(MODEL.to_owned());
    let dictionary = fit::fit(&examples, Method::Served(&encoder.encoder()), &settings, &stages)?;
    drop(stages);
    eprintln!("Starting the router with its {} entries\n", thousands(dictionary.len()));
    Ok(dictionary)
}

/// Free ports, so that the demo runs beside a real router or Prometheus.
fn settings_yaml() -> String {
    format!(
        "listen: {{ grpc: '127.0.0.1:0', http: '127.0.0.1:0' }}\n\
         dictionary: demo.egam\n\
         threshold: {THRESHOLD}\n\
         fallback:\n  model: {MODEL}\n"
    )
}

async fn route(args: &Args, settings: &Path) -> anyhow::Result<()> {
    let mut config = Config::load(settings)?;
    config.set_precision(args.precision);
    let router = Router::start(config).await?;
    let address = router.grpc_address().to_string();
    let client = Client::connect(&address, &ClientOptions::default()).await?;
    let texts: Vec<&str> = BATCH.lines().collect();
    let trial = Trial::run(&client, &texts).await?;

    let out = &mut io::stdout();
    show::answers(out, &texts, &trial.explained)?;
    show::figures(out, &trial, THRESHOLD, SAMPLE.lines().count())?;
    if args.serve {
        let mut stop = StopSignals::install()?;
        show::ways_to_call(out, &router, settings)?;
        out.flush()?;
        stop.next().await;
    }
    router.stop().await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_come_from_texts_that_are_new_and_distinct() {
        let spellings = || SAMPLE.lines().chain(BATCH.lines()).map(emb_gam_core::words::spell);
        let distinct: std::collections::HashSet<String> = spellings().collect();
        assert_eq!(distinct.len(), spellings().count());
    }
}
