//! `emb-gam demo`: the whole cascade, from nothing but the model and two short lists of sentences.

mod show;
mod trial;

use std::io::{self, Write};
use std::path::Path;

use bert_fallback::{ModelOptions, Precision};
use emb_gam_cascade::Terms;
use emb_gam_cascade::certificate::Certificate;
use emb_gam_client::{Client, ClientOptions};
use emb_gam_core::Readers;
use emb_gam_router::Router;
use emb_gam_serving::StopSignals;
use emb_gam_site::learning::{Recipe, Workshop};
use emb_gam_site::{Config, Publisher, Site};
use emb_gam_teachers::LocalConfig;

use self::trial::Trial;
use crate::progress::Stages;

const MODEL: &str = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
/// So small a sample cannot certify much less.
const BUDGET: f64 = 0.05;
/// Free ports, so that the demo runs beside a real router or Prometheus.
const SETTINGS: &str = "listen: { grpc: '127.0.0.1:0', http: '127.0.0.1:0' }\n";
/// The traffic that the cascade is learned from.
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
    let settings = folder.path().join("router.yaml");
    std::fs::write(&settings, SETTINGS)?;
    let certificate = learn(&settings, args.precision)?;
    tokio::runtime::Runtime::new()?.block_on(route(&args, &settings, &certificate))
}

/// What `emb-gam learn` does. The slow parts are cached, so doing it again is quick.
fn learn(settings: &Path, precision: Precision) -> anyhow::Result<Certificate> {
    let options = ModelOptions { precision, ..ModelOptions::default() };
    let mut site = Site::open(settings, None, None)?;
    site.give_fallback(&LocalConfig::new(MODEL, &options))?;
    eprintln!("Loading {MODEL} (the first run downloads 270 MB)");
    let config = site.teacher()?.expect("it was just given one");
    let workshop = Workshop::open(&config, Recipe { options, ..Recipe::default() })?;
    let texts: Vec<&str> = SAMPLE.lines().collect();
    eprintln!("Learning a cascade from {} sentences that the model labels", texts.len());
    let asked = Terms { max_disagreement: Some(BUDGET), ..Terms::default() };
    let learned = workshop
        .with_learner(&asked.unchecked(), &Stages::default(), |it| it.learn_from_traffic(&texts))?;
    site.publish(&learned, Readers::ANYONE, Publisher::Operator(&asked))?;
    eprintln!("Starting the router\n");
    Ok(learned.certificate)
}

async fn route(args: &Args, settings: &Path, certificate: &Certificate) -> anyhow::Result<()> {
    let router = Router::start(Config::load(settings)?).await?;
    let address = router.grpc_address().to_string();
    let client = Client::connect(&address, &ClientOptions::default()).await?;
    let texts: Vec<&str> = BATCH.lines().collect();
    let trial = Trial::run(&client, &texts).await?;

    let out = &mut io::stdout();
    show::answers(out, &texts, &trial.explained)?;
    show::figures(out, &trial, certificate, SAMPLE.lines().count())?;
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
