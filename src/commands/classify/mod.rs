//! `emb-gam classify`: answers from a dictionary, a model, their cascade or a running router.

mod answer;
mod explainer;
mod local;
mod remote;
mod terminal;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use bert_fallback::ModelOptions;
use clap::{ArgGroup, ColorChoice};

use crate::cascade::parse_threshold;
use crate::client::ClientArgs;
use crate::input::InputArgs;
use crate::output::write_json;
use crate::progress::Progress;
use answer::Answer;
use local::Local;

/// Answers are printed after each step, so memory does not grow with their number.
const TEXTS_PER_STEP: usize = 512;
const LOCAL_SOURCES: [&str; 3] = ["dictionary", "model", "rules"];

#[derive(clap::Args)]
#[command(group(ArgGroup::new("source").required(true).multiple(true).args(LOCAL_SOURCES).args(["addr", "config"])))]
#[command(mut_group("ClientArgs", |flags| flags.conflicts_with_all(LOCAL_SOURCES)))]
pub(crate) struct Args {
    /// The texts [default: --input, or standard input]
    #[arg(value_name = "TEXT", conflicts_with = "input")]
    texts: Vec<String>,

    /// Read the texts from a file; `-` is standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Answers every text, or with --model the confident ones
    #[arg(long, value_name = "DICT")]
    dictionary: Option<PathBuf>,

    /// A Hugging Face id or a folder; answers every text, or with --dictionary the rest
    #[arg(long)]
    model: Option<String>,

    /// Run the cascade that a router would run with these settings, in this process
    #[arg(long, value_name = "YAML", conflicts_with_all = LOCAL_SOURCES, conflicts_with = "addr")]
    config: Option<PathBuf>,

    /// The dictionary answers above this confidence [default: 0.9 with a model, else 0]; with
    /// --addr or --config it can only raise theirs
    #[arg(long, value_name = "T", value_parser = parse_threshold, allow_negative_numbers = true)]
    threshold: Option<f64>,

    /// Say which words and phrases led to each answer
    #[arg(long)]
    explain: bool,

    /// Name the rule that fires for each of the model's answers; the file is from `emb-gam rules`
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,

    /// Print a line of JSON for each text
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
    reading: InputArgs,

    #[command(flatten)]
    options: ModelOptions,
}

trait Source {
    /// Fails before the first answer if a later text would be refused.
    fn check(&self, _texts: &[String]) -> anyhow::Result<()> {
        Ok(())
    }

    /// One answer per text, in order.
    fn answer(&mut self, texts: &[String]) -> anyhow::Result<Vec<Answer>>;
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    ensure!(
        args.threshold.is_none()
            || args.dictionary.is_some()
            || args.addr.is_some()
            || args.config.is_some(),
        "--threshold is for a dictionary's confidence; add --dictionary, or leave it out"
    );
    let texts = texts(&args)?;
    let mut source: Box<dyn Source> = match &args.addr {
        Some(addr) => Box::new(remote::Remote::connect(addr, &args)?),
        None => Box::new(Local::load(&args)?),
    };
    source.check(&texts)?;
    let is_terminal = io::stdout().is_terminal();
    let colour = match args.color {
        ColorChoice::Auto => {
            is_terminal && std::env::var_os("NO_COLOR").is_none_or(|v| v.is_empty())
        }
        choice => choice == ColorChoice::Always,
    };
    // In a terminal the answers are their own progress.
    let progress = (!is_terminal).then(|| Progress::start("Classifying", texts.len()));
    let mut out = BufWriter::new(io::stdout().lock());
    for texts in texts.chunks(TEXTS_PER_STEP) {
        for (text, mut answer) in texts.iter().zip(source.answer(texts)?) {
            answer.add_reasons(text);
            if args.json {
                write_json(&mut out, &answer)?;
            } else {
                terminal::write(&mut out, text, &answer, colour)?;
            }
        }
        out.flush()?;
        progress.iter().for_each(|progress| progress.advance(texts.len()));
    }
    Ok(())
}

fn texts(args: &Args) -> anyhow::Result<Vec<String>> {
    if !args.texts.is_empty() {
        return Ok(args.texts.clone());
    }
    ensure!(
        args.input.is_some() || !io::stdin().is_terminal(),
        "there is nothing to classify; give texts as arguments, with --input FILE, or through a pipe"
    );
    Ok(args.reading.read_even_if_empty(args.input.as_deref().unwrap_or(Path::new("-")))?.texts)
}
