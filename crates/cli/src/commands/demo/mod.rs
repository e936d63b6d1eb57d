//! `emb-gam demo`: the whole cascade, from nothing but the model and two short lists of sentences.

mod show;
mod trial;

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use bert_fallback::{ModelOptions, Precision};
use emb_gam_cascade::Terms;
use emb_gam_cascade::certificate::Certificate;
use emb_gam_client::{Client, ClientOptions};
use emb_gam_core::Readers;
use emb_gam_proto::v1::Route;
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
/// Free ports, so that the demo runs beside a real router or Prometheus. Its sentences are too few
/// for a router's own rounds, so it learns for the router, once.
const SETTINGS: &str =
    "listen: { grpc: '127.0.0.1:0', http: '127.0.0.1:0' }\nkeep_learning: false\n";
const LONGEST_SWITCH: Duration = Duration::from_secs(120);
/// The traffic that the cascade is learned from.
const SAMPLE: &str = include_str!("sample.txt");
/// What is sent to the router. None of it is in the sample.
const BATCH: &str = include_str!("batch.txt");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep the router up afterwards, until Ctrl-C
    #[arg(long)]
    serve: bool,

    /// Number format of the model's matrix products
    #[arg(long, value_enum, default_value_t)]
    precision: Precision,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let folder = tempfile::Builder::new().prefix("emb-gam-demo-").tempdir()?;
    let settings = folder.path().join("router.yaml");
    std::fs::write(&settings, SETTINGS)?;
    let options = ModelOptions { precision: args.precision, ..ModelOptions::default() };
    eprintln!("Loading {MODEL} (the first run downloads 270 MB)");
    Site::open(&settings, None, None)?.start_from(&LocalConfig::new(MODEL, &options))?;
    tokio::runtime::Runtime::new()?.block_on(route(&args, &settings))
}

/// What `emb-gam learn` does. The slow parts are cached, so doing it again is quick.
fn learn(settings: &Path) -> anyhow::Result<Certificate> {
    let site = Site::open(settings, None, None)?;
    let workshop = Workshop::open(&site.teacher()?.expect("it was given one"), Recipe::default())?;
    let texts: Vec<&str> = SAMPLE.lines().collect();
    eprintln!("Learning a cascade from those {} sentences", texts.len());
    let asked = Terms { max_disagreement: Some(BUDGET), ..Terms::default() };
    let learned = workshop
        .with_learner(&asked.unchecked(), &Stages::default(), |it| it.learn_from_traffic(&texts))?;
    site.publish(&learned, Readers::ANYONE, Publisher::Operator(&asked))?;
    Ok(learned.certificate)
}

async fn route(args: &Args, settings: &Path) -> anyhow::Result<()> {
    let router = Router::start(Config::load(settings)?).await?;
    let address = router.grpc_address().to_string();
    let connect = async || Client::connect(&address, &ClientOptions::default()).await;
    let sample: Vec<&str> = SAMPLE.lines().collect();
    let answers = connect().await?.classify(&sample, Default::default()).await?;
    let forwarded = answers.iter().filter(|answer| answer.route() == Route::Fallback).count();
    eprintln!(
        "The router has started from nothing, and sent {forwarded} of {} sentences to the teacher",
        sample.len()
    );

    let path = settings.to_owned();
    let certificate = &tokio::task::spawn_blocking(move || learn(&path)).await??;
    let switched = async {
        while connect().await?.described().dictionary_version.is_empty() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        connect().await
    };
    let client = tokio::time::timeout(LONGEST_SWITCH, switched).await??;
    eprintln!("The running router has switched to it, and now gets new sentences\n");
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
