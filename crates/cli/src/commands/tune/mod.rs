//! `emb-gam tune`: the loosest threshold that keeps disagreement within a budget.

mod config;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use bert_fallback::ModelOptions;
use emb_gam_cascade::Head;
use emb_gam_cascade::Promise;
use emb_gam_cascade::evaluation::{Class, Evaluation, Figures, Summary, TierFigures};
use emb_gam_core::Dictionary;
use emb_gam_data::Table;
use serde::Serialize;

use crate::cascade::{from_flags, load_model};
use crate::input::InputArgs;
use crate::output::{check_writable, percent, write_json};
use crate::pages::report::Report;
use crate::pages::thousands;
use crate::progress::Stages;
use crate::promise::{PromiseArgs, parse_share, warn_of_gaps};
use crate::summary::{fitted_warning, write_misses, write_tiers};
use config::ConfigFile;

/// Traffic repeats itself, but if this much of a sample was fitted on, it is the fit's own file.
const FITTED_FILE_SHARE: f64 = 0.5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The dictionary that will serve
    #[arg(long, value_name = "DICT")]
    dictionary: PathBuf,

    /// The fallback that will serve, a Hugging Face id or a folder
    #[arg(long)]
    model: String,

    /// A random sample of traffic, new to the dictionary; no labels needed; `-` is standard input
    #[arg(long, value_name = "FILE")]
    data: PathBuf,

    /// The share of all texts that may get another label than the model's, such as 0.02 or 2%
    #[arg(long, value_name = "SHARE", value_parser = parse_share, allow_negative_numbers = true)]
    max_disagreement: f64,

    #[command(flatten)]
    promise: PromiseArgs,

    /// Certify the cascade of this router configuration, and set its thresholds
    #[arg(long, value_name = "YAML")]
    config: Option<PathBuf>,

    /// Which of the configuration's classifiers [default: the one that uses the dictionary]
    #[arg(long, value_name = "NAME", requires = "config")]
    classifier: Option<String>,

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

#[derive(Serialize)]
struct Outcome<'a> {
    #[serde(flatten)]
    figures: Figures,
    max_disagreement: f64,
    confidence: f64,
    texts: usize,
    disagreements: usize,
    allowed_disagreements: usize,
    fitted_share: f64,
    tiers: &'a [TierFigures],
    classes: &'a [Class],
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let least = args.promise.unchecked(args.max_disagreement)?;
    if let Some(report) = &args.report {
        let inputs = [Some(&args.dictionary), Some(&args.data), args.config.as_ref()];
        let inputs: Vec<_> = inputs.into_iter().flatten().map(PathBuf::as_path).collect();
        check_writable("--report", report, &inputs)?;
    }
    let dictionary = Arc::new(Dictionary::load(&args.dictionary)?);
    let config = (args.config.as_deref())
        .map(|path| ConfigFile::open(path, args.classifier.as_deref(), &args.dictionary))
        .transpose()?;
    let table = args.input.read(&args.data)?;
    let texts = table.text_refs();
    ensure!(
        least.overall().holds(0, texts.len()),
        "certifying {least} needs at least {} texts, and {} has {}; add texts, which need no \
         labels, or raise --max-disagreement",
        least.overall().texts_needed(),
        table.source(),
        texts.len()
    );
    let mut cascade = from_flags(Some(dictionary.clone()), Some(&args.model), &args.options, None)?;
    if let Some(config) = &config {
        cascade = config.complete(cascade, dictionary.clone())?;
    }
    let promise = args.promise.promise(args.max_disagreement, cascade.labels())?;
    let truth = usable_labels(&table, cascade.labels(), cascade.head());
    let fitted_share = dictionary.fitted_share(&texts);
    if let Some(warning) = fitted_warning(fitted_share) {
        eprintln!("warning: {warning}");
    }

    let teacher = load_model(&args.model, &args.options)?;
    let answers = teacher.classes(&texts, &Stages::default())?;
    let mut evaluation = Evaluation::new(&cascade, &texts, Some(&answers), truth.as_deref());
    let certificate = evaluation.certify(&promise, teacher.facts())?;
    let summary = Summary::new(&evaluation, fitted_share);
    warn_of_gaps(&summary, &promise, config.as_ref().and_then(|config| config.earlier.as_ref()));
    let outcome = Outcome {
        figures: Figures { threshold: summary.tiers[0].thresholds.threshold, ..summary.cascade },
        max_disagreement: args.max_disagreement,
        confidence: args.promise.confidence,
        texts: texts.len(),
        disagreements: (certificate.disagreement * texts.len() as f64).round() as usize,
        allowed_disagreements: promise.overall().allowed_losses(texts.len()).unwrap_or(0),
        fitted_share,
        tiers: &summary.tiers,
        classes: &summary.classes,
    };

    // The result is printed even if a file cannot be written, and the other way round.
    let out = &mut io::stdout().lock();
    let printed = if args.json { write_json(out, &outcome) } else { outcome.write(out, &promise) };
    if let Some(path) = &args.report {
        let report = Report {
            name: &args.dictionary,
            dictionary: &dictionary,
            model: Some(&args.model),
            data: &args.data,
            guarantee: Some(&promise),
            savings: None,
        };
        report.write(path, &evaluation, &summary)?;
    }
    if let Some(config) = config {
        config.apply(&certificate, fitted_share < FITTED_FILE_SHARE, teacher.facts())?;
    }
    printed
}

/// Labels only add accuracy to the result, so ones that do not fit need not stop the tuning.
fn usable_labels(table: &Table, labels: &[String], head: Head) -> Option<Vec<Option<usize>>> {
    table.labels.as_ref()?;
    let warn = |error: &_| eprintln!("warning: going on without labels: {error}");
    let answers =
        if head.is_single() { table.classes(labels) } else { table.answers(labels, head) };
    Some(answers.inspect_err(warn).ok()?.into_iter().map(Some).collect())
}

impl Outcome<'_> {
    fn write(&self, out: &mut impl Write, promise: &Promise) -> anyhow::Result<()> {
        let Figures { threshold, coverage, speedup, accuracy, .. } = self.figures;
        let Self { disagreements, allowed_disagreements, .. } = self;
        writeln!(out, "threshold: {threshold}")?;
        writeln!(out, "  the loosest that gives {promise}, on traffic like this sample")?;
        let (coverage, texts) = (percent(coverage), thousands(self.texts));
        let speedup = speedup.map_or(String::new(), |times| format!(", a speed-up of {times:.2}×"));
        let who =
            if self.tiers.len() == 1 { "the dictionary answers" } else { "the cascade answers" };
        writeln!(out, "  {who} {coverage} of the {texts} texts{speedup}")?;
        writeln!(
            out,
            "  {disagreements} of its answers differ from the model's; the test allows \
             {allowed_disagreements}"
        )?;
        if let Some(accuracy) = accuracy {
            writeln!(out, "  the cascade's accuracy is {}", percent(accuracy))?;
        }
        for (label, threshold) in &self.tiers[0].thresholds.class_thresholds {
            writeln!(out, "  the label {label:?} needs a threshold of its own: {threshold}")?;
        }
        if self.tiers.len() > 1 {
            write_tiers(out, self.tiers)?;
        }
        Ok(write_misses(out, self.classes)?)
    }
}
