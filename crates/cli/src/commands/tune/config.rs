//! `tune --config`: what in the file bears on the guarantee, and putting the result in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use emb_gam_cascade::certificate::Certificate;
use emb_gam_cascade::teacher::Facts;
use emb_gam_cascade::{Cascade, Promise, load_student};
use emb_gam_core::Dictionary;
use emb_gam_router::rollout::{Served, Site};
use emb_gam_teachers::shared_encoder;
use serde_yaml::Value;

use crate::output::check_writable;

pub(super) struct ConfigFile<'a> {
    site: Site,
    keys: Value,
    tuned: &'a Path,
    /// The file's own dictionary, if it has the tuned one's bytes.
    same: Option<PathBuf>,
    pub(super) earlier: Option<Promise>,
}

impl<'a> ConfigFile<'a> {
    /// Fails now if the threshold could not be set later.
    pub(super) fn open(
        path: &Path,
        classifier: Option<&str>,
        tuned: &'a Path,
    ) -> anyhow::Result<Self> {
        path.metadata()
            .with_context(|| format!("cannot read the configuration {}", path.display()))?;
        let site = Site::open(path, classifier, Some(tuned))?;
        site.check_editable()?;
        check_writable("--config", path, &[])?;
        let keys = site.keys()?;
        let same = site
            .file(&keys["dictionary"])
            .filter(|_| site.has_same_bytes(&keys["dictionary"], tuned));
        let earlier =
            Served::load(path, Some(site.name())).ok().and_then(|one| one.promise().cloned());
        Ok(Self { site, keys, tuned, same, earlier })
    }

    /// Adds the file's student, whose threshold is then the one that is tuned.
    pub(super) fn complete(
        &self,
        cascade: Cascade,
        dictionary: Arc<Dictionary>,
    ) -> anyhow::Result<Cascade> {
        let Some(file) = self.site.file(&self.keys["student"]["file"]) else { return Ok(cascade) };
        let floor = self.keys["threshold"].as_f64().filter(|_| self.same.is_some());
        Cascade::new(cascade.labels(), cascade.head(), true)
            .then(dictionary, &floor.unwrap_or(0.0).into())?
            .then(load_student(&file, &shared_encoder)?, &1.0.into())
    }

    fn requires_certificate(&self) -> bool {
        self.keys["require_certificate"] == true
    }

    /// `is_valid` is false if the texts were not new to the tiers.
    pub(super) fn apply(
        &self,
        certificate: &Certificate,
        is_valid: bool,
        teacher: &Facts,
    ) -> anyhow::Result<()> {
        let shown = self.site.path().display();
        let warn = |what: &str| eprintln!("warning: {shown} {what}");
        let is_required = self.requires_certificate();
        ensure!(
            is_valid || !is_required,
            "{shown} requires a certificate, and these texts can give none; tune on new ones"
        );
        if is_valid {
            match certificate.save_beside(self.same.as_deref().unwrap_or(self.tuned)) {
                Err(error) if !is_required => eprintln!("warning: {error:#}"),
                saved => saved?,
            }
        }
        if let Some(why) = self.other_teacher(teacher) {
            warn(&format!(
                "{why}; the certificate is only for {}, at the precision used here",
                teacher.name
            ));
        }
        let switches = self.same.is_none() && is_required;
        if self.same.is_none() && !switches {
            warn("names another dictionary; the guarantee holds only for the one tuned here");
        }
        if !self.keys["max_disagreement"].is_null() && !is_required {
            warn("has max_disagreement, so the router starts at this threshold and then moves it");
        }
        let threshold = certificate.tiers[0].thresholds.threshold;
        if is_required || certificate.tiers.len() > 1 || !certificate.promise.max_miss.is_empty() {
            self.site.set_certified(certificate, switches.then_some(self.tuned))?;
        } else {
            if self.keys["class_thresholds"].as_mapping().is_some_and(|own| !own.is_empty()) {
                warn(
                    "has class_thresholds; the guarantee holds only if none is below the threshold",
                );
            }
            self.site.set_threshold(threshold)?;
        }
        let switched = if switches {
            format!(", with the dictionary {}", self.tuned.display())
        } else {
            String::new()
        };
        eprintln!(
            "Set the threshold of {:?} to {threshold} in {shown}{switched}",
            self.site.name()
        );
        Ok(())
    }

    /// Says how the file's fallback differs from the model that was tuned for, or may.
    fn other_teacher(&self, tuned: &Facts) -> Option<String> {
        match self.site.teacher().ok().flatten().map(|teacher| teacher.facts(true)) {
            Some(Ok(Some(own))) if own.fingerprint == tuned.fingerprint => None,
            Some(Ok(Some(own))) => {
                Some(format!("has another model or precision as its fallback ({})", own.name))
            }
            Some(Err(_)) => Some("has another model as its fallback, which cannot be read".into()),
            Some(Ok(None)) | None => Some("has no model to compare with this one".into()),
        }
    }
}
