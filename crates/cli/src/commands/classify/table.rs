//! `classify --max-disagreement`: learns from the table that it answers.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, anyhow};
use bert_fallback::ModelOptions;
use emb_gam_batch::Source;
use emb_gam_cascade::Promise;
use emb_gam_cascade::certificate::Proof;
use emb_gam_cascade::table::{Forecast, LearnedTable, Scan, TableLearner, TooManyCalls};
use emb_gam_site::Assembly;
use emb_gam_teachers::{FunctionConfig, TeacherConfig, general_encoder, token_encoder};

use crate::cascade::{assemble, from_flags};
use crate::commands::learn::{Watch, parse_flags};
use crate::fitting::CacheArgs;
use crate::output::thousands;
use crate::promise::PromiseArgs;
use crate::summary::bill_in_words;

#[derive(clap::Args)]
#[command(next_help_heading = "Learning from the table")]
pub(super) struct TableArgs {
    #[command(flatten)]
    pub(super) promise: PromiseArgs,

    /// Stop before this run has asked the teacher about more texts than this
    #[arg(long, value_name = "N")]
    max_calls: Option<usize>,

    /// Encodes each text for the student [default: a MiniLM that suits the language in front of an LLM or an NLI model, else none]
    #[arg(long, value_name = "MODEL")]
    embedder: Option<String>,

    #[command(flatten)]
    cache: CacheArgs,
}

/// The flags that mean something without a file.
#[derive(clap::Parser)]
struct ColumnArgs {
    #[arg(long, conflicts_with = "config")]
    model: Option<String>,

    #[arg(long)]
    config: Option<PathBuf>,

    #[arg(long)]
    classifier: Option<String>,

    #[command(flatten)]
    table: TableArgs,

    #[command(flatten)]
    options: ModelOptions,
}

/// The same inside another program, on the rayon pool that it is called in. `answer` gets the
/// source for the texts that `scan` gives.
pub fn classify_column<T>(
    flags: Vec<OsString>,
    function: Option<FunctionConfig>,
    scan: Scan<'_>,
    is_cancelled: &AtomicBool,
    answer: impl FnOnce(&dyn Source) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let ColumnArgs { model, config, classifier, table, options } = parse_flags(flags)?;
    let assembly = match function {
        Some(function) => assemble(Vec::new(), Some(TeacherConfig::Function(function))),
        None => assembly(config.as_deref(), classifier.as_deref(), model.as_deref(), &options),
    }?;
    table.learn((assembly, &options), scan, is_cancelled, answer)
}

pub(super) fn assembly(
    config: Option<&Path>,
    classifier: Option<&str>,
    model: Option<&str>,
    options: &ModelOptions,
) -> anyhow::Result<Assembly> {
    emb_gam_serving::log_warnings();
    config
        .map_or_else(|| from_flags(None, model, options, None), |it| Assembly::open(it, classifier))
}

impl TableArgs {
    /// Only the assembly's teacher and its promise are used.
    pub(super) fn learn<T>(
        &self,
        (mut assembly, options): (Assembly, &ModelOptions),
        scan: Scan<'_>,
        is_cancelled: &AtomicBool,
        answer: impl FnOnce(&dyn Source) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let teacher = assembly.connect(options)?;
        let teacher = teacher.context("the configuration has no teacher to learn from; add one")?;
        let terms = self.promise.terms().over(&assembly.settings.terms);
        let promise = terms.promise(&teacher.facts().labels)?;
        let local = assembly.teacher.as_ref().and_then(TeacherConfig::local);
        let is_zero_shot = local.is_some_and(|local| !local.options.zero_shot.labels.is_empty());
        let is_dear = is_zero_shot || teacher.facts().is_expensive();
        let (watch, last_told) = (Watch::new(None, is_cancelled), Cell::new(0));
        let learner = TableLearner {
            teacher: &teacher,
            promise: &promise,
            encoder: &|texts| match &self.embedder {
                Some(name) => token_encoder(name).map(Some),
                None => is_dear.then(|| token_encoder(general_encoder(texts)?)).transpose(),
            },
            cache_folder: &self.cache.folder(),
            max_calls: self.max_calls,
            forecast: &|forecast| tell(&forecast, &last_told, &watch),
            progress: &watch,
        };
        let table = learner.learn(scan);
        watch.pause();
        let outcome = table.and_then(|table| {
            describe(&table, &promise);
            let answered = answer(&table)?;
            eprintln!("This run asked the teacher about {} texts.", thousands(table.calls()));
            Ok(answered)
        });
        watch.finish(Some(&teacher));
        outcome.map_err(|error| match error.chain().find(|it| it.is::<TooManyCalls>()) {
            Some(cause) => anyhow!(
                "{cause}, which is more than --max-calls. The answers so far are kept; raise it to \
                 go on"
            ),
            None => error,
        })
    }
}

/// After the first estimate with a student, only those that differ by a tenth.
fn tell(forecast: &Forecast, last_told: &Cell<usize>, watch: &Watch<'_>) {
    let bill = forecast.bill.map_or(String::new(), |it| format!(", and {}", bill_in_words(it)));
    let calls = thousands(forecast.calls);
    watch.pause();
    if !forecast.with_student {
        eprintln!("Without learning, the teacher would get {calls} different texts{bill}.");
    } else if forecast.calls.abs_diff(last_told.get()) > last_told.get() / 10 {
        last_told.set(forecast.calls);
        eprintln!("With what is learned so far, it would get about {calls}{bill}.");
    }
}

fn describe(table: &LearnedTable<'_>, promise: &Promise) {
    let Some(classes) = table.classes() else {
        return eprintln!(
            "Learning would cost more than it saves here, so the teacher answers every row."
        );
    };
    eprintln!("Certified for this table, after {} calls: {promise}.", thousands(table.calls()));
    let classes = Vec::from_iter(classes.iter().filter(|it| !FunctionConfig::is_spare(&it.label)));
    let thin = classes.iter().filter(|class| class.proof == Proof::TooFewTexts).count();
    if thin > 0 {
        eprintln!(
            "note: {thin} of {} classes have too few rows in the sample to prove the usual bound, \
             though none of those rows would be missed; --max-miss proves a bound for a class",
            classes.len()
        );
    }
}
