//! `emb-gam eval`: how a dictionary, or its cascade, does on a file.

mod classes;
mod sample;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use bert_fallback::ModelOptions;
use clap::{ArgGroup, value_parser};
use emb_gam_cascade::evaluation::{Summary, Tally};
use emb_gam_cascade::{Cascade, PatientTeacher};
use emb_gam_core::fit::Options;
use emb_gam_core::{Dictionary, MAX_ORDER};
use emb_gam_data::{Reader, Table, Wanted};
use emb_gam_site::Assembly;

use self::classes::{Labels, cached_answers};
use self::sample::Sample;
use crate::cascade::{from_config, from_flags, parse_threshold};
use crate::fitting::{CacheArgs, extend};
use crate::input::{InputArgs, noted};
use crate::output::{check_writable, thousands, write_json};
use crate::progress::{Progress, Stages};
use crate::report::Report;
use crate::summary::{self, fitted_warning};

/// Of a longer file, only a sample of about this many texts is held, for the other thresholds.
const HELD_TEXTS: usize = 300_000;
const TEXTS_PER_PART: usize = 8192;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("cascade").required(true).args(["dictionary", "config"])))]
#[command(group(ArgGroup::new("teacher").args(["model", "config"])))]
pub(crate) struct Args {
    /// The dictionary to measure
    #[arg(long, value_name = "DICT")]
    dictionary: Option<PathBuf>,

    /// Measure the cascade that a router would run with these settings
    #[arg(long, value_name = "YAML", conflicts_with_all = ["threshold", "ngrams", "infer_unseen"])]
    config: Option<PathBuf>,

    /// Which of the configuration's classifiers [default: the top-level one, or the only one]
    #[arg(long, value_name = "NAME", conflicts_with = "dictionary")]
    classifier: Option<String>,

    /// The teacher, a Hugging Face id or a folder; with it, labels are optional
    #[arg(long)]
    model: Option<String>,

    /// Texts that the dictionary was not fitted on: a file or a folder; `-` is standard input
    #[arg(long, value_name = "FILE")]
    data: PathBuf,

    /// The dictionary answers above this confidence [default: 0.9 with a teacher, else 0]
    #[arg(long, value_name = "T", value_parser = parse_threshold, allow_negative_numbers = true)]
    threshold: Option<f64>,

    /// Compare with the teacher only, whatever labels the file has
    #[arg(long, requires = "teacher")]
    ignore_labels: bool,

    /// The file's labels are the teacher's past answers, so it is not called; this is also so for
    /// a cascade that abstains
    #[arg(long, conflicts_with_all = ["dictionary", "ignore_labels"])]
    logged_labels: bool,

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
    let name = args.config.as_ref().or(args.dictionary.as_ref()).expect("clap requires one");
    if let Some(report) = &args.report {
        check_writable("--report", report, &[name, &args.data])?;
    }
    let mut assembly = match &args.config {
        Some(path) => Assembly::open(path, args.classifier.as_deref())?,
        None => from_flags(Some(name), args.model.as_deref(), &args.options, args.threshold)?,
    };
    let dictionary = assembly.dictionary.clone();
    let mut dictionary = dictionary
        .with_context(|| format!("{} has no cheap tiers to measure yet", name.display()))?;
    let wanted = Wanted { labels: true, ..Wanted::default() };
    let mut reader = Reader::open(&args.data, &args.input.options(), wanted)?;
    // Unseen n-grams are embedded before any text is scored.
    let held = if args.infer_unseen { usize::MAX } else { HELD_TEXTS };
    let first = noted(reader.table(held)?);
    first.check_texts()?;

