//! `emb-gam learn`: from traffic to a certified cascade that is ready to serve.

mod capture;
mod outcome;
mod watch;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bert_fallback::ModelOptions;
use clap::{ArgGroup, Parser};
use emb_gam_cascade::Head;
use emb_gam_cascade::learn::check_count;
use emb_gam_core::Readers;
use emb_gam_core::fit::Progress;
use emb_gam_data::Table;
use emb_gam_site::learning::{Recipe, Workshop};
use emb_gam_site::{Publisher, Site};
use emb_gam_teachers::{FunctionConfig, LocalConfig, TeacherConfig};

pub(crate) use self::watch::Watch;
use crate::fitting::CacheArgs;
use crate::input::InputArgs;
use crate::output::check_writable;
use crate::promise::PromiseArgs;

/// For the command, which a signal ends.
pub(crate) static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);

#[derive(clap::Parser)]
#[command(group(ArgGroup::new("texts").required(true).args(["data", "from_capture"])))]
pub(crate) struct Args {
    /// A uniform sample of traffic; no labels needed; `-` is standard input
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,

    /// Learn from what the routers have captured, and publish a cascade that is cheaper, or repairs a broken one
    #[arg(long)]
    from_capture: bool,

    /// Keep doing so, this often, such as 10m or 6h
    #[arg(long, value_name = "DURATION", conflicts_with = "data", value_parser = parse_period)]
    every: Option<Duration>,

    /// The router's settings, made if missing; the cascade's files go beside it
    #[arg(long, value_name = "YAML")]
    config: PathBuf,

    /// Which of the configuration's classifiers [default: the top-level one, or the only one]
    #[arg(long, value_name = "NAME")]
    classifier: Option<String>,

    /// The teacher, if the configuration has none yet: a Hugging Face id or a folder
    #[arg(long)]
    model: Option<String>,

    #[command(flatten)]
    promise: PromiseArgs,

    /// The file's labels are the teacher's past answers, so it is not called. With no teacher at all,
    /// the cascade abstains when it is unsure
    #[arg(long, conflicts_with_all = ["from_capture", "made_texts"])]
    logged_labels: bool,

    /// Stop, before anything is spent, if the teacher would have to label more texts than this at once
    #[arg(long, value_name = "N")]
    max_calls: Option<usize>,

    /// Use the dictionary alone
    #[arg(long)]
    no_student: bool,

    /// Buy coverage with time: have the teacher label this many synthetic texts for each of yours
    /// [default: as many as a quick model in this process labels in a few minutes, else 0]
    #[arg(long, value_name = "TIMES", value_parser = parse_times)]
    #[arg(conflicts_with = "no_student", allow_negative_numbers = true)]
    made_texts: Option<f64>,

    /// Embeds words and n-grams [default: the teacher if it is at hand, else one that suits the texts]
    #[arg(long, value_name = "MODEL")]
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

    #[arg(skip)]
    function: Option<FunctionConfig>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    run_with(&args, None, &NEVER_CANCELLED, &mut std::io::stdout())
}

/// `emb-gam learn` inside another program, on the rayon pool that it is called in. `rows` are texts
/// and their labels, in place of the file that `--data` names. Gives what the command prints.
pub fn learn(
    flags: Vec<OsString>,
    rows: Option<Vec<(String, String)>>,
    function: Option<FunctionConfig>,
    is_cancelled: &AtomicBool,
) -> anyhow::Result<String> {
    let args = Args { function, ..parse_flags(flags)? };
    let table = rows.map(|rows| Table::of_rows("the column", rows, &args.input.options()));
    let mut printed = Vec::new();
    run_with(&args, table, is_cancelled, &mut printed)?;
    Ok(String::from_utf8(printed)?)
}

/// Refuses what [`learn`] would refuse before it asks a function, and gives the texts to ask about.
pub fn texts_to_learn(
    flags: Vec<OsString>,
    rows: Option<Vec<(String, String)>>,
) -> anyhow::Result<Vec<String>> {
    let args: Args = parse_flags(flags)?;
    let site = open_site(&args)?;
    ensure!(
        site.keys()?["fallback"].is_null(),
        "{} has a teacher, which a router would ask in place of the function; name another file",
        args.config.display()
    );
    let table = rows.map(|rows| Table::of_rows("the column", rows, &args.input.options()));
    let data = args.data.as_deref().context("a function needs texts to label")?;
    let table = table.map_or_else(|| args.input.read(data), Ok)?;
    let terms = args.promise.terms().over(&site.terms()?);
    check_count(table.texts.len(), &terms.unchecked()).context(table.source().to_string())?;
    Ok(table.texts)
}

/// For a caller that is no shell, so an error has no usage after it.
pub(crate) fn parse_flags<T: Parser>(flags: Vec<OsString>) -> anyhow::Result<T> {
    T::try_parse_from(["emb-gam".into()].into_iter().chain(flags)).map_err(|error| {
        let message = error.to_string();
        let problem = message.split("\n\n").next().unwrap_or_default();
        anyhow!("{}", problem.trim_start_matches("error: "))
    })
}

