//! `emb-gam rules`: learn a rule list that explains the model.

mod args;
mod corpus;
mod page;
mod report;
mod text;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, bail};
pub(crate) use args::Args;
use corpus::Aim;
use emb_gam_rules::{Corpus, RuleLearner};
use report::Report;

use crate::output::{check_writable, readers_of, write_json};
use crate::progress::Progress;

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.settings();
    settings.check()?;
    let inputs = [&args.train, &args.validation, &args.test, &args.saliency, &args.dictionary];
    let inputs: Vec<&Path> = inputs.into_iter().filter_map(Option::as_deref).collect();
    check_outputs(&args, &inputs)?;
    let readers = &readers_of(&inputs);
    let aim = Aim::new(&args)?;

    let mut corpus = match &args.saliency {
        Some(path) => Corpus::load(path)?,
        None => corpus::from_model(&args, &aim)?,
    };
    if let Some(path) = &args.save_saliency {
        corpus.save(path, readers)?;
    }
    aim.apply(&mut corpus)?;
    aim.warn_if_fitted_on(&corpus);

    let learner = RuleLearner::new(&corpus, &settings)?;
    if let Some(folder) = &args.save_tables {
        learner.save_tables(folder, readers)?;
    }
    let progress = Progress::start("Learning rules", learner.steps());
    let learned = learner.run(aim.target(), &|| progress.advance(1));
    drop(progress);
    if args.save_tables.is_some() {
        let seconds = learned.figures.induction.as_secs_f64();
        eprintln!("Inducing the list from the saved training table took {seconds:.3} seconds");
    }
    learned.list.save(&args.out, readers)?;

    let report = Report::new(&learned, &corpus, &settings);
    if let Some(path) = &args.report {
        page::write(path, readers, &report, &learned, &corpus)?;
    }
    let mut stdout = std::io::stdout().lock();
    if args.json {
        write_json(&mut stdout, &report)
    } else {
        Ok(text::write(&mut stdout, &report)?)
    }
}

/// Saliency takes minutes, so a path that cannot work is refused before it.
fn check_outputs(args: &Args, inputs: &[&Path]) -> anyhow::Result<()> {
    let outputs = [
        ("--out", Some(&args.out)),
        ("--report", args.report.as_ref()),
        ("--save-saliency", args.save_saliency.as_ref()),
    ];
    let mut written = HashMap::new();
    for (flag, path) in outputs {
        let Some(path) = path else { continue };
        check_writable(flag, path, inputs)?;
        if let Some(other) = written.insert(std::path::absolute(path)?, flag) {
            bail!("{other} and {flag} both name {}; give each its own file", path.display());
        }
    }
    if let Some(folder) = &args.save_tables {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("--save-tables {} cannot be a folder", folder.display()))?;
    }
    Ok(())
}
