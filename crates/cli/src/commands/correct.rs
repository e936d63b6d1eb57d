//! `emb-gam correct`: stores the labels of a file as corrections.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use emb_gam_cascade::Head;
use emb_gam_site::Assembly;
use emb_gam_site::review::Corrections;

use super::serve::ConfigArgs;
use crate::input::InputArgs;
use crate::output::thousands;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,

    /// Which of the configuration's classifiers [default: the top-level one, or the only one]
    #[arg(long, value_name = "NAME")]
    classifier: Option<String>,

    /// Texts with their right labels; `-` is standard input
    #[arg(long = "input", visible_alias = "data", value_name = "FILE")]
    file: PathBuf,

    #[command(flatten)]
    input: InputArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let path = args.config.path()?;
    let config = emb_gam_site::Config::load(&path)?;
    let name = config.choose(args.classifier.as_deref()).context(path.display().to_string())?;
    let mut served = Assembly::load(&config, name, None)?;
    let capture = served.settings.capture.clone().with_context(|| {
        format!("{} keeps no texts, so it has no place for corrections; add `keep_learning: true` or `capture`", path.display())
    })?;
    let table = args.input.read(&args.file)?;
    let known = served.teacher.as_ref().map(|teacher| teacher.facts(false)).transpose()?.flatten();
    if known.is_none() && served.labels.is_empty() {
        served.connect(&Default::default())?;
    }
    let (labels, head) =
        known.map_or((served.labels, served.cascade.head()), |it| (it.labels, it.head));
    let answers = match head {
        Head::MultiLabel => table.answers(&labels, head)?.into_iter().map(Some).collect(),
        Head::SingleLabel => table.logged_classes(&labels)?,
    };
    // A blank cell is a row that nobody has got to, and must not undo a correction.
    let rows = table.text_refs().into_iter().zip(answers).filter(|(_, answer)| answer.is_some());
    let rows = Vec::from_iter(rows);
    capture.prepare()?;
    let stored = Corrections::new(&capture, name, &labels, head).add(&rows)?;
    let [stored, known, blank] =
        [stored, rows.len() - stored, table.texts.len() - rows.len()].map(thousands);
    Ok(writeln!(
        std::io::stdout(),
        "Stored {stored} of the rows in {}; {known} were known already, and {blank} had no label.",
        capture.directory.display()
    )?)
}