fn run_with(
    args: &Args,
    table: Option<Table>,
    is_cancelled: &AtomicBool,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let mut site = open_site(args)?;
    match &args.data {
        Some(data) => from_file(args, (data, table), &mut site, is_cancelled, out),
        None => capture::run(args, &mut site),
    }
}

fn open_site(args: &Args) -> anyhow::Result<Site> {
    emb_gam_serving::log_warnings();
    let data: Vec<&Path> = args.data.iter().map(PathBuf::as_path).collect();
    if let Some(folder) = args.config.parent().filter(|_| args.data.is_some()) {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
    }
    check_writable("--config", &args.config, &data)?;
    if let Some(report) = &args.report {
        ensure!(*report != args.config, "--report and --config name the same file");
        check_writable("--report", report, &[&data[..], &[&args.config]].concat())?;
    }
    Site::open(&args.config, args.classifier.as_deref(), None)
}

fn from_file(
    args: &Args,
    (data, table): (&Path, Option<Table>),
    site: &mut Site,
    is_cancelled: &AtomicBool,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let teacher = teacher_config(args, site)?;
    let table = table.map_or_else(|| args.input.read(data), Ok)?;
    table.check_texts()?;
    let (asked, texts) = (args.promise.terms(), table.text_refs());
    let terms = asked.over(&site.terms()?);
    check_count(texts.len(), &terms.unchecked()).context(table.source().to_string())?;
    if let Some(local) = teacher.as_ref().and_then(TeacherConfig::local) {
        site.pin_fallback(local)?;
    }
    let workshop = match &teacher {
        Some(teacher) if args.logged_labels => Workshop::for_logged(teacher, args.recipe()),
        Some(teacher) => Workshop::open(teacher, args.recipe()),
        None => Workshop::for_labels(table.own_labels()?, args.recipe()),
    }?;
    let labels = &workshop.facts.labels;
    let promise = terms.promise(labels)?;
    let logged = args.logged_labels.then(|| match workshop.facts.head {
        Head::MultiLabel => {
            table.answers(labels, Head::MultiLabel).map(|all| all.into_iter().map(Some).collect())
        }
        Head::SingleLabel => table.logged_classes(labels),
    });
    let logged = logged.transpose()?;
    let watch = Watch::new(args.max_calls, is_cancelled);
    let learned = workshop.with_learner(&promise, &watch, |learner| match &logged {
        Some(classes) => learner.learn_from_logged(&texts, classes),
        None => learner.learn_from_traffic(&texts),
    });
    watch.finish(workshop.teacher.as_ref());
    let learned = learned?;
    watch.check()?;
    site.publish(&learned, Readers::of(data), Publisher::Operator(&asked))?;
    outcome::show(out, args, &learned, data, None)
}

impl Args {
    fn recipe(&self) -> Recipe {
        Recipe {
            embedder: self.embedder.clone(),
            cache_folder: self.cache.folder(),
            options: self.options.clone(),
            wants_student: !self.no_student,
            // Whoever counts calls, or shares the teacher with a router, gets none unasked.
            made_texts: self
                .made_texts
                .or((self.max_calls.is_some() || self.from_capture).then_some(0.0)),
        }
    }
}

/// `None` if the cascade is to abstain.
fn teacher_config(args: &Args, site: &mut Site) -> anyhow::Result<Option<TeacherConfig>> {
    let (shown, has_fallback) = (args.config.display(), !site.keys()?["fallback"].is_null());
    if let Some(function) = &args.function {
        // No YAML can name it, so whoever loads the cascade gives it again.
        site.abstain();
        return Ok(Some(TeacherConfig::Function(function.clone())));
    }
    match &args.model {
        _ if has_fallback => {}
        Some(model) => site.give_fallback(&LocalConfig::new(model, &args.options))?,
        None if args.logged_labels => site.abstain(),
        None => anyhow::bail!(
            "{shown} names no teacher yet; say which model to learn from with --model, or pass --logged-labels"
        ),
    }
    let Some(teacher) = site.teacher_with(&args.options)? else { return Ok(None) };
    let is_it = |model: &str| teacher.local().is_some_and(|own| own.is_of(model));
    if args.model.as_deref().is_some_and(|model| !is_it(model)) {
        eprintln!("warning: --model is not used: the teacher is the `fallback` in {shown}");
    }
    let mut asked = teacher.clone();
    asked.override_options(&args.options);
    if asked != teacher {
        eprintln!(
            "warning: --labels, --hypothesis, --revision, --precision and --device are not used: the teacher in {shown} has its own"
        );
    }
    Ok(Some(teacher))
}

fn parse_period(value: &str) -> Result<Duration, &'static str> {
    let period = humantime::parse_duration(value).ok().filter(|period| !period.is_zero());
    period.ok_or("give a time with its unit, such as 30s, 10m or 6h")
}

fn parse_times(value: &str) -> Result<f64, &'static str> {
    let times = value.parse().ok().filter(|times| (0.0..=100.0).contains(times));
    times.ok_or("give a number from 0 to 100, such as 3")
}
