//! `emb-gam tune`: the loosest threshold that keeps disagreement within a budget.

mod config;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use bert_fallback::ModelOptions;
use emb_gam_cascade::certificate::{Certificate, CertifiedClass};
use emb_gam_cascade::certify::Certifier;
use emb_gam_cascade::evaluation::{Class, Figures, Summary, TierFigures};
use emb_gam_cascade::promise::complement;
use emb_gam_cascade::{Familiarity, Head};
use emb_gam_data::Table;
use emb_gam_site::config::TierConfig;
use emb_gam_teachers::{LocalConfig, TeacherConfig};
use serde::Serialize;

use self::config::ConfigFile;
use crate::cascade::assemble;
use crate::input::InputArgs;
use crate::output::{check_writable, percent, thousands, write_json};
use crate::progress::Stages;
use crate::promise::{PromiseArgs, warn_if_useless};
use crate::report::Report;
use crate::summary::{fitted_warning, write_misses, write_tiers};

/// Traffic repeats itself, but if this much of a sample was fitted on, it is the fit's own file.
const FITTED_FILE_SHARE: f64 = 0.5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The dictionary that will serve [default: the configuration's]
    #[arg(long, value_name = "DICT", required_unless_present = "config")]
    dictionary: Option<PathBuf>,

    /// The teacher that will serve, a Hugging Face id or a folder [default: the configuration's]
    #[arg(long, required_unless_present = "config")]
    model: Option<String>,

    /// A random sample of traffic, new to the dictionary; no labels needed; `-` is standard input
    #[arg(long, value_name = "FILE")]
    data: PathBuf,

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
struct Tuned<'a> {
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
    proven: &'a [CertifiedClass],
    rule_out: &'a BTreeMap<String, f64>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    if let Some(report) = &args.report {
        let inputs = [args.dictionary.as_ref(), Some(&args.data), args.config.as_ref()];
        let inputs: Vec<_> = inputs.into_iter().flatten().map(PathBuf::as_path).collect();
        check_writable("--report", report, &inputs)?;
    }
    let open =
        |path| ConfigFile::open(path, args.classifier.as_deref(), args.dictionary.as_deref());
    let (config, asked) = (args.config.as_deref().map(open).transpose()?, args.promise.terms());
    let earlier = config.as_ref().map(|config| config.site.terms()).transpose()?;
    let terms = asked.over(&earlier.unwrap_or_default());
    let (table, least) = (args.input.read(&args.data)?, terms.unchecked());
    let texts = table.text_refs();
    ensure!(
        least.overall().holds(0, texts.len()),
        "certifying {least} needs at least {} texts, and {} has {}; add texts, which need no \
         labels, or raise --max-disagreement",
        least.overall().texts_needed(),
        table.source(),
        texts.len()
    );
    let alone = || {
        args.dictionary.iter().map(|file| TierConfig { file: file.clone(), thresholds: 1.0.into() })
    };
    let tiers = config.as_ref().map_or_else(|| Ok(alone().collect()), ConfigFile::tiers)?;
    let teacher = match (&args.model, &config) {
        (Some(model), _) => Some(TeacherConfig::Local(LocalConfig::new(model, &args.options))),
        (None, config) => {
            config.as_ref().map_or(Ok(None), |it| it.site.teacher_with(&args.options))?
        }
    };
    let mut assembly = assemble(tiers, teacher)?;
    terms.promise(&assembly.labels)?;
    let teacher =
        assembly.connect(&args.options)?.context("there is no teacher; name one with --model")?;
    let (facts, dictionary) =
        (teacher.facts(), assembly.dictionary.clone().expect("it has a first tier"));
    let (mut cascade, promise) =
        (assembly.cascade_for(Some(facts))?, terms.promise(&facts.labels)?);
    let truth = usable_labels(&table, cascade.labels(), cascade.head());
    let fitted_share = dictionary.fitted_share(&texts);
    if let Some(warning) = fitted_warning(fitted_share) {
        eprintln!("warning: {warning}");
    }
    // The gate is kept in the certificate, so a threshold that goes without one must not count on it.
    let is_saved = config.is_some() && fitted_share < FITTED_FILE_SHARE;
    if is_saved {
        cascade = cascade.gated(Familiarity::learn(&texts, facts.max_tokens));
    }

    let answers = teacher.classes(&texts, &Stages::default())?;
    let certifier = Certifier { promise: &promise, attempt: None, teacher: facts };
    let discounted = if fitted_share < FITTED_FILE_SHARE { fitted_share } else { 0.0 };
    let (mut evaluation, certificate) =
        certifier.certify(&cascade, &texts, &answers, discounted)?;
    evaluation.truth = truth.as_deref();
    let summary = Summary::new(&evaluation, fitted_share);
    warn_if_useless(&certificate);
    let tuned = Tuned {
        figures: Figures { threshold: summary.tiers[0].thresholds.threshold, ..summary.cascade },
        max_disagreement: promise.max_disagreement,
        confidence: complement(promise.risk),
        texts: texts.len(),
        disagreements: (certificate.disagreement * texts.len() as f64).round() as usize,
        allowed_disagreements: promise.overall().allowed_losses(texts.len()).unwrap_or(0),
        fitted_share,
        tiers: &summary.tiers,
        classes: &summary.classes,
        proven: &certificate.classes,
        rule_out: &certificate.rule_out,
    };

    // The result is printed even if a file cannot be written, and the other way round.
    let out = &mut io::stdout().lock();
    let printed = if args.json { write_json(out, &tuned) } else { tuned.write(out, &certificate) };
    if let Some(path) = &args.report {
        let report = Report {
            name: &assembly.settings.tiers[0].file,
            dictionary: &dictionary,
            model: Some(&facts.name),
            data: &args.data,
            guarantee: Some(&promise),
            savings: None,
        };
        report.write(path, &evaluation, &summary)?;
    }
    if let Some(config) = config {
        config.apply(
            &certificate,
            is_saved.then(|| emb_gam_core::Readers::of(&args.data)),
            args.model.as_ref().map(|_| facts),
            &asked,
        )?;
    }
    printed
}

