//! `tune --config`: what in the file bears on the guarantee, and putting the result in it.

use std::path::{Path, PathBuf};

use anyhow::Context;
use emb_gam_cascade::Terms;
use emb_gam_cascade::certificate::Certificate;
use emb_gam_cascade::teacher::Facts;
use emb_gam_core::Readers;
use emb_gam_site::config::TierConfig;
use emb_gam_site::{Publisher, Site};
use serde_yaml::Value;

use crate::output::check_writable;

pub(super) struct ConfigFile {
    pub(super) site: Site,
    keys: Value,
    /// The file's own dictionary if that has the tuned one's bytes, or else the tuned one.
    tuned: PathBuf,
    is_own: bool,
}

impl ConfigFile {
    /// Fails now if the threshold could not be set later.
    pub(super) fn open(
        path: &Path,
        classifier: Option<&str>,
        tuned: Option<&Path>,
    ) -> anyhow::Result<Self> {
        path.metadata()
            .with_context(|| format!("cannot read the configuration {}", path.display()))?;
        let site = Site::open(path, classifier, tuned)?;
        site.check_editable()?;
        check_writable("--config", path, &[])?;
        let keys = site.keys()?;
        let own = site.file(&keys["dictionary"]);
        let own =
            own.filter(|_| tuned.is_none_or(|it| site.has_same_bytes(&keys["dictionary"], it)));
        let (is_own, tuned) = (own.is_some(), own.or(tuned.map(Path::to_owned)));
        let tuned = tuned.context("there is no dictionary to tune; name one with --dictionary")?;
        Ok(Self { site, keys, tuned, is_own })
    }

    /// The last one's threshold is tuned. The dictionary keeps its own as a floor.
    pub(super) fn tiers(&self) -> anyhow::Result<Vec<TierConfig>> {
        let floor = self.keys["threshold"].as_f64().filter(|_| self.is_own).unwrap_or(0.0);
        let later = self.site.later_tiers()?.into_iter().map(|file| (file, 0.0));
        let tiers = [(self.tuned.clone(), floor)].into_iter().chain(later);
        Ok(tiers.map(|(file, floor)| TierConfig { file, thresholds: floor.into() }).collect())
    }

    /// `readers` are those of the certificate, unless the texts were not new to the tiers.
    /// `teacher` is given if it may not be the file's.
    pub(super) fn apply(
        &self,
        certificate: &Certificate,
        readers: Option<Readers>,
        teacher: Option<&Facts>,
        asked: &Terms,
    ) -> anyhow::Result<()> {
        let shown = self.site.path().display();
        let warn = |what: &str| eprintln!("warning: {shown} {what}");
        let is_required = self.keys["require_certificate"] == true;
        let readers = readers.with_context(|| {
            format!(
                "these texts can give no certificate, so {shown} stays as it is; tune on new ones"
            )
        })?;
        if let Some((teacher, why)) = teacher.and_then(|it| Some((it, self.other_teacher(it)?))) {
            warn(&format!(
                "{why}; the certificate is only for {}, at the precision used here",
                teacher.name
            ));
        }
        let switches = !self.is_own && (is_required || self.keys["dictionary"].is_null());
        if !self.is_own && !switches {
            warn("names another dictionary; the certificate holds only for the one tuned here");
        }
        if !self.keys["threshold_bounds"].is_null() && !is_required {
            warn("has threshold_bounds, so the router starts at this threshold and then moves it");
        }
        certificate.save_beside(&self.tuned, &readers)?;
        self.site.set_certified(
            certificate,
            switches.then_some(&self.tuned),
            Publisher::Operator(asked),
        )?;
        let (name, threshold) = (self.site.name(), certificate.tiers[0].thresholds.threshold);
        let switched = switches.then(|| format!(", with the dictionary {}", self.tuned.display()));
        eprintln!(
            "Set the threshold of {name:?} to {threshold} in {shown}{}",
            switched.unwrap_or_default()
        );
        Ok(())
    }

    /// Says how the file's fallback differs from the model that was tuned for, or may.
    fn other_teacher(&self, tuned: &Facts) -> Option<String> {
        match self.site.teacher().ok().flatten().map(|teacher| teacher.facts(true)) {
            Some(Ok(Some(own))) if own.fingerprint == tuned.fingerprint => None,
            Some(Ok(Some(own))) => {
                Some(format!("has another model or precision as its teacher ({})", own.name))
            }
            Some(Err(_)) => Some("has another model as its teacher, which cannot be read".into()),
            Some(Ok(None)) | None => Some("has no model to compare with this one".into()),
        }
    }
}
