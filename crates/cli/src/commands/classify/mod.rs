//! `emb-gam classify`: answers from a dictionary, a model, their cascade or a running router.

mod explainer;
mod printer;
mod source;
mod table;
mod terminal;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{anyhow, bail, ensure};
use bert_fallback::ModelOptions;
use clap::{ArgGroup, ColorChoice};
use emb_gam_batch::output::OutputFormat;
use emb_gam_batch::{Asked, Counts, Input, Job, Source, Unfinished, texts_in};
use emb_gam_cascade::table::TooManyCalls;
use emb_gam_data::{Reader, Rows, Wanted};

use crate::cascade::parse_threshold;
use crate::client::ClientArgs;
use crate::commands::learn::NEVER_CANCELLED;
use crate::input::InputArgs;
use crate::output::{check_writable, printable, readers_of, write_json};
use crate::progress::Progress;
use printer::Printer;
use table::TableArgs;
pub use table::classify_column;

/// Explanations are slow and large, so they are printed in small steps.
const EXPLAINED_PER_STEP: usize = 512;
const LOCAL_SOURCES: [&str; 3] = ["dictionary", "model", "rules"];
const NOT_FOR_LEARNING: [&str; 6] =
    ["texts", "dictionary", "rules", "addr", "threshold", "explain"];
const ONLY_FOR_LEARNING: [&str; 5] =
    ["max_miss", "confidence", "max_calls", "embedder", "cache_dir"];
const LEARNING_HELP: &str = "Learn from the table, and let this share of its rows get another label \
                             than the teacher's, such as 0.02 or 2%";

#[derive(clap::Args)]
#[command(group(ArgGroup::new("source").required(true).multiple(true).args(LOCAL_SOURCES).args(["addr", "config"])))]
#[command(mut_group("ClientArgs", |flags| flags.conflicts_with_all(LOCAL_SOURCES)))]
#[command(group(ArgGroup::new("learning").multiple(true).args(ONLY_FOR_LEARNING).requires("max_disagreement").conflicts_with_all(NOT_FOR_LEARNING)))]
#[command(mut_arg("max_disagreement", |flag| flag.help(LEARNING_HELP).conflicts_with_all(NOT_FOR_LEARNING)))]
pub(crate) struct Args {
    /// The texts [default: --input, or standard input]
    #[arg(value_name = "TEXT", conflicts_with = "input")]
    texts: Vec<String>,

    /// Read the texts from a file or a folder, of any size; `-` is standard input
    #[arg(long, value_name = "PATH")]
    input: Option<PathBuf>,

    /// Write a table of label, confidence and route: .parquet, .csv, .tsv, .jsonl or .xlsx
    #[arg(long, value_name = "FILE", conflicts_with_all = ["explain", "rules"])]
    output: Option<PathBuf>,

    /// Put this column of the input before each answer; may be repeated
    #[arg(long, value_name = "COLUMN", conflicts_with = "texts")]
    keep: Vec<String>,

    /// A job always resumes; with this, it also refuses to replace the journal of another cascade
    #[arg(long, requires = "output")]
    resume: bool,

    /// Answers every text, or with --model the confident ones
    #[arg(long, value_name = "DICT")]
    dictionary: Option<PathBuf>,

    /// A Hugging Face id or a folder; answers every text, or with --dictionary the rest
    #[arg(long)]
    model: Option<String>,

    /// Run the cascade that a router would run with these settings, in this process
    #[arg(long, value_name = "YAML", conflicts_with_all = LOCAL_SOURCES, conflicts_with = "addr")]
    config: Option<PathBuf>,

    /// The dictionary answers above this confidence [default: 0.9 with a teacher, else 0]; with
    /// --addr or --config it can only raise theirs
    #[arg(long, value_name = "T", value_parser = parse_threshold, allow_negative_numbers = true)]
    threshold: Option<f64>,

    /// Say which words and phrases led to each answer
    #[arg(long)]
    explain: bool,

    /// Name the rule that fires for each of the model's answers; the file is from `emb-gam rules`
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,

    /// Print a line of JSON for each text, or with --output one for the closing summary
    #[arg(long)]
    json: bool,

    /// Whether --explain colours the words; `auto` does in a terminal, unless NO_COLOR is set
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,

    /// Ask a running router, such as http://127.0.0.1:50051
    #[arg(long, value_name = "URL", conflicts_with_all = LOCAL_SOURCES)]
    addr: Option<String>,

    #[command(flatten)]
    client: ClientArgs,

    #[command(flatten)]
    table: TableArgs,

    #[command(flatten)]
    reading: InputArgs,

    #[command(flatten)]
    options: ModelOptions,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    ensure!(
        args.threshold.is_none()
            || args.dictionary.is_some()
            || args.addr.is_some()
            || args.config.is_some(),
        "--threshold is for a dictionary's confidence; add --dictionary, or leave it out"
    );
    if let Some(output) = &args.output {
        check_output(output, &args)?;
    }
    let started = Instant::now();
    if args.table.promise.terms().max_disagreement.is_some() {
        return learn_and_answer(&args, started);
    }
    let input = input(&args)?;
    let (source, asked) = source::open(&args)?;
    answer(input, (&*source, asked), &args, started)
}