/// Labels only add accuracy to the result, so ones that do not fit need not stop the tuning.
fn usable_labels(table: &Table, labels: &[String], head: Head) -> Option<Vec<Option<usize>>> {
    table.has_labels(labels).then_some(())?;
    let warn = |error: &_| eprintln!("warning: going on without labels: {error}");
    let answers =
        if head.is_single() { table.classes(labels) } else { table.answers(labels, head) };
    Some(answers.inspect_err(warn).ok()?.into_iter().map(Some).collect())
}

impl Tuned<'_> {
    fn write(&self, out: &mut impl Write, certificate: &Certificate) -> anyhow::Result<()> {
        let Figures { threshold, coverage, speedup, accuracy, .. } = self.figures;
        let (Self { disagreements, allowed_disagreements, .. }, promise) =
            (self, &certificate.promise);
        writeln!(out, "threshold: {threshold}")?;
        writeln!(out, "  the loosest that gives {promise}, on traffic like this sample")?;
        let (coverage, texts) = (percent(coverage), thousands(self.texts));
        let speedup = speedup.map_or(String::new(), |times| format!(", a speed-up of {times:.2}×"));
        let who =
            if self.tiers.len() == 1 { "the dictionary answers" } else { "the cascade answers" };
        writeln!(out, "  {who} {coverage} of the {texts} texts{speedup}")?;
        writeln!(
            out,
            "  {disagreements} of its answers differ from the teacher's; the test allows \
             {allowed_disagreements}"
        )?;
        if let Some(accuracy) = accuracy {
            writeln!(out, "  the cascade's accuracy is {}", percent(accuracy))?;
        }
        if !self.rule_out.is_empty() {
            writeln!(out, "rule_out: {}", serde_json::to_string(self.rule_out)?)?;
            writeln!(out, "  this protects those classes, and is part of the figures above")?;
        }
        if self.tiers.len() > 1 {
            write_tiers(out, self.tiers)?;
        }
        Ok(write_misses(out, self.classes, certificate)?)
    }
}
