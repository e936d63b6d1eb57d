//! `emb-gam eval`: how a dictionary, or its cascade, does on a file.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use bert_fallback::ModelOptions;
use clap::{ArgGroup, value_parser};
use emb_gam_cascade::evaluation::{Evaluation, Summary};
use emb_gam_cascade::teacher::{NO_LABEL, class_of};
use emb_gam_cascade::{Cascade, PatientTeacher};
use emb_gam_core::fit::{AnswerCache, Options};
use emb_gam_core::{Dictionary, MAX_ORDER};
use emb_gam_data::Table;
use emb_gam_router::rollout::Served;

use crate::cascade::{from_config, from_flags, load_model, parse_threshold};
use crate::fitting::{CacheArgs, extend};
use crate::input::InputArgs;
use crate::output::{check_writable, write_json};
use crate::pages::report::Report;
use crate::progress::Stages;
use crate::summary::{self, fitted_warning};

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
    #[arg(long, requires = "teacher")]
    ignore_labels: bool,

    /// The file's labels are the fallback's past answers, so it is not called; this is also so for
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
    let served = args.config.as_ref().map(|path| Served::load(path, args.classifier.as_deref()));
    let mut served = served.transpose()?;
    let mut dictionary = match &served {
        Some(served) => served.dictionary().clone(),
        None => Arc::new(Dictionary::load(name)?),
    };
    let table = args.input.read(&args.data)?;
    let texts = table.text_refs();
    let (cascade, teacher, truth) = match &mut served {
        Some(served) if args.logged_labels || served.cascade(None)?.abstains() => {
            (served.cascade(None)?, None, None)
        }
        Some(served) => {
            let (cascade, teacher) = from_config(served, &args.options)?;
            let truth = truth(&args, &table, &cascade)?;
            (cascade, teacher, truth)
        }
        None => {
            let model = args.model.as_deref();
            let truth = truth(&args, &table, &from_flags(Some(dictionary.clone()), model, None)?)?;
            adapt(Arc::make_mut(&mut dictionary), &args, &texts)?;
            let teacher = model.map(|model| load_model(model, &args.options)).transpose()?;
            (from_flags(Some(dictionary.clone()), model, args.threshold)?, teacher, truth)
        }
    };

    let ask = |teacher: &PatientTeacher| match args.config {
        // As `learn` does, so that comparing its cascades on one file pays for the teacher once.
        Some(_) => {
            let cache = AnswerCache::open(teacher, &args.cache.folder())?;
            let logits = cache.logits(&texts, teacher.step(), &Stages::default())?;
            Ok(logits.chunks(cascade.labels().len()).map(class_of).collect())
        }
        None => teacher.classes(&texts, &Stages::default()),
    };
    let is_logged = args.logged_labels || cascade.abstains();
    let answers = match is_logged {
        true => Some(Vec::from_iter(
            table
                .logged_classes(cascade.labels())?
                .into_iter()
                .map(|class| class.unwrap_or(NO_LABEL)),
        )),
        false => teacher.as_ref().map(ask).transpose()?,
    };
    let evaluation = Evaluation::new(&cascade, &texts, answers.as_deref(), truth.as_deref());
    let summary = Summary::new(&evaluation, dictionary.fitted_share(&texts));
    if let Some(warning) = fitted_warning(summary.fitted_share) {
        eprintln!("warning: {warning}");
    }
    if let Some(path) = &args.report {
        let model = teacher.as_ref().map(|teacher| teacher.facts().name.as_str());
        let model = model.or(is_logged.then_some("the logged labels"));
        let (dictionary, data) = (&*dictionary, &args.data);
        let report = Report { name, dictionary, model, data, guarantee: None, savings: None };
        report.write(path, &evaluation, &summary)?;
    }
    let out = &mut io::stdout().lock();
    if args.json { write_json(out, &summary) } else { Ok(summary::write(&summary, out)?) }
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

fn truth(args: &Args, table: &Table, cascade: &Cascade) -> anyhow::Result<Option<Vec<usize>>> {
    let labels = cascade.labels();
    if cascade.has_teacher() && (args.ignore_labels || table.labels.is_none()) {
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
