//! `emb-gam fit`: a dictionary from texts, or more n-grams for one that exists.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use bert_fallback::ModelOptions;
use clap::{ValueEnum, value_parser};
use emb_gam_cascade::Head;
use emb_gam_core::fit::{self, Examples, Method, Options};
use emb_gam_core::rare::FEWEST_HOLDERS;
use emb_gam_core::{Dictionary, MAX_ORDER, Origin, Scope};
use emb_gam_data::Table;
use emb_gam_teachers::{LoadedEncoder, general_encoder, labels_and_head};
use serde::Serialize;

use crate::cascade::from_flags;
use crate::fitting::{self, CacheArgs, PoolingArg, load_encoder};
use crate::input::InputArgs;
use crate::output::{
    check_writable, percent, printable, readers_of, save_dictionary, thousands, write_json,
};
use crate::progress::Stages;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Texts and their labels; `-` is standard input
    #[arg(long, value_name = "FILE")]
    train: PathBuf,

    /// The teacher that the dictionary stands in for, a Hugging Face id or a folder [default:
    /// none; the file's labels are the classes]
    #[arg(long)]
    model: Option<String>,

    /// Where to write the dictionary
    #[arg(long, value_name = "DICT")]
    out: PathBuf,

    #[arg(long, value_enum, default_value_t)]
    method: MethodArg,

    /// The most words in an n-gram [default: 3 for served, else cross-validated from 1 to 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=MAX_ORDER as i64))]
    ngrams: Option<u8>,

    /// Leave out n-grams that fewer different texts hold. Below 3, the dictionary stores what a
    /// single person wrote, such as names and card numbers
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[arg(default_value_t = FEWEST_HOLDERS)]
    min_count: u32,

    /// Another encoder for the n-grams, which needs no classifier head [default: the model, or
    /// all-MiniLM-L6-v2]
    #[arg(long, value_name = "MODEL")]
    embedder: Option<String>,

    /// How an n-gram's tokens become one vector [default: mean]
    #[arg(long, value_enum)]
    pooling: Option<PoolingArg>,

    /// Let the teacher label the texts, whatever labels the file has
    #[arg(long, requires = "model")]
    teacher_labels: bool,

    /// A YAML or JSON list of the scopes to try [default: English negation, contrast and others]
    #[arg(long, value_name = "FILE")]
    scopes: Option<PathBuf>,

    /// Fit nothing: add to this dictionary the n-grams that it lacks, weighed by their embeddings
    #[arg(long, value_name = "DICT")]
    #[arg(conflicts_with_all = ["method", "pooling", "teacher_labels", "scopes"])]
    extend: Option<PathBuf>,

    #[command(flatten)]
    cache: CacheArgs,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    options: ModelOptions,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum MethodArg {
    /// Made to answer as many texts as it safely can
    #[default]
    Served,
    /// Emb-GAM as published
    Paper,
    /// A baseline without embeddings
    BagOfNgrams,
    /// A baseline without embeddings
    TfIdf,
}

#[derive(Serialize)]
struct FitSummary<'a> {
    version: &'a str,
    labels: &'a [String],
    entries: usize,
    /// Only after `--extend`.
    added_entries: Option<usize>,
    #[serde(flatten)]
    facts: &'a Origin,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let inputs: Vec<&Path> = [&args.train].into_iter().chain(&args.scopes).map(|p| &**p).collect();
    check_writable("--out", &args.out, &inputs)?;
    let settings = args.settings()?;
    let table = args.input.read(&args.train)?;
    let (dictionary, added_entries) = match &args.extend {
        Some(path) => extend(&args, path, &table, &settings).map(|(d, added)| (d, Some(added)))?,
        None => (fit_new(&args, &table, &settings)?, None),
    };
    save_dictionary(&dictionary, &args.out, &readers_of(args.extend.iter().chain([&args.train])))?;
    let summary = FitSummary {
        version: dictionary.version(),
        labels: dictionary.labels(),
        entries: dictionary.len(),
        added_entries,
        facts: dictionary.facts(),
    };
    let out = &mut io::stdout().lock();
    if args.json { write_json(out, &summary) } else { Ok(summary.write(out, &args.out)?) }
}

impl Args {
    fn settings(&self) -> anyhow::Result<Options> {
        ensure!(
            self.embeds() || (self.embedder.is_none() && self.pooling.is_none()),
            "the baselines embed nothing; leave out --embedder and --pooling"
        );
        let (ngrams, min_count) = (self.ngrams.map(usize::from), self.min_count);
        let mut settings =
            Options { ngrams, min_count, model: self.model.clone(), ..Options::default() };
        if let Some(path) = &self.scopes {
            ensure!(self.method == MethodArg::Served, "only --method served has --scopes");
            settings.scopes = read_scopes(path)
                .with_context(|| format!("cannot read the scopes in {}", path.display()))?;
        }
        Ok(settings)
    }

