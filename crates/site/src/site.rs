//! One classifier in a configuration file: reading its keys, and changing them in place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use emb_gam_cascade::Terms;
use emb_gam_cascade::certificate::read_beside;
use emb_gam_teachers::{Device, LocalConfig, ModelOptions, Precision, TeacherConfig, ZeroShot};
use serde_yaml::{Mapping, Value};

use crate::assembly::Assembly;
use crate::config::{self, Config, DEFAULT_CLASSIFIER};
use crate::history::{Chronicle, Course, History};
use crate::yaml;

/// What `learn` sets, and `rollback` restores.
pub(crate) const CASCADE_KEYS: [&str; 7] = [
    "dictionary",
    "threshold",
    "class_thresholds",
    "student",
    "tiers",
    "rule_out",
    "require_certificate",
];
pub(crate) const PROMISE_KEYS: [&str; 3] = ["max_disagreement", "max_miss", "confidence"];
const NEW_FILE: &str =
    "# `emb-gam learn` sets the tiers and their thresholds. Other keys, and comments, stay.\n";

/// Null removes a key.
pub(crate) type Keys = Vec<(&'static str, Value)>;

#[derive(Clone)]
pub struct Site {
    path: PathBuf,
    /// `None` for the one at the top level.
    classifier: Option<String>,
    /// What to write for the unsure texts, where the file has no fallback.
    new_keys: Keys,
}

impl Site {
    /// The file need not exist yet. Among several classifiers, `dictionary` may say which is meant.
    pub fn open(
        path: &Path,
        wanted: Option<&str>,
        dictionary: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let mut site = Self::top_level(path);
        let root = yaml::parse(&site.text()?)
            .with_context(|| format!("{} is not YAML", path.display()))?;
        let named = root["classifiers"].as_mapping().into_iter().flatten();
        let mut sections: Vec<_> =
            named.filter_map(|(name, keys)| Some((Some(name.as_str()?), keys))).collect();
        if sections.is_empty() || !root["dictionary"].is_null() || !root["fallback"].is_null() {
            sections.insert(0, (None, &root));
        }
        let names: Vec<_> =
            sections.iter().map(|(name, _)| name.unwrap_or(DEFAULT_CLASSIFIER)).collect();
        let fits = |&index: &usize| match (wanted, dictionary) {
            (Some(wanted), _) => names[index] == wanted,
            _ if sections.len() == 1 => true,
            (None, Some(dictionary)) => {
                site.has_same_bytes(&sections[index].1["dictionary"], dictionary)
            }
            (None, None) => names[index] == DEFAULT_CLASSIFIER,
        };
        let [index] = (0..sections.len()).filter(fits).collect::<Vec<_>>()[..] else {
            bail!(
                "{}: its classifiers are {names:?}; name the classifier that you mean",
                path.display()
            );
        };
        site.classifier = sections[index].0.map(str::to_owned);
        Ok(site)
    }

    pub(crate) fn top_level(path: &Path) -> Self {
        Self { path: path.to_owned(), classifier: None, new_keys: Vec::new() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn name(&self) -> &str {
        self.classifier.as_deref().unwrap_or(DEFAULT_CLASSIFIER)
    }

    /// The classifier's keys, as they are in the file now.
    pub fn keys(&self) -> anyhow::Result<Value> {
        let mut root = yaml::parse(&self.text()?)?;
        root.apply_merge()?;
        config::hand_down(&mut root);
        Ok(self.classifier.as_ref().map_or(&root, |name| &root["classifiers"][name]).clone())
    }

    /// Where a key's value leads, if it is a path.
    pub fn file(&self, name: &Value) -> Option<PathBuf> {
        name.as_str().map(|name| self.folder().join(name))
    }

    pub fn has_same_bytes(&self, name: &Value, file: &Path) -> bool {
        self.file(name).is_some_and(|named| fs::read(named).ok() == fs::read(file).ok())
    }

    /// Makes this model the fallback of a classifier that has none.
    pub fn give_fallback(&mut self, local: &LocalConfig) -> anyhow::Result<()> {
        let is_folder = Path::new(&local.model).is_dir();
        let model = if is_folder {
            self.name_for(local.model.as_ref())?
        } else {
            local.model.as_str().into()
        };
        let mut keys = Mapping::from_iter([("model".into(), model)]);
        let ZeroShot { labels, hypothesis } = local.options.zero_shot.clone();
        keys.extend((!labels.is_empty()).then(|| ("labels".into(), labels.into())));
        keys.extend(hypothesis.map(|it| ("hypothesis".into(), it.into())));
        keys.extend(local.options.revision.as_deref().map(|it| ("revision".into(), it.into())));
        if local.options.precision != Precision::default() {
            keys.insert("precision".into(), serde_yaml::to_value(local.options.precision)?);
        }
        if local.options.device != Device::default() {
            keys.insert("device".into(), serde_yaml::to_value(local.options.device)?);
        }
        self.new_keys = vec![("fallback", keys.into()), ("on_unsure", Value::Null)];
        Ok(())
    }

    /// Fetches a fallback that was just given, and names its commit if it is from the Hub.
    pub fn pin_fallback(&mut self, local: &LocalConfig) -> anyhow::Result<()> {
        if let Some((_, keys)) = self.new_keys.iter_mut().find(|(key, _)| *key == "fallback")
            && let Some(commit) = local.commit()?
        {
            keys["revision"] = commit.into();
        }
        Ok(())
    }

    /// Makes the file if there is none, and has it learn from this model, in place of any other in
    /// this process. A `keep_learning` that is there stays.
    pub fn start_from(&mut self, local: &LocalConfig) -> anyhow::Result<()> {
        let (keys, shown) = (self.keys()?, self.path.display().to_string());
        let own = if keys["fallback"].is_null() { None } else { self.teacher()? };
        ensure!(
            own.iter().all(|own| own.local().is_some()),
            "{shown} has a teacher of another kind than a model; remove it, or name no model"
        );
        let asked = &local.options.zero_shot;
        let is_it = |own: &LocalConfig| {
            own.is_of(&local.model) && (asked.labels.is_empty() || own.options.zero_shot == *asked)
        };
        if !own.as_ref().and_then(TeacherConfig::local).is_some_and(is_it) {
            // Fails for a model that is no classifier, before anything is written.
            TeacherConfig::Local(local.clone()).facts(false)?;
            self.give_fallback(local)?;
            self.pin_fallback(local)?;
            let mut merged = keys["fallback"].as_mapping().cloned().unwrap_or_default();
            for key in ["revision", "labels", "hypothesis"] {
                merged.shift_remove(key);
            }
            merged.extend(self.new_keys[0].1.as_mapping().cloned().unwrap_or_default());
            self.new_keys[0].1 = merged.into();
        }
        if keys["keep_learning"].is_null() {
            self.new_keys.push(("keep_learning", true.into()));
        }
        if self.new_keys.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(self.folder())
            .with_context(|| format!("cannot make the folder of {shown}"))?;
        let (_turn, text) = (self.take_turn()?, self.edited(&[])?);
        self.parse(&text)?;
        self.write(&text)
    }

    /// For a classifier that has no fallback.
    pub fn abstain(&mut self) {
        self.new_keys = vec![("on_unsure", "abstain".into())];
    }

    /// The files of the tiers behind the dictionary.
    pub fn later_tiers(&self) -> anyhow::Result<Vec<PathBuf>> {
        Ok(tier_files(&self.keys()?).skip(1).filter_map(|name| self.file(name)).collect())
    }

    /// With stand-ins for the tiers. Fails now if a cascade could not be published later, or the rest of
    /// the file is wrong.
    pub fn config(&self) -> anyhow::Result<Config> {
        let stand_in = [
            ("dictionary", "?".into()),
            ("threshold", 1.0.into()),
            ("student", Value::Null),
            ("require_certificate", true.into()),
        ];
        History::beside(&self.path)?;
        self.parse(&self.edited(&stand_in)?)
    }

    pub fn teacher(&self) -> anyhow::Result<Option<TeacherConfig>> {
        Ok(self.config()?.teacher(self.name()))
    }

    /// The teacher, with only those of `options` that cannot change its answers, since a
    /// certificate must be for the answers that a router will get.
    pub fn teacher_with(&self, options: &ModelOptions) -> anyhow::Result<Option<TeacherConfig>> {
        let (threads, ort_library) = (options.threads, options.ort_library.clone());
        let mut teacher = self.teacher()?;
        let harmless = ModelOptions { threads, ort_library, ..ModelOptions::default() };
        teacher.iter_mut().for_each(|teacher| teacher.override_options(&harmless));
        Ok(teacher)
    }

    /// Fails now if the threshold could not be set later.
    pub fn check_editable(&self) -> anyhow::Result<()> {
        self.edited(&[("threshold", 0.123_456_789.into())]).map(drop)
    }

    /// The promise so far, even if the tiers that it was made for can no longer be served.
    pub fn terms(&self) -> anyhow::Result<Terms> {
        let served = Assembly::open(&self.path, Some(self.name())).ok();
        let certificate = served.and_then(|served| served.cover.newest().ok().cloned());
        let newest = || read_beside(&self.file(&self.keys().ok()?["dictionary"])?).ok()?.pop();
        Ok(config::terms_over(&self.stated_terms()?, certificate.or_else(newest).as_ref()))
    }

    pub(crate) fn stated_terms(&self) -> anyhow::Result<Terms> {
        config::terms_in(self.keys()?).with_context(|| self.path.display().to_string())
    }

    pub fn record(&self) -> anyhow::Result<Chronicle> {
        Ok(History::beside(&self.path)?.record(self.name()))
    }

    pub(crate) fn course(&self) -> anyhow::Result<Course> {
        Ok(History::beside(&self.path)?.course(self.name()).clone())
    }

    pub(crate) fn change_course<T>(
        &self,
        change: impl FnOnce(&mut Course) -> T,
    ) -> anyhow::Result<T> {
        self.change_history(|history| change(history.course(self.name())))
    }

    pub(crate) fn change_history<T>(
        &self,
        change: impl FnOnce(&mut History) -> T,
    ) -> anyhow::Result<T> {
        let _turn = self.take_turn()?;
        let mut history = History::beside(&self.path)?;
        let result = change(&mut history);
        history.save().map(|()| result)
    }

    pub(crate) fn edited(&self, keys: &[(&str, Value)]) -> anyhow::Result<String> {
        self.new_keys.iter().chain(keys).try_fold(self.text()?, |text, (key, value)| {
            let within = self.classifier.iter().flat_map(|name| ["classifiers", name]);
            yaml::with_value(&text, &within.chain([*key]).collect::<Vec<_>>(), value).with_context(
                || {
                    format!(
                        "cannot set the {key} in {} without changing something else; give the \
                     classifier a plain line of its own, such as `threshold: 0.9`, with no anchor",
                        self.path.display()
                    )
                },
            )
        })
    }

    pub(crate) fn text(&self) -> anyhow::Result<String> {
        match self.path.exists() {
            true => fs::read_to_string(&self.path)
                .with_context(|| format!("cannot read the configuration {}", self.path.display())),
            false => Ok(NEW_FILE.to_owned()),
        }
    }

    pub(crate) fn parse(&self, text: &str) -> anyhow::Result<Config> {
        Config::parse(text, &self.path).with_context(|| self.path.display().to_string())
    }

    pub(crate) fn write(&self, text: &str) -> anyhow::Result<()> {
        emb_gam_core::write_atomically(&self.path, text.as_bytes())
            .with_context(|| format!("cannot write the configuration {}", self.path.display()))
    }

    /// Keeps two commands from undoing each other's change.
    pub(crate) fn take_turn(&self) -> anyhow::Result<File> {
        let folder = File::open(self.folder().join("."))?;
        folder.lock()?;
        Ok(folder)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(crate) fn file_prefix(&self) -> String {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        self.classifier.as_ref().map_or(format!("{stem}-"), |name| format!("{stem}-{name}-"))
    }

    /// Relative if it is within the YAML's folder, so that they can move together.
    pub(crate) fn name_for(&self, path: &Path) -> anyhow::Result<Value> {
        let (folder, path) =
            (std::path::absolute(self.folder().join("."))?, std::path::absolute(path)?);
        let name =
            path.strip_prefix(folder).ok().filter(|name| *name != Path::new("")).unwrap_or(&path);
        ensure!(
            name.to_str().is_some(),
            "{} cannot be named in YAML, which is UTF-8",
            path.display()
        );
        Ok(name.to_string_lossy().into())
    }
}

/// The names of a classifier's tiers, of which the first, the dictionary's, may be null.
pub(crate) fn tier_files(keys: &Value) -> impl Iterator<Item = &Value> {
    let later =
        [&keys["student"]].into_iter().chain(keys["tiers"].as_sequence().into_iter().flatten());
    [&keys["dictionary"]].into_iter().chain(later.filter_map(|tier| tier.get("file")))
}
