//! What every command needs that pairs a dictionary with a model.

use std::path::Path;

use bert_fallback::ModelOptions;
use emb_gam_batch::Local;
use emb_gam_site::config::{DEFAULT_CLASSIFIER, TierConfig};
use emb_gam_site::{Assembly, Config};
use emb_gam_teachers::{LocalConfig, TeacherConfig};

/// The threshold of a cascade that was given none.
pub(crate) const DEFAULT_THRESHOLD: f64 = 0.9;

/// For clap.
pub(crate) fn parse_threshold(value: &str) -> Result<f64, &'static str> {
    let threshold = value.parse().ok().filter(|threshold| (0.0..=1.0).contains(threshold));
    threshold.ok_or("give a number from 0 to 1, such as 0.9")
}

/// The cascade that flags describe.
pub(crate) fn from_flags(
    dictionary: Option<&Path>,
    model: Option<&str>,
    options: &ModelOptions,
    threshold: Option<f64>,
) -> anyhow::Result<Assembly> {
    let thresholds = threshold.or(model.map(|_| DEFAULT_THRESHOLD)).unwrap_or(0.0).into();
    let tier = dictionary.map(|file| TierConfig { file: file.to_owned(), thresholds });
    let teacher = model.map(|model| TeacherConfig::Local(LocalConfig::new(model, options)));
    assemble(Vec::from_iter(tier), teacher)
}

/// Reads only the model's configuration, so that a mismatch shows before anything slow.
pub(crate) fn assemble(
    tiers: Vec<TierConfig>,
    teacher: Option<TeacherConfig>,
) -> anyhow::Result<Assembly> {
    emb_gam_serving::log_warnings();
    let model = teacher.as_ref().map(|teacher| teacher.facts(false)).transpose()?.flatten();
    let assembly = Assembly::load(&Config::of_flags(tiers, teacher), DEFAULT_CLASSIFIER, None)?;
    model.iter().try_fold(assembly, Assembly::under)
}

/// A configuration's cascade and teacher. Like a router, it warns if nothing certifies them.
pub(crate) fn from_config(
    assembly: &mut Assembly,
    options: &ModelOptions,
) -> anyhow::Result<Local> {
    emb_gam_serving::log_warnings();
    let local = Local::serving(assembly, options)?;
    local.warning.iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(local)
}