    let (mut cascade, mut teacher) = if args.logged_labels || assembly.cascade.abstains() {
        (assembly.cascade_for(None)?, None)
    } else if args.config.is_some() {
        from_config(&mut assembly, &args.options).map(|one| (one.cascade, one.teacher))?
    } else {
        let model = assembly.teacher.as_ref().map(|model| model.facts(false)).transpose()?;
        (assembly.cascade_for(model.flatten().as_ref())?, None)
    };
    let mut labels = Labels::new(&args, &cascade, &first);
    let mut known = labels.read(&first)?;
    if first.texts.len() < held {
        labels.check_all()?;
    }
    if args.infer_unseen || args.ngrams.is_some() {
        adapt(Arc::make_mut(&mut dictionary), &args, &first.text_refs())?;
        cascade = cascade.with_tier(0, dictionary.clone());
    }
    if args.config.is_none() {
        teacher = assembly.connect(&args.options)?;
    }
    if let Some(teacher) = &teacher {
        known.model = Some(match args.config {
            Some(_) => cached_answers(teacher, &first.text_refs(), &args, &Stages::default())?,
            None => teacher.classes(&first.text_refs(), &Stages::default())?,
        });
    }

    let mut sample = Sample::new(first.texts, known);
    let next = noted(reader.table(TEXTS_PER_PART)?);
    let rest = Rest { reader, labels: &mut labels, cascade: &cascade, teacher: teacher.as_ref() };
    let tally = (!next.texts.is_empty()).then(|| rest.tally(next, &mut sample)).transpose()?;
    labels.check_all()?;

    let texts: Vec<_> = sample.texts.iter().map(String::as_str).collect();
    let evaluation = sample.known().evaluate(&cascade, &texts)?;
    let mut summary = Summary::new(&evaluation, dictionary.fitted_share(&texts));
    if let Some(warning) = fitted_warning(summary.fitted_share) {
        eprintln!("warning: {warning}");
    }
    if let Some(path) = &args.report {
        let model = teacher.as_ref().map(|teacher| teacher.facts().name.as_str());
        let model = model.or(labels.are_logged().then_some("the logged labels"));
        let (dictionary, data) = (&*dictionary, &args.data);
        let report = Report { name, dictionary, model, data, guarantee: None, savings: None };
        report.write(path, &evaluation, &summary)?;
    }
    if let Some(tally) = tally {
        summary = Summary::with_sample(&tally, &evaluation, summary.fitted_share);
        eprintln!(
            "note: the figures for other thresholds, and a report, are of {} random texts",
            thousands(texts.len())
        );
    }
    let out = &mut io::stdout().lock();
    if args.json { write_json(out, &summary) } else { Ok(summary::write(&summary, out)?) }
}

/// The paper's two changes at test time. The dictionary's file stays as it is.
fn adapt(dictionary: &mut Dictionary, args: &Args, texts: &[&str]) -> anyhow::Result<()> {
    let settings =
        Options { ngrams: args.ngrams.map(usize::from), min_count: 1, ..Options::default() };
    if args.infer_unseen {
        let embedder = args.embedder.as_deref();
        extend(dictionary, texts, embedder, &settings, &args.cache, &args.options)?;
    }
    if let Some(order) = settings.ngrams {
        dictionary.limit_order(order);
    }
    Ok(())
}

/// What follows the part of a long file that is held.
struct Rest<'a, 'args> {
    reader: Reader,
    labels: &'a mut Labels<'args>,
    cascade: &'a Cascade,
    teacher: Option<&'a PatientTeacher>,
}

impl Rest<'_, '_> {
    /// Counts the whole file, of which `sample` holds the start and `part` is next.
    fn tally(mut self, mut part: Table, sample: &mut Sample) -> anyhow::Result<Tally> {
        let (mut tally, progress) = (Tally::default(), Progress::counting("Measuring"));
        let start: Vec<_> = sample.texts.iter().map(String::as_str).collect();
        tally.add(&sample.known().evaluate(self.cascade, &start)?);
        progress.advance(start.len());
        drop(start);
        while !part.texts.is_empty() {
            let (texts, mut known) = (part.text_refs(), self.labels.read(&part)?);
            if let Some(teacher) = self.teacher {
                known.model = Some(teacher.classes(&texts, &())?);
            }
            tally.add(&known.evaluate(self.cascade, &texts)?);
            sample.add(&texts, &known);
            progress.advance(texts.len());
            part = noted(self.reader.table(TEXTS_PER_PART)?);
        }
        Ok(tally)
    }
}
