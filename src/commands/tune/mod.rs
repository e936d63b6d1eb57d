//! `emb-gam tune`: the loosest threshold that keeps disagreement within a budget.

mod config;
mod yaml;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use bert_fallback::ModelOptions;
use emb_gam_core::Dictionary;
use emb_gam_core::threshold::Guarantee;
use emb_gam_data::Table;
use serde::Serialize;

use crate::cascade::{Classes, ask_model};
use crate::evaluation::{Evaluation, Figures, fitted_warning};
use crate::input::InputArgs;
use crate::output::{check_writable, percent, write_json};
use crate::pages::report::Report;
use crate::pages::thousands;
use config::ConfigFile;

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

    /// How sure the guarantee is
    #[arg(long, value_name = "SHARE", value_parser = parse_share, default_value = "0.95")]
    confidence: f64,

    /// Set the threshold in this router configuration, and change nothing else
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
struct Outcome {
    #[serde(flatten)]
    figures: Figures,
    max_disagreement: f64,
    confidence: f64,
    texts: usize,
    disagreements: usize,
    allowed_disagreements: usize,
    fitted_share: f64,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let guarantee = Guarantee::new(args.max_disagreement, 1.0 - args.confidence)
        .context("--confidence is too close to 0")?;
    let promise = format!(
        "at most {} disagreement with {} confidence",
        short_percent(args.max_disagreement),
        short_percent(args.confidence)
    );
    if let Some(report) = &args.report {
        let inputs = [Some(&args.dictionary), Some(&args.data), args.config.as_ref()];
        let inputs: Vec<_> = inputs.into_iter().flatten().map(PathBuf::as_path).collect();
        check_writable("--report", report, &inputs)?;
    }
    let dictionary = Dictionary::load(&args.dictionary)?;
    let config = (args.config.as_deref())
        .map(|path| ConfigFile::open(path, args.classifier.as_deref(), &args.dictionary))
        .transpose()?;
    let table = args.input.read(&args.data)?;
    let texts = table.text_refs();
    ensure!(
        guarantee.holds(0, texts.len()),
        "certifying {promise} needs at least {} texts, and {} has {}; add texts, which need no \
         labels, or raise --max-disagreement",
        guarantee.texts_needed(),
        table.source(),
        texts.len()
    );
    let classes = Classes::new(&dictionary, Some(&args.model))?;
    let truth = usable_labels(&table, &classes);
    let fitted_share = dictionary.fitted_share(&texts);
    if let Some(warning) = fitted_warning(fitted_share) {
        eprintln!("warning: {warning}");
    }

    let answers = ask_model(&args.model, &args.options, &texts)?;
    let evaluation =
        Evaluation::new(&dictionary, &classes, &texts, Some(&answers), truth.as_deref());
    let point = guarantee.loosest_threshold(&evaluation.curve)?;
    if point.answered == 0 {
        eprintln!(
            "warning: no threshold at which the dictionary answers any of these texts can be \
             certified, so all of them go to the model; add texts, raise --max-disagreement, or \
             fit the dictionary on texts like these"
        );
    }
    let outcome = Outcome {
        figures: evaluation.at(point.threshold),
        max_disagreement: args.max_disagreement,
        confidence: args.confidence,
        texts: texts.len(),
        disagreements: point.losses,
        allowed_disagreements: guarantee.allowed_losses(texts.len()).unwrap_or(0),
        fitted_share,
    };

    // The result is printed even if a file cannot be written, and the other way round.
    let out = &mut io::stdout().lock();
    let printed = if args.json { write_json(out, &outcome) } else { outcome.write(out, &promise) };
    if let Some(path) = &args.report {
        let report = Report {
            dictionary: &args.dictionary,
            model: Some(&args.model),
            data: &args.data,
            threshold: point.threshold,
            guarantee: Some(&promise),
        };
        report.write(path, &evaluation)?;
    }
    if let Some(config) = config {
        config.set_threshold(point.threshold)?;
    }
    printed
}

/// Labels only add accuracy to the result, so ones that do not fit need not stop the tuning.
fn usable_labels(table: &Table, classes: &Classes) -> Option<Vec<usize>> {
    table.labels.as_ref()?;
    let warn = |error: &_| eprintln!("warning: going on without labels: {error}");
    table.classes(&classes.labels).inspect_err(warn).ok()
}

impl Outcome {
    fn write(&self, out: &mut impl Write, promise: &str) -> anyhow::Result<()> {
        let Figures { threshold, coverage, speedup, accuracy, .. } = self.figures;
        let Self { disagreements, allowed_disagreements, .. } = self;
        writeln!(out, "threshold: {threshold}")?;
        writeln!(out, "  the loosest that gives {promise}, on traffic like this sample")?;
        let (coverage, texts) = (percent(coverage), thousands(self.texts));
        let speedup = speedup.map_or(String::new(), |times| format!(", a speed-up of {times:.2}×"));
        writeln!(out, "  the dictionary answers {coverage} of the {texts} texts{speedup}")?;
        writeln!(
            out,
            "  {disagreements} of its answers differ from the model's; the test allows \
             {allowed_disagreements}"
        )?;
        if let Some(accuracy) = accuracy {
            writeln!(out, "  the cascade's accuracy is {}", percent(accuracy))?;
        }
        Ok(())
    }
}

fn parse_share(value: &str) -> Result<f64, &'static str> {
    let (number, whole) = value.strip_suffix('%').map_or((value, 1.0), |number| (number, 100.0));
    let share = number.parse().ok().map(|number: f64| number / whole);
    let share = share.filter(|&share| share > 0.0 && share < 1.0);
    share.ok_or("give a share above 0 and below 1, such as 0.02 or 2%")
}

fn short_percent(share: f64) -> String {
    format!("{}%", (100.0 * share) as f32)
}
