//! `emb-gam inspect`: what a dictionary holds.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use emb_gam_core::{Dictionary, Origin, Readers, Scope};
use serde::Serialize;

use crate::input::InputArgs;
use crate::output::{ByLabel, check_writable, percent, printable, thousands, write_json};
use crate::sheet;
use crate::strongest::{Strong, strongest, strongest_on};

const DEFAULT_TOP: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The dictionary to look into
    #[arg(long, value_name = "DICT")]
    dictionary: PathBuf,

    /// How many of each label's strongest n-grams to show [default: 10, or none with --ngram]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Show this n-gram's weights; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    ngram: Vec<String>,

    /// Rank the n-grams by their total push on this file's texts, not by their weight
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,

    /// Export every entry, strongest first, for `emb-gam edit --apply`; `-` is standard output
    #[arg(long, value_name = "FILE", conflicts_with_all = ["top", "ngram", "json", "data"])]
    csv: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    input: InputArgs,
}

#[derive(Serialize)]
struct Contents<'a> {
    version: &'a str,
    labels: &'a [String],
    entries: usize,
    /// Single words first.
    entries_by_order: Vec<usize>,
    intercept: ByLabel<'a, f32>,
    scopes: &'a [Scope],
    #[serde(flatten)]
    facts: &'a Origin,
    top: ByLabel<'a, Vec<Strong>>,
    ngrams: Vec<Lookup<'a>>,
}

#[derive(Serialize)]
struct Lookup<'a> {
    /// As the dictionary spells it.
    ngram: String,
    /// These two are `None` if there is no such entry.
    weights: Option<ByLabel<'a, f32>>,
    count: Option<u32>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let dictionary = Dictionary::load(&args.dictionary)?;
    if let Some(path) = &args.csv {
        return export(&dictionary, path, &args.dictionary);
    }
    let labels = dictionary.labels();
    let top = args.top.unwrap_or(if args.ngram.is_empty() { DEFAULT_TOP } else { 0 });
    let strongest = match &args.data {
        Some(data) => strongest_on(&dictionary, &args.input.read(data)?.texts, top),
        None => strongest(&dictionary, top),
    };
    let mut entries_by_order = vec![0; dictionary.order()];
    for entry in dictionary.entries() {
        entries_by_order[entry.ngram.matches(' ').count()] += 1;
    }
    let look_up = |ngram: &String| {
        let entry = dictionary.entry(ngram);
        Lookup {
            ngram: dictionary.splitting().spell(ngram),
            weights: entry.as_ref().map(|entry| ByLabel(labels, entry.weights)),
            count: entry.map(|entry| entry.count),
        }
    };
    let contents = Contents {
        version: dictionary.version(),
        labels,
        entries: dictionary.len(),
        entries_by_order,
        intercept: ByLabel(labels, dictionary.intercept()),
        scopes: dictionary.scopes(),
        facts: dictionary.facts(),
        top: ByLabel(labels, &strongest),
        ngrams: args.ngram.iter().map(look_up).collect(),
    };
    let out = &mut io::stdout().lock();
    if args.json {
        return write_json(out, &contents);
    }
    if args.ngram.is_empty() {
        contents.write_facts(out)?;
    }
    contents.ngrams.iter().try_for_each(|lookup| lookup.write(out))?;
    Ok(contents.write_top(out)?)
}

fn export(dictionary: &Dictionary, path: &Path, source: &Path) -> anyhow::Result<()> {
    if path == Path::new("-") {
        return Ok(io::stdout().write_all(&sheet::export(dictionary)?)?);
    }
    check_writable("--csv", path, &[source])?;
    Readers::of(source)
        .write(path, &sheet::export(dictionary)?)
        .with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("Wrote {} entries to {}", thousands(dictionary.len()), path.display());
    Ok(())
}

impl Contents<'_> {
    fn write_facts(&self, out: &mut impl Write) -> io::Result<()> {
        let facts = self.facts;
        let mut row = |name: &str, value: &str| match value {
            "" => Ok(()),
            _ => writeln!(out, "{name:<10}{}", printable(value)),
        };
        row("version", self.version)?;
        row("labels", &self.labels.join(", "))?;
        let orders = self.entries_by_order.iter().zip(1..);
        let orders = orders.map(|(&count, order)| format!(", {} {order}-grams", thousands(count)));
        row(
            "entries",
            &format!("{} in all{}", thousands(self.entries), String::from_iter(orders)),
        )?;
        row("method", &facts.method)?;
        row("model", facts.model.as_deref().unwrap_or_default())?;
        row("embedder", facts.embedder.as_deref().unwrap_or_default())?;
        row("pooling", facts.pooling.as_deref().unwrap_or_default())?;
        if facts.texts > 0 {
            let labelled = if facts.teacher_labels { ", labelled by the teacher" } else { "" };
            row("fitted on", &format!("{} texts{labelled}", thousands(facts.texts)))?;
        }
        for (name, value) in &facts.fit {
            row("fit", &format!("{name}: {value}"))?;
        }
        for scope in self.scopes {
            let least = scope.gains.iter().copied().fold(f32::MAX, f32::min);
            let most = scope.gains.iter().copied().fold(f32::MIN, f32::max);
            let (name, cues) = (&scope.name, scope.cues.join(" "));
            row("scope", &format!("{name}, weights × {least:.2} to {most:.2}: {cues}"))?;
        }
        facts.edits.iter().try_for_each(|edit| row("edit", edit))
    }

    fn write_top(&self, out: &mut impl Write) -> io::Result<()> {
        for (label, entries) in self.labels.iter().zip(self.top.1) {
            if !entries.is_empty() {
                let effect = if entries[0].effect.is_some() { "  effect" } else { "" };
                writeln!(
                    out,
                    "\nStrongest for {}\n{effect}    push   texts  n-gram",
                    printable(label)
                )?;
            }
            for Strong { ngram, weight, count, effect } in entries {
                effect.iter().try_for_each(|effect| write!(out, "{:>8}", percent(*effect)))?;
                writeln!(out, "{weight:>+8.3}{count:>8}  {}", printable(ngram))?;
            }
        }
        Ok(())
    }
}

impl Lookup<'_> {
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let ngram = printable(&self.ngram);
        let (Some(ByLabel(labels, weights)), Some(count)) = (&self.weights, self.count) else {
            return writeln!(
                out,
                "\"{ngram}\" is not an entry; `emb-gam classify --explain` shows the parts that are"
            );
        };
        writeln!(out, "\"{ngram}\", in {count} of the fit's texts")?;
        let mut weights: Vec<_> = weights.iter().zip(*labels).collect();
        weights.sort_by(|one, other| other.0.total_cmp(one.0));
        weights.iter().try_for_each(|(w, label)| writeln!(out, "{w:>+10.4}  {}", printable(label)))
    }
}
