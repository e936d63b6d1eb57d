//! The cascade that a router would run, in a program that serves nobody.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use emb_gam_cascade::teacher::Expected;
use emb_gam_cascade::{Bar, Cascade, PatientTeacher, Promise};
use emb_gam_core::Dictionary;
use emb_gam_teachers::{ModelOptions, TeacherConfig};

use super::Site;
use crate::classifier::Tuning;
use crate::config::{CaptureConfig, Config};
use crate::service::about;

pub struct Served {
    tuning: Tuning,
    teacher: Option<TeacherConfig>,
}

impl Served {
    /// Refuses what `serve` would refuse, as far as that is known without the teacher.
    pub fn load(path: &Path, classifier: Option<&str>) -> anyhow::Result<Self> {
        let config = Config::load(path)?;
        let site = Site::open(path, classifier, None)?;
        let tuning = Tuning::load(&config, site.name(), None).map_err(about(site.name()));
        let tuning = tuning.with_context(|| path.display().to_string())?;
        Ok(Self { tuning, teacher: config.teacher(site.name()) })
    }

    /// Where a router would start, with the classes in the order of `teacher`'s or the dictionary's.
    pub fn cascade(&self, teacher: Option<&PatientTeacher>) -> anyhow::Result<Cascade> {
        let labels = teacher.map_or(self.dictionary().labels(), |teacher| &teacher.facts().labels);
        self.tuning.cascade.relabelled(labels, self.tuning.bar())
    }

    /// In shadow, the teacher answers everything.
    pub fn bar(&self) -> Bar {
        Bar { at_least: f64::from(self.tuning.settings.shadow), ..Bar::default() }
    }

    pub fn dictionary(&self) -> &Arc<Dictionary> {
        &self.tuning.dictionary
    }

    pub fn dictionary_file(&self) -> &Path {
        &self.tuning.settings.dictionary.file
    }

    /// That of the newest certificate that covers the tiers.
    pub fn promise(&self) -> Option<&Promise> {
        self.tuning.cover.newest().ok().map(|certificate| &certificate.promise)
    }

    pub fn teacher_config(&self) -> Option<&TeacherConfig> {
        self.teacher.as_ref()
    }

    pub(super) fn capture(&self) -> Option<&CaptureConfig> {
        self.tuning.settings.capture.as_ref()
    }

    /// Loads or reaches the teacher, with those of `options` that are not the default.
    pub fn connect(&mut self, options: &ModelOptions) -> anyhow::Result<Option<PatientTeacher>> {
        let Some(config) = &mut self.teacher else { return Ok(None) };
        config.override_options(options);
        // Replicas must be told apart; any other teacher is checked below, where the message can say what differs.
        let is_pool = matches!(config, TeacherConfig::Remote(_));
        let expected: Option<Expected> = is_pool.then(|| self.tuning.expected());
        let teacher = config.open_patient(expected)?;
        self.tuning.check_teacher(teacher.facts())?;
        Ok(Some(teacher))
    }

    /// Says why not, unless a certificate covers the cascade with this teacher.
    pub fn certified(&self, teacher: Option<&PatientTeacher>) -> Result<(), String> {
        self.tuning.certified(&Vec::from_iter(teacher.map(|teacher| teacher.facts().clone())))
    }
}
