//! `emb-gam edit`: changes a dictionary, and says what that does to a file of texts.

mod changes;
mod effect;

use std::io::{self, Write};
use std::path::PathBuf;

use bert_fallback::ModelOptions;
use emb_gam_core::Dictionary;
use serde::Serialize;

use crate::cascade::parse_threshold;
use crate::input::InputArgs;
use crate::output::{
    check_writable, printable, readers_of, save_dictionary, thousands, write_json,
};
use changes::Changes;
use effect::Effect;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The dictionary to start from
    #[arg(long, value_name = "DICT")]
    dictionary: PathBuf,

    /// Where to save the result; may be the same file
    #[arg(long, value_name = "DICT")]
    out: PathBuf,

    /// Show what the edits do to these texts
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,

    /// With --data: show the effect on the cascade with this teacher
    #[arg(long, requires = "data")]
    model: Option<String>,

    /// With --data: the threshold at which to show coverage [default: 0.9]
    #[arg(long, value_name = "T", value_parser = parse_threshold, requires = "data")]
    threshold: Option<f64>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    changes: Changes,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    options: ModelOptions,
}

#[derive(Serialize)]
struct Edited<'a> {
    edits: &'a [String],
    version: &'a str,
    entries_before: usize,
    entries: usize,
    effect: Option<Effect>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let inputs: Vec<_> = args.data.iter().chain(&args.changes.apply).map(|p| p.as_path()).collect();
    check_writable("--out", &args.out, &inputs)?;
    let before = Dictionary::load(&args.dictionary)?;
    let mut after = before.clone();
    args.changes.make(&mut after, args.input.encoding())?;
    let effect = args.data.as_deref().map(|data| Effect::measure(&before, &after, data, &args));
    let edited = Edited {
        edits: &after.facts().edits[before.facts().edits.len()..],
        version: after.version(),
        entries_before: before.len(),
        entries: after.len(),
        effect: effect.transpose()?,
    };
    let readers = readers_of(args.changes.apply.iter().chain([&args.dictionary]));
    save_dictionary(&after, &args.out, &readers)?;
    if after.version() != before.version() {
        eprintln!("note: the certificate was for the old dictionary; run `emb-gam tune`");
    }

    let out = &mut io::stdout().lock();
    if args.json {
        return write_json(out, &edited);
    }
    edited.edits.iter().try_for_each(|edit| writeln!(out, "{}", printable(edit)))?;
    let [was, now] = [edited.entries_before, edited.entries].map(thousands);
    let (path, version) = (args.out.display(), edited.version);
    writeln!(out, "Wrote {path}, version {version}: {now} entries, from {was}")?;
    Ok(edited.effect.map_or(Ok(()), |effect| effect.write(out))?)
}
