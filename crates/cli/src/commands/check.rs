//! `emb-gam check`: would the router start with this configuration?

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use emb_gam_cascade::teacher::HARMLESS_TEXT;
use emb_gam_site::{Assembly, Config};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The router's settings
    #[arg(long, value_name = "YAML")]
    config: PathBuf,

    /// Also load or reach each teacher, and have it classify one text
    #[arg(long)]
    connect: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(&args.config)?;
    let file = args.config.display();
    let mut classifiers = emb_gam_router::check(&config).with_context(|| file.to_string())?;
    let all = config.classifiers.iter().zip(&mut classifiers);
    for ((name, _), line) in all.filter(|((_, it), _)| args.connect && !it.is_task()) {
        let teacher = Assembly::open(&args.config, Some(name))?.connect(&Default::default());
        if let Some(teacher) = teacher.with_context(|| format!("{file}: {name}"))? {
            // A list of models may be public, so only a real call shows that the key works.
            teacher.replies(&[HARMLESS_TEXT]).with_context(|| format!("{file}: {name}"))?;
            *line += &format!("; connected to {:?}", teacher.facts().name);
        }
    }
    let mut stdout = std::io::stdout().lock();
    writeln!(stdout, "{file} is valid")?;
    for line in classifiers {
        writeln!(stdout, "  {line}")?;
    }
    Ok(())
}
