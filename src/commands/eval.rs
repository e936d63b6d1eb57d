//! `emb-gam eval`: how a dictionary, or its cascade, does on a file.

use std::io;
use std::path::PathBuf;

use anyhow::anyhow;
use bert_fallback::ModelOptions;
use clap::value_parser;
use emb_gam_core::fit::Options;
use emb_gam_core::{Dictionary, MAX_ORDER};
use emb_gam_data::Table;

use crate::cascade::{Classes, DEFAULT_THRESHOLD, ask_model, parse_threshold};
use crate::evaluation::{Evaluation, Summary, fitted_warning};
use crate::fitting::{CacheArgs, extend};
use crate::input::InputArgs;
use crate::output::{check_writable, write_json};
use crate::pages::report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The dictionary to measure
    #[arg(long, value_name = "DICT")]
    dictionary: PathBuf,

    /// The fallback, a Hugging Face id or a folder; with it, labels are optional
    #[arg(long)]
    model: Option<String>,

    /// Texts that the dictionary was not fitted on; `-` is standard input
    #[arg(long, value_name = "FILE")]
    data: PathBuf,

    /// The dictionary answers above this confidence [default: 0.9 with a model, else 0]
    #[arg(long, value_name = "T", value_parser = parse_threshold, allow_negative_numbers = true)]
    threshold: Option<f64>,

    /// Compare with the model only, whatever labels the file has
    #[arg(long, requires = "model")]
    ignore_labels: bool,

    /// Accept a file whose rows all have the same label
    #[arg(long)]
    allow_one_class: bool,

    /// Score with the n-grams of at most this many words
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=MAX_ORDER as i64))]
    ngrams: Option<u8>,

    /// Embed the n-grams that the dictionary lacks, as the paper does; a router cannot afford it
    #[arg(long)]
    infer_unseen: bool,

    /// Where the dictionary's embedder is, if it has moved
    #[arg(long, value_name = "MODEL", requires = "infer_unseen")]
    embedder: Option<String>,

    #[command(flatten)]
    cache: CacheArgs,

    /// Also write a self-contained HTML page
    #[arg(long, value_name = "HTML")]
    report: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    options: ModelOptions,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    if let Some(report) = &args.report {
        check_writable("--report", report, &[&args.dictionary, &args.data])?;
    }
    let mut dictionary = Dictionary::load(&args.dictionary)?;
    let table = args.input.read(&args.data)?;
    let model = args.model.as_deref();
    let classes = Classes::new(&dictionary, model)?;
    let truth = truth(&args, &table, &classes.labels)?;

    let texts = table.text_refs();
    adapt(&mut dictionary, &args, &texts)?;
    let answers = model.map(|model| ask_model(model, &args.options, &texts)).transpose()?;
    let evaluation =
        Evaluation::new(&dictionary, &classes, &texts, answers.as_deref(), truth.as_deref());
    let threshold = args.threshold.unwrap_or(if model.is_some() { DEFAULT_THRESHOLD } else { 0.0 });
    let summary = Summary::new(&evaluation, threshold);
    if let Some(warning) = fitted_warning(summary.fitted_share) {
        eprintln!("warning: {warning}");
    }
    if let Some(path) = &args.report {
        let (dictionary, data) = (args.dictionary.as_path(), args.data.as_path());
        Report { dictionary, model, data, threshold, guarantee: None }.write(path, &evaluation)?;
    }
    let out = &mut io::stdout().lock();
    if args.json { write_json(out, &summary) } else { Ok(summary.write(out)?) }
}

/// The paper's two changes at test time. The dictionary's file stays as it is.
fn adapt(dictionary: &mut Dictionary, args: &Args, texts: &[&str]) -> anyhow::Result<()> {
    let mut settings = Options::default();
    settings.ngrams = args.ngrams.map(usize::from);
    if args.infer_unseen {
        let embedder = args.embedder.as_deref();
        extend(dictionary, texts, embedder, &settings, &args.cache, &args.options)?;
    }
    if let Some(order) = settings.ngrams {
        dictionary.limit_order(order);
    }
    Ok(())
}

fn truth(args: &Args, table: &Table, labels: &[String]) -> anyhow::Result<Option<Vec<usize>>> {
    if args.ignore_labels || (args.model.is_some() && table.labels.is_none()) {
        return Ok(None);
    }
    let classes = table.classes_of_any_spread(labels).map_err(|error| {
        anyhow!("{error}. To measure only agreement, pass --ignore-labels with --model")
    })?;
    if !args.allow_one_class {
        let way_out = "To measure that class alone, pass --allow-one-class";
        table.classes(labels).map_err(|error| anyhow!("{error} {way_out}"))?;
    }
    Ok(Some(classes))
}