    fn embeds(&self) -> bool {
        matches!(self.method, MethodArg::Served | MethodArg::Paper)
    }
}

fn read_scopes(path: &Path) -> anyhow::Result<Vec<Scope>> {
    Ok(serde_yaml::from_str(&std::fs::read_to_string(path)?)?)
}

fn fit_new(args: &Args, table: &Table, settings: &Options) -> anyhow::Result<Dictionary> {
    let (texts, model) = (table.text_refs(), args.model.as_deref());
    let (labels, head) = match model {
        Some(model) => labels_and_head(model, &args.options)?,
        None => table.own_labels()?,
    };
    let classes = (!args.teacher_labels).then(|| file_classes(table, &labels, head)).transpose()?;
    // Before the labelling, which is slow, so that a wrong embedder shows at once.
    let general = || if args.embeds() { general_encoder(&texts) } else { Ok("") };
    let embedder = args.embedder.as_deref().or(model).map_or_else(general, Ok)?;
    let pooling = args.pooling.unwrap_or_default();
    let load =
        || load_encoder(embedder, Some(embedder) == model, pooling, &args.cache, &args.options);
    let loaded = args.embeds().then(load).transpose()?;

    let stages = Stages::default();
    let examples = match classes {
        Some(classes) => Examples::answered(&texts, &classes, &labels, head)?,
        None => {
            let teacher = from_flags(None, model, &args.options, None)?.connect(&args.options)?;
            let teacher = teacher.expect("clap requires a model");
            let rows = teacher.cached_logits(&texts, &args.cache.folder(), &|_| Ok(()), &stages)?;
            let logits = rows.into_iter().flatten().flatten().collect();
            Examples::from_logits(&texts, logits, &labels, head)?
        }
    };
    let counts = labels.iter().zip(examples.counts());
    let absent: Vec<_> = counts.filter(|&(_, count)| count == 0).map(|(label, _)| label).collect();
    if !absent.is_empty() {
        eprintln!(
            "warning: no text has the labels {absent:?}, so the dictionary cannot learn them"
        );
    }
    let encoder = loaded.as_ref().map(LoadedEncoder::encoder);
    let method = match (args.method, &encoder) {
        (MethodArg::Paper, Some(encoder)) => Method::Paper(encoder),
        (_, Some(encoder)) => Method::Served(encoder),
        (MethodArg::TfIdf, None) => Method::TfIdf,
        (_, None) => Method::BagOfNgrams,
    };
    Ok(fit::fit(&examples, method, settings, &stages)?)
}

fn file_classes(table: &Table, labels: &[String], head: Head) -> anyhow::Result<Vec<usize>> {
    let answers =
        if head.is_single() { table.classes(labels) } else { table.answers(labels, head) };
    answers.map_err(|error| {
        let error = error.to_string();
        let error = error.trim_end_matches('.');
        anyhow!("{error}. To let the teacher label the texts, pass --teacher-labels")
    })
}

fn extend(
    args: &Args,
    path: &Path,
    table: &Table,
    settings: &Options,
) -> anyhow::Result<(Dictionary, usize)> {
    let mut dictionary = Dictionary::load(path)?;
    let facts = dictionary.facts();
    let model = args.model.as_deref().filter(|_| facts.embedder == facts.model);
    let (embedder, texts) = (args.embedder.as_deref().or(model), table.text_refs());
    let added =
        fitting::extend(&mut dictionary, &texts, embedder, settings, &args.cache, &args.options)?;
    dictionary.record_edit(format!("extended with {added} n-grams from {} texts", texts.len()));
    Ok((dictionary, added))
}

impl FitSummary<'_> {
    fn write(&self, out: &mut impl Write, path: &Path) -> io::Result<()> {
        let (path, entries) = (printable(&path.display().to_string()), thousands(self.entries));
        if let Some(added) = self.added_entries {
            return writeln!(out, "Wrote {path}: {entries} entries, {} new", thousands(added));
        }
        let texts = thousands(self.facts.texts);
        writeln!(out, "Wrote {path}: {entries} entries, fitted on {texts} texts")?;
        let figure = |name| self.facts.fit.get(name).and_then(|value| value.as_f64()).map(percent);
        let figures = figure("held_out_accuracy").zip(figure("held_out_coverage_at_1_percent"));
        if let Some((accuracy, coverage)) = figures {
            let source = if self.facts.teacher_labels { "model's" } else { "file's" };
            writeln!(
                out,
                "In cross-validation it gave the {source} label to {accuracy} of the texts, and \
                 could answer {coverage} before it missed on 1%"
            )?;
        }
        writeln!(out, "Next, choose its threshold on other texts with `emb-gam tune`")
    }
}
