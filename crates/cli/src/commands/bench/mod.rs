//! `emb-gam bench`: a router's speed, coverage and accuracy on the user's own texts.

mod in_process;
mod load;
mod table;
mod tally;
mod target;
mod workload;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bert_fallback::ModelOptions;
use clap::ArgGroup;
use clap::builder::RangedU64ValueParser;
use emb_gam_cascade::Head;
use serde::Serialize;

use self::load::Load;
use self::tally::Run;
use self::target::Target;
use self::workload::{Length, Workload};
use crate::cascade::parse_threshold;
use crate::input::InputArgs;
use crate::output::write_json;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("router").required(true).args(["addr", "config", "dictionary"])))]
pub(crate) struct Args {
    /// Texts like your traffic; with labels, accuracy is measured too
    #[arg(long, value_name = "FILE")]
    data: PathBuf,

    /// Drive a running router, such as http://127.0.0.1:50051
    #[arg(long, value_name = "URL")]
    addr: Option<String>,

    /// Start a router with these settings
    #[arg(long, value_name = "YAML")]
    config: Option<PathBuf>,

    /// Start a router with this dictionary and default settings
    #[arg(long, value_name = "DICT")]
    dictionary: Option<PathBuf>,

    /// The teacher beside --dictionary, a Hugging Face id or a folder
    #[arg(long, requires = "dictionary")]
    model: Option<String>,

    /// A run for each [default: the router's own; with --model, 0.7,0.8,0.9,0.95,1]
    #[arg(long, value_name = "T,...", value_delimiter = ',')]
    #[arg(value_parser = parse_threshold, allow_negative_numbers = true)]
    thresholds: Vec<f64>,

    /// Texts per request [default: 256, or all if there are fewer; 1 with --rate]
    #[arg(long, value_name = "N", value_parser = count(1 << 20))]
    batch_size: Option<usize>,

    /// Connections; without --rate, each sends its next request when the last is answered
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = count(10_000))]
    callers: usize,

    /// Send this many texts a second whatever the answers do, and time each from when it was due
    #[arg(long, value_name = "TEXTS", value_parser = parse_positive)]
    rate: Option<f64>,

    /// How long each run sends
    #[arg(long, value_name = "S", default_value_t = 5.0, value_parser = parse_positive)]
    seconds: f64,

    /// Instead, send every text exactly this many times
    #[arg(long, value_name = "N", conflicts_with = "seconds", value_parser = count(1 << 20))]
    passes: Option<usize>,

    /// Time --dictionary alone on one thread, with no router
    #[arg(long, requires = "dictionary")]
    #[arg(conflicts_with_all = ["model", "thresholds", "batch_size", "callers", "rate"])]
    in_process: bool,

    /// Measure no accuracy, whatever labels the file has
    #[arg(long)]
    ignore_labels: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    client: crate::client::ClientArgs,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    options: ModelOptions,
}

#[derive(Serialize)]
struct Report {
    texts: usize,
    batch_size: usize,
    callers: usize,
    rate: Option<f64>,
    runs: Vec<Run>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let table = args.input.read(&args.data)?;
    let length = match args.passes {
        Some(passes) => Length::Passes(passes),
        None => Length::Time(Duration::from_secs_f64(args.seconds)),
    };
    let report = match &args.dictionary {
        Some(path) if args.in_process => {
            let run = in_process::run(path, &table, &args, length)?;
            Report {
                texts: table.texts.len(),
                batch_size: 1,
                callers: 1,
                rate: None,
                runs: vec![run],
            }
        }
        _ => tokio::runtime::Runtime::new()?.block_on(sweep(&args, &table, length))?,
    };
    let out = &mut io::stdout().lock();
    if args.json { write_json(out, &report) } else { Ok(table::write(out, &report)?) }
}

async fn sweep(args: &Args, table: &emb_gam_data::Table, length: Length) -> anyhow::Result<Report> {
    let batch_size = workload::batch_size(args, table)?;
    let target = Target::open(args).await?;
    let client = &target.clients[0];
    let labels = (client.labels(), Head::of(client.described().multi_label));
    let workload = Arc::new(Workload::new(table, labels, batch_size, args.ignore_labels)?);
    load::warm_up(&target.clients, &workload).await?;
    let mut runs = Vec::new();
    for &threshold in &target.thresholds {
        eprintln!("Measuring threshold {threshold}");
        // Asking for the dictionary's own threshold would raise the student's to it.
        let is_own = threshold as f32 == target.clients[0].described().threshold;
        let min_threshold = if is_own { 0.0 } else { threshold as f32 };
        let load = Load { workload: Arc::clone(&workload), threshold, min_threshold, length };
        runs.push(load.run(&target.clients, args.rate).await?);
    }
    Ok(Report {
        texts: table.texts.len(),
        batch_size,
        callers: args.callers,
        rate: args.rate,
        runs,
    })
}

fn count(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

fn parse_positive(value: &str) -> Result<f64, &'static str> {
    let number = value.parse().ok().filter(|number| (0.001..=1e9).contains(number));
    number.ok_or("give a number from 0.001 to 1000000000")
}
