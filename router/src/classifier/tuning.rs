//! One version of a classifier's dictionary and settings.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use emb_gam_core::Dictionary;

use super::budget::Controller;
use super::capture::Capture;
use crate::config::{Config, Settings};
use crate::labels::find_class;
use crate::reload::Stamp;

pub(crate) struct Tuning {
    /// The same on every router with the same files.
    pub(crate) version: String,
    pub(crate) dictionary: Arc<Dictionary>,
    /// How the dictionary's file looked before it was read.
    pub(crate) stamp: Stamp,
    pub(crate) settings: Settings,
    /// For each of the dictionary's classes, its position among the sorted labels.
    pub(super) ranks: Vec<usize>,
    own_thresholds: Vec<Option<f32>>,
    pub(super) controller: Option<Arc<Controller>>,
    pub(super) capture: Option<Arc<Capture>>,
}

impl Tuning {
    /// Reads the dictionary, keeping whatever has not changed since `previous`. Writes nothing.
    pub(crate) fn load(
        config: &Config,
        name: &str,
        previous: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let settings = config.classifiers[name].settings.clone();
        let stamp = Stamp::of(&settings.dictionary);
        let dictionary = match previous.filter(|old| old.stamp == stamp) {
            Some(old) => old.dictionary.clone(),
            None => Arc::new(Dictionary::load(&settings.dictionary)?),
        };
        let labels = dictionary.labels();
        config.limits.check_responses_fit(labels)?;
        let mut own_thresholds = vec![None; labels.len()];
        for (label, &threshold) in &settings.class_thresholds {
            let Some(class) = find_class(labels, label) else {
                bail!("class_thresholds names {label:?}, but the labels are {labels:?}");
            };
            let repeated = own_thresholds[class].replace(threshold).is_some();
            ensure!(!repeated, "class_thresholds names {:?} twice", labels[class]);
        }
        let sorted = sorted(labels);
        if let Some(old) = previous.map(Self::sorted_labels).filter(|old| *old != sorted) {
            let file = settings.dictionary.display();
            bail!("{file} has the labels {sorted:?}, but this classifier serves {old:?}");
        }

        let controller = settings.budget.map(|budget| {
            // What was learnt about one dictionary says nothing about another.
            let same_dictionary =
                previous.filter(|old| old.dictionary.version() == dictionary.version());
            match same_dictionary.and_then(|old| old.controller.as_ref()) {
                Some(old) => old.retuned(budget, settings.threshold),
                None => Arc::new(Controller::new(budget, settings.threshold)),
            }
        });
        let capture = match previous.filter(|old| old.settings.capture == settings.capture) {
            Some(old) => old.capture.clone(),
            None => settings.capture.as_ref().map(|config| Arc::new(Capture::new(name, config))),
        };
        Ok(Self {
            version: format!("{:08x}-{}", config.checksum, dictionary.version()),
            ranks: labels
                .iter()
                .map(|label| sorted.partition_point(|other| other < label))
                .collect(),
            dictionary,
            stamp,
            settings,
            own_thresholds,
            controller,
            capture,
        })
    }

    /// Makes the capture directory, if there is to be one.
    pub(crate) fn prepare_capture(&self) -> anyhow::Result<()> {
        let Some(capture) = &self.settings.capture else { return Ok(()) };
        std::fs::create_dir_all(&capture.directory)
            .and_then(|()| tempfile::tempfile_in(&capture.directory).map(drop))
            .with_context(|| {
                format!("cannot write in capture.directory {}", capture.directory.display())
            })
    }

    pub(crate) fn sorted_labels(&self) -> Vec<String> {
        sorted(self.dictionary.labels())
    }

    /// The threshold in force for classes that have none of their own.
    pub(crate) fn threshold(&self) -> f32 {
        self.controller.as_ref().map_or(self.settings.threshold, |chosen| chosen.threshold())
    }

    /// The thresholds in force for classes that have their own.
    pub(crate) fn class_thresholds(&self) -> impl Iterator<Item = (&str, f32)> {
        let general = self.threshold();
        let classes = self.dictionary.labels().iter().enumerate();
        classes
            .filter(|(class, _)| self.own_thresholds[*class].is_some())
            .map(move |(class, label)| (label.as_str(), self.threshold_for(class, general)))
    }

    pub(super) fn threshold_for(&self, class: usize, general: f32) -> f32 {
        match self.own_thresholds[class] {
            // A looser class would spend a budget that the controller believes it holds.
            Some(own) if self.controller.is_some() => own.max(general),
            Some(own) => own,
            None => general,
        }
    }
}

fn sorted(labels: &[String]) -> Vec<String> {
    let mut sorted = labels.to_vec();
    sorted.sort();
    sorted
}
