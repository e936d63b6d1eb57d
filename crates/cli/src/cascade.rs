//! What every command needs that pairs a dictionary with a model.

use std::sync::Arc;

use bert_fallback::ModelOptions;
use emb_gam_batch::Local;
use emb_gam_cascade::{Cascade, PatientTeacher};
use emb_gam_core::Dictionary;
use emb_gam_router::rollout::Served;
use emb_gam_teachers::{LocalConfig, TeacherConfig, labels_and_head};

/// The threshold of a cascade that was given none.
pub(crate) const DEFAULT_THRESHOLD: f64 = 0.9;

/// For clap.
pub(crate) fn parse_threshold(value: &str) -> Result<f64, &'static str> {
    let threshold = value.parse().ok().filter(|threshold| (0.0..=1.0).contains(threshold));
    threshold.ok_or("give a number from 0 to 1, such as 0.9")
}

/// The cascade that flags describe. Its labels are the model's if there is one, in its order and
/// spelling. Reads only the model's configuration, so a mismatch shows before anything slow.
pub(crate) fn from_flags(
    dictionary: Option<Arc<Dictionary>>,
    model: Option<&str>,
    options: &ModelOptions,
    threshold: Option<f64>,
) -> anyhow::Result<Cascade> {
    let own = dictionary.as_ref().map(|own| (own.labels().to_vec(), own.head()));
    let models = model.map(|model| labels_and_head(model, options)).transpose()?;
    let (labels, head) = models.or(own).unwrap_or_default();
    let threshold = threshold.or(model.map(|_| DEFAULT_THRESHOLD)).unwrap_or(0.0);
    let cascade = Cascade::new(&labels, head, model.is_some());
    dictionary.into_iter().try_fold(cascade, |cascade, tier| cascade.then(tier, &threshold.into()))
}

pub(crate) fn load_model(model: &str, options: &ModelOptions) -> anyhow::Result<PatientTeacher> {
    emb_gam_serving::log_warnings();
    TeacherConfig::Local(LocalConfig::new(model, options)).open_patient(None)
}

/// A configuration's cascade and teacher. Like a router, it warns if nothing certifies them.
pub(crate) fn from_config(served: &mut Served, options: &ModelOptions) -> anyhow::Result<Local> {
    emb_gam_serving::log_warnings();
    let local = Local::serving(served, options)?;
    local.warning.iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(local)
}