fn learn_and_answer(args: &Args, started: Instant) -> anyhow::Result<()> {
    let path = input_path(args);
    let is_stream = path == "-" || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    ensure!(
        !is_stream,
        "--max-disagreement reads the table three times, so --input must be a file or a folder"
    );
    let input = input(args)?;
    let scan = |take: &mut dyn FnMut(&str)| {
        let wanted = Wanted { keep: Vec::new(), labels: false, eagerly: false };
        for rows in Reader::open(path, &args.reading.options(), wanted)? {
            texts_in(&rows?).into_iter().flatten().for_each(&mut *take);
        }
        Ok(())
    };
    let Args { config, client, model, options, .. } = args;
    let assembly =
        table::assembly(config.as_deref(), client.classifier(), model.as_deref(), options)?;
    args.table.learn((assembly, options), &scan, &NEVER_CANCELLED, |source| {
        answer(input, (source, Asked::default()), args, started)
    })
}

fn answer(
    input: Input,
    (source, asked): (&dyn Source, Asked),
    args: &Args,
    started: Instant,
) -> anyhow::Result<()> {
    let counts = match &args.output {
        Some(output) => {
            let progress = Progress::counting("Classifying");
            let (at_least, resume, progress) =
                (asked.at_least, args.resume, &|rows| progress.advance(rows));
            let readers = &readers_of(args.texts.is_empty().then(|| input_path(args)));
            Job { source, at_least, output, readers, resume, progress, note: &note }
                .run(input)
                .map_err(|error| match error.downcast_ref().map(Unfinished::cause) {
                    Some(cause) => match cause.downcast_ref() {
                        Some(&TooManyCalls(calls)) => TooManyCalls(calls).into(),
                        None => anyhow!(
                            "{error}, and the same command goes on, with or without --resume"
                        ),
                    },
                    None => error,
                })?
        }
        None => print(input, source, asked, args)?,
    };
    if args.texts.is_empty() {
        eprintln!("In {:.1} s, {counts}", started.elapsed().as_secs_f64());
    }
    if args.output.is_some() && args.json {
        write_json(&mut io::stdout().lock(), &counts)?;
    }
    match (counts.degraded_warning(), &args.output) {
        (Some(warning), Some(output)) => bail!(
            "{warning}. {} has every row; once there is a teacher to answer, the same command \
             asks for those again",
            output.display()
        ),
        // These flags name no teacher, so none has failed.
        (Some(warning), None) if args.dictionary.is_some() => eprintln!("warning: {warning}"),
        (Some(warning), None) => bail!(warning),
        (None, _) => {}
    }
    Ok(())
}

fn check_output(output: &Path, args: &Args) -> anyhow::Result<()> {
    OutputFormat::of(output)?;
    let read = [&args.input, &args.dictionary, &args.config].into_iter().flatten();
    check_writable("--output", output, &Vec::from_iter(read.map(PathBuf::as_path)))?;
    let folder =
        std::path::absolute(output)?.parent().and_then(|folder| folder.canonicalize().ok());
    let input = args.input.as_ref().and_then(|input| input.canonicalize().ok());
    ensure!(
        !folder.zip(input).is_some_and(|(folder, input)| folder.starts_with(input)),
        "--output {} is in the folder that is read, so it would become input; write it elsewhere",
        output.display()
    );
    Ok(())
}

fn input(args: &Args) -> anyhow::Result<Input> {
    if !args.texts.is_empty() {
        return Ok(Input::start(std::iter::once(Ok(Rows::of_texts(&args.texts))))?);
    }
    ensure!(
        args.input.is_some() || !io::stdin().is_terminal(),
        "there is nothing to classify; give texts as arguments, with --input FILE, or through a pipe"
    );
    let wanted = Wanted { keep: args.keep.clone(), labels: false, eagerly: args.output.is_none() };
    Ok(Input::start(Reader::open(input_path(args), &args.reading.options(), wanted)?)?)
}

fn input_path(args: &Args) -> &Path {
    args.input.as_deref().unwrap_or(Path::new("-"))
}

fn print(input: Input, source: &dyn Source, asked: Asked, args: &Args) -> anyhow::Result<Counts> {
    // In a terminal the answers are their own progress.
    let progress = (!io::stdout().is_terminal()).then(|| Progress::counting("Classifying"));
    let (mut printer, mut counts) =
        (Printer::new(args.json, source.head(), args.color), Counts::default());
    let is_explained = args.explain || args.rules.is_some();
    let step = if is_explained { source.step().min(EXPLAINED_PER_STEP) } else { source.step() };
    let answer = |rows: &Rows| {
        rows.notes.iter().for_each(|one| note(one));
        let answers = source.answer_rows(&texts_in(rows), asked)?;
        answers
            .iter()
            .for_each(|row| counts.add(row.as_ref().map(|one| (one.route, one.truncated))));
        progress.iter().for_each(|progress| progress.advance(answers.len()));
        Ok(answers)
    };
    input.process(step, answer, |rows, answers| printer.print(rows, &answers))?;
    Ok(counts)
}

fn note(note: &str) {
    eprintln!("note: {}", printable(note));
}
