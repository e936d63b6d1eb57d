//! One classifier's cascade, as its configuration and its files have it now.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use emb_gam_cascade::certificate::{Certificate, Cover, read_beside};
use emb_gam_cascade::teacher::{Expected, Facts};
use emb_gam_cascade::{Bar, Cascade, Head, PatientTeacher, Promise, Tier};
use emb_gam_core::Dictionary;
use emb_gam_core::labels::ClassOrder;
use emb_gam_teachers::{ModelOptions, TeacherConfig};

use crate::config::{Config, DEFAULT_CLASSIFIER, Settings, TierConfig, terms_over};
use crate::stamp::{Stamps, stamps};
use crate::tiers::open_tier;

#[derive(Clone)]
pub struct Assembly {
    /// The same wherever the files are the same.
    pub version: String,
    /// The YAML, if its configuration was read from one.
    pub source: Option<PathBuf>,
    /// Its labels are sorted, so that they are the same on every router and after every reload.
    /// With no tiers, it has none until it is [`Self::under`] its teacher.
    pub cascade: Cascade,
    /// The order in which callers see them: the dictionary's, or else the teacher's.
    pub labels: Vec<String>,
    /// The first tier, if there is any.
    pub dictionary: Option<Arc<Dictionary>>,
    pub cover: Cover,
    /// What the YAML or else the certificate promises.
    pub promise: Option<Promise>,
    /// How the cascade's files looked before they were read.
    pub stamps: Stamps,
    pub settings: Settings,
    pub teacher: Option<TeacherConfig>,
    /// Of the model that it was last put [`Self::under`].
    pub teacher_facts: Option<Facts>,
    /// Why the configuration's tiers are not in it.
    pub set_aside: Option<String>,
}

impl Assembly {
    /// Refuses what `serve` would refuse, as far as that is known without the teacher.
    pub fn open(path: &Path, classifier: Option<&str>) -> anyhow::Result<Self> {
        let load = |config: Config| {
            let name = config.choose(classifier)?;
            Self::load(&config, name, None).map_err(about(name))
        };
        load(Config::load(path)?).with_context(|| path.display().to_string())
    }

    /// Reads the tiers, but for those that have not changed since `previous`. Writes nothing.
    pub fn load(config: &Config, name: &str, previous: Option<&Self>) -> anyhow::Result<Self> {
        let classifier = &config.classifiers[name];
        let (mut settings, teacher) = (classifier.settings.clone(), config.teacher(name));
        let stamps = stamps(settings.files().iter());
        let unchanged = |file: &Path| {
            let old = previous.filter(|old| old.stamps.get(file) == stamps.get(file))?;
            let tier = old.settings.tiers.iter().position(|tier| tier.file == file)?;
            Some((old, tier, old.cascade.stages().get(tier)?.tier.clone()))
        };
        let dictionary = settings.tiers.first().map(|first| match unchanged(&first.file) {
            Some((Self { dictionary: Some(same), .. }, 0, _)) => Ok(same.clone()),
            _ => Dictionary::load(&first.file).map(Arc::new),
        });
        let dictionary = dictionary.transpose()?;
        let labels = dictionary.as_ref().map_or(Vec::new(), |one| one.labels().to_vec());
        let head = dictionary.as_ref().map(|one| one.head()).unwrap_or_default();

        let mut cascade = Cascade::new(&sorted(&labels), head, teacher.is_some());
        for (at, tier) in settings.tiers.iter().enumerate() {
            let opened: Arc<dyn Tier> = match (at, unchanged(&tier.file)) {
                (0, _) => dictionary.clone().expect("it is the first tier"),
                (_, Some((.., same))) => same,
                (_, None) => open_tier(&tier.file)?,
            };
            let added = cascade.then(opened.clone(), &tier.thresholds);
            cascade = if at == 0 { added? } else { added.context(opened.name())? };
        }
        cascade = cascade.ruling_out(&settings.rule_out)?;
        if classifier.abstains {
            cascade = cascade.abstaining();
        }

        // Beside such a certificate, `max_disagreement` is the promise that `learn` wrote, and no
        // leave to go below the thresholds.
        let states_classes = |first: &TierConfig| {
            read_beside(&first.file).is_ok_and(|all| all.iter().any(|it| !it.classes.is_empty()))
        };
        let has_bounds = settings.has_bounds;
        settings
            .steering
            .take_if(|_| !has_bounds && settings.tiers.first().is_some_and(states_classes));
        ensure!(
            settings.steering.is_none() || settings.audit.share > 0.0,
            "max_disagreement needs a teacher and an audit.share above 0"
        );
        let loosest = settings.steering.map(|(least, _)| Bar::moved_to(least.into()));
        let cover = match settings.tiers.first().filter(|_| !config.is_from_flags) {
            Some(first) => Cover::of(&mut cascade, loosest.unwrap_or_default(), &first.file),
            None => Cover::none("it has no cheap tier"),
        };
        if settings.require_certificate && dictionary.is_some() {
            cover.newest().map_err(refusal)?;
        }
        let terms = terms_over(&settings.terms, cover.newest().ok());
        let is_promised = terms.max_disagreement.is_some() && dictionary.is_some();
        let promise = is_promised.then(|| terms.promise(&labels)).transpose()?;
        let versions = cascade.stages().iter().map(|stage| format!("-{}", stage.tier.version()));
        let version = format!("{:08x}{}", config.checksum, String::from_iter(versions));
        Ok(Self {
            version,
            source: config.source.as_ref().map(|(path, _)| path.clone()),
            cascade,
            labels,
            dictionary,
            cover,
            promise,
            stamps,
            settings,
            teacher,
            teacher_facts: None,
            set_aside: None,
        })
    }

