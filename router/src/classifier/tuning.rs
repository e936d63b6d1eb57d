//! One version of a classifier's tiers and settings.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use emb_gam_cascade::certificate::Cover;
use emb_gam_cascade::teacher::{Expected, Facts};
use emb_gam_cascade::{Bar, Cascade, Head, Thresholds, Tier, load_student};
use emb_gam_core::Dictionary;
use emb_gam_core::labels::ClassOrder;
use emb_gam_teachers::shared_encoder;

use super::budget::Controller;
use crate::capture::Capture;
use crate::config::{Config, Settings};
use crate::limits::LimitChecks;
use crate::reload::{Stamps, stamps};

pub(crate) struct Tuning {
    /// The same on every router with the same files.
    pub(crate) version: String,
    /// Its labels are sorted, so that they are the same on every router and after every reload.
    pub(crate) cascade: Cascade,
    /// Callers see the labels in its order.
    pub(crate) dictionary: Arc<Dictionary>,
    pub(crate) student: Option<Arc<dyn Tier>>,
    pub(crate) cover: Cover,
    /// How the cascade's files looked before they were read.
    pub(crate) stamps: Stamps,
    pub(crate) settings: Settings,
    pub(super) controller: Option<Arc<Controller>>,
    pub(super) capture: Option<Arc<Capture>>,
}

impl Tuning {
    /// Reads the tiers, keeping whatever has not changed since `previous`. Writes nothing.
    pub(crate) fn load(
        config: &Config,
        name: &str,
        previous: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let settings = config.classifiers[name].settings.clone();
        let stamps = stamps(settings.files().iter());
        let unchanged = |file| previous.filter(|old| old.stamps.get(file) == stamps.get(file));
        let dictionary = match unchanged(&settings.dictionary.file) {
            Some(old) if old.settings.dictionary.file == settings.dictionary.file => {
                old.dictionary.clone()
            }
            _ => Arc::new(Dictionary::load(&settings.dictionary.file)?),
        };
        config.limits.check_responses_fit(dictionary.labels(), dictionary.head())?;
        let mut sorted = dictionary.labels().to_vec();
        sorted.sort();
        if let Some(old) = previous.map(|old| old.cascade.labels()).filter(|old| ***old != sorted) {
            let file = settings.dictionary.file.display();
            bail!("{file} has the labels {sorted:?}, but this classifier serves {old:?}");
        }
        let head = previous.map_or(dictionary.head(), |old| old.cascade.head());
        let mut cascade = Cascade::new(&sorted, head, config.classifiers[name].fallback.is_some())
            .then(dictionary.clone(), &settings.dictionary.thresholds)?;
        if config.classifiers[name].abstains {
            cascade = cascade.abstaining();
        }
        let mut student = None;
        if let Some(tier) = &settings.student {
            let loaded = load_student(&tier.file, &shared_encoder)?;
            cascade = cascade.then(loaded.clone(), &tier.thresholds).context("student")?;
            student = Some(loaded);
        }

        let loosest = settings.budget.map(|budget| Bar::moved_to(budget.min_threshold.into()));
        let cover = Cover::of(&cascade, loosest.unwrap_or_default(), &settings.dictionary.file);
        if settings.require_certificate {
            cover.newest().map_err(refusal)?;
        }
        let controller = settings.budget.map(|budget| {
            // What was learnt about some tiers says nothing about others.
            let same_tiers = previous.filter(|old| versions(&old.cascade) == versions(&cascade));
            match same_tiers.and_then(|old| old.controller.as_ref()) {
                Some(old) => old.retuned(budget, cascade.threshold() as f32),
                None => Arc::new(Controller::new(budget, cascade.threshold() as f32)),
            }
        });
        let capture = match previous.filter(|old| old.settings.capture == settings.capture) {
            Some(old) => old.capture.clone(),
            None => settings.capture.as_ref().map(|config| Arc::new(Capture::new(name, config))),
        };
        let version = format!("{:08x}-{}", config.checksum, versions(&cascade));
        Ok(Self {
            version,
            cascade,
            dictionary,
            student,
            cover,
            stamps,
            settings,
            controller,
            capture,
        })
    }

    /// Makes the capture directory, if there is to be one.
    pub(crate) fn prepare_capture(&self) -> anyhow::Result<()> {
        self.try_capture(|directory| std::fs::create_dir_all(directory).map(|()| directory))
    }

    /// Fails where [`Self::prepare_capture`] would, and leaves nothing behind.
    pub(crate) fn check_capture(&self) -> anyhow::Result<()> {
        self.try_capture(|directory| {
            Ok(directory.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new(".")))
        })
    }

    fn try_capture(&self, folder: fn(&Path) -> io::Result<&Path>) -> anyhow::Result<()> {
        let Some(capture) = &self.settings.capture else { return Ok(()) };
        folder(&capture.directory).and_then(tempfile::tempfile_in).map(drop).with_context(|| {
            format!("cannot write in capture.directory {}", capture.directory.display())
        })
    }

    /// Where the live budget has the thresholds now.
    pub(crate) fn bar(&self) -> Bar {
        self.controller
            .as_ref()
            .map(|live| Bar::moved_to(live.threshold().into()))
            .unwrap_or_default()
    }

    /// The dictionary's, in force for classes that have none of their own.
    pub(crate) fn threshold(&self) -> f32 {
        self.cascade.needed(0, None, self.bar()) as f32
    }

    pub(crate) fn thresholds(&self, tier: usize) -> Option<Thresholds> {
        (tier < self.cascade.stages().len()).then(|| self.cascade.thresholds(tier, self.bar()))
    }

    pub(crate) fn expected(&self) -> Expected {
        let fingerprints = self.settings.require_certificate.then(|| self.cover.fingerprints());
        Expected { labels: self.cascade.labels().to_vec(), head: self.cascade.head(), fingerprints }
    }

    /// Fails unless this model may be the teacher.
    pub(crate) fn check_teacher(&self, model: &Facts) -> anyhow::Result<()> {
        let (Facts { name, labels, .. }, ours) = (model, self.dictionary.labels());
        if ClassOrder::between(labels, ours).is_none() {
            bail!(
                "the dictionary {} has the labels {ours:?}, but {name} has {labels:?}: fit a \
                 dictionary with this model",
                self.settings.dictionary.file.display()
            );
        }
        let [ours, theirs] = [self.cascade.head(), model.head].map(Head::name);
        ensure!(
            ours == theirs,
            "the dictionary is {ours}, but {name} is {theirs}: fit one with this model"
        );
        if self.settings.require_certificate {
            self.cover.for_teacher(name, &model.fingerprint).map_err(refusal)?;
        }
        Ok(())
    }

    /// Says why not, unless a certificate covers the cascade with each of these teachers.
    pub(crate) fn certified(&self, teachers: &[Facts]) -> Result<(), String> {
        self.cover.newest()?;
        teachers
            .iter()
            .try_for_each(|one| self.cover.for_teacher(&one.name, &one.fingerprint).map(drop))
    }
}

fn versions(cascade: &Cascade) -> String {
    cascade.stages().iter().map(|stage| stage.tier.version()).collect::<Vec<_>>().join("-")
}

fn refusal(why: String) -> anyhow::Error {
    anyhow!(
        "require_certificate is true, and {why}; certify the cascade with `emb-gam learn` or \
         `emb-gam tune --config`, or undo the change"
    )
}