    /// Fails unless this model may be the teacher. A cascade with no tiers takes its labels.
    /// One that keeps learning starts again with none, where another would fail.
    pub fn under(mut self, model: &Facts) -> anyhow::Result<Self> {
        if let Err(error) = self.check_teacher(model) {
            if !self.settings.keep_learning {
                return Err(error);
            }
            let why = self.cover.for_teacher(&model.name, &model.fingerprint).err();
            self.set_aside = Some(why.unwrap_or_else(|| format!("{error:#}")));
            (self.dictionary, self.promise) = (None, None);
            self.cover = Cover::none("its tiers are for another teacher");
            self.version.truncate(self.version.find('-').unwrap_or(self.version.len()));
        }
        self.teacher_facts = Some(model.clone());
        if self.dictionary.is_some() {
            return Ok(self);
        }
        self.settings.terms.promise(&model.labels)?;
        let head = model.head.check(model.labels.len()).map_err(anyhow::Error::msg)?;
        let cascade = Cascade::new(&sorted(&model.labels), head, true);
        Ok(Self { cascade, labels: model.labels.clone(), ..self })
    }

    pub fn check_teacher(&self, model: &Facts) -> anyhow::Result<()> {
        let Some(first) = self.settings.tiers.first().filter(|_| self.dictionary.is_some()) else {
            return Ok(());
        };
        let (Facts { name, labels, .. }, ours) = (model, &self.labels);
        if !model.is_overheard && ClassOrder::between(labels, ours).is_none() {
            bail!(
                "the dictionary {} has the labels {ours:?}, but {name} has {labels:?}: use the \
                 model that it was fitted for, or fit a dictionary with this one",
                first.file.display()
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

    /// Reads the teacher's model or credentials, and calls no teacher. Gives what is then known of it.
    pub fn check_teacher_files(&mut self) -> anyhow::Result<Option<Facts>> {
        let Some(teacher) = &self.teacher else { return Ok(None) };
        teacher.check_files()?;
        // A model's weights are fetched only if there is a certificate to hold them to.
        let model = teacher.facts(self.cover.newest().is_ok())?;
        *self = model.iter().try_fold(self.clone(), Self::under)?;
        Ok(model)
    }

    /// `None` while the labels are not known.
    pub fn expected(&self) -> Option<Expected> {
        let is_bound = self.settings.require_certificate && self.dictionary.is_some();
        let (labels, head) = (self.cascade.labels().to_vec(), self.cascade.head());
        // A learner's lessons are of one model, so another may answer only after a new start.
        let own = self.teacher_facts.as_ref().filter(|_| self.settings.keep_learning);
        let fingerprints = own
            .map(|it| vec![it.fingerprint.clone()])
            .or(is_bound.then(|| self.cover.fingerprints()));
        (!labels.is_empty()).then_some(Expected { labels, head, fingerprints })
    }

    /// The certificate that covers the cascade with each of these teachers, or why there is none.
    /// A cascade with no tiers loses nothing, and needs none.
    pub fn certified(&self, teachers: &[Facts]) -> Result<Option<&Certificate>, String> {
        if self.dictionary.is_none() {
            return Ok(None);
        }
        let mut covering =
            teachers.iter().map(|one| self.cover.for_teacher(&one.name, &one.fingerprint));
        covering.try_fold(self.cover.newest()?, |_, covering| covering).map(Some)
    }

    /// Loads or reaches the teacher for a program that serves nobody, with those of `options` that
    /// are not the default.
    pub fn connect(&mut self, options: &ModelOptions) -> anyhow::Result<Option<PatientTeacher>> {
        let Some(mut config) = self.teacher.clone() else { return Ok(None) };
        config.override_options(options);
        // Replicas must be told apart; any other teacher is checked below, where the message can say what differs.
        let is_pool = matches!(config, TeacherConfig::Remote(_));
        let teacher = config
            .open_patient(self.expected().filter(|_| is_pool && !self.settings.keep_learning))?;
        *self = self.clone().under(teacher.facts())?;
        Ok(Some(teacher))
    }

    /// Where a router would start, with the classes in the order of `teacher`'s if there is one.
    pub fn cascade_for(&self, teacher: Option<&Facts>) -> anyhow::Result<Cascade> {
        let start =
            |(least, most): (f32, f32)| (self.cascade.threshold() as f32).clamp(least, most);
        let bar = self.settings.steering.map(|range| Bar::moved_to(start(range).into()));
        self.cascade
            .relabelled(teacher.map_or(&self.labels, |it| &it.labels), bar.unwrap_or_default())
    }

    /// The cascade's class for a position in [`Self::labels`].
    pub fn class_at(&self, position: usize) -> usize {
        match self.cascade.stages().first() {
            Some(dictionary) => dictionary.class_of(position),
            None => self.cascade.labels().partition_point(|label| *label < self.labels[position]),
        }
    }

    /// Empty if it has no tiers.
    pub fn dictionary_version(&self) -> &str {
        self.dictionary.as_ref().map_or("", |dictionary| dictionary.version())
    }
}

/// Says which classifier an error is about, where there can be any doubt.
pub fn about(name: &str) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| match name {
        DEFAULT_CLASSIFIER => error,
        name => error.context(format!("classifiers.{name}")),
    }
}

fn sorted(labels: &[String]) -> Vec<String> {
    let mut sorted = labels.to_vec();
    sorted.sort();
    sorted
}

fn refusal(why: String) -> anyhow::Error {
    anyhow!(
        "require_certificate is true, and {why}; certify the cascade with `emb-gam learn` or \
         `emb-gam tune`, or undo the change"
    )
}
