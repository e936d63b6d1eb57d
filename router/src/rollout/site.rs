//! One classifier in a configuration file: the keys that name its cascade, and changing them.
//!
//! The YAML is written last and in one step, so a router sees the old cascade or the whole new one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use emb_gam_cascade::certificate::{Certificate, path_beside};
use emb_gam_cascade::learn::Learned;
use emb_gam_cascade::{Thresholds, TierKind};
use emb_gam_teachers::{Device, LocalConfig, Precision, TeacherConfig};
use serde_yaml::{Mapping, Value};

use super::history::History;
use super::yaml;
use crate::classifier::Tuning;
use crate::config::{Config, DEFAULT_CLASSIFIER};
use crate::router::check_fallback;

/// What `learn` sets, and `rollback` restores.
const OWNED: [&str; 5] =
    ["dictionary", "threshold", "class_thresholds", "student", "require_certificate"];
const NEW_FILE: &str =
    "# `emb-gam learn` sets the tiers and their thresholds. Other keys, and comments, stay.\n";

pub struct Site {
    path: PathBuf,
    /// `None` for the one at the top level.
    classifier: Option<String>,
    /// What to write for the unsure texts, where the file has no fallback.
    new_keys: Vec<(&'static str, Value)>,
}

impl Site {
    /// The file need not exist yet. Among several classifiers, `dictionary` may say which is meant.
    pub fn open(
        path: &Path,
        wanted: Option<&str>,
        dictionary: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let mut site = Self { path: path.to_owned(), classifier: None, new_keys: Vec::new() };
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
                "{}: its classifiers are {names:?}; choose one of them with --classifier",
                path.display()
            );
        };
        site.classifier = sections[index].0.map(str::to_owned);
        Ok(site)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn name(&self) -> &str {
        self.classifier.as_deref().unwrap_or(DEFAULT_CLASSIFIER)
    }

    /// The classifier's keys, as they are in the file now.
    pub fn keys(&self) -> anyhow::Result<Value> {
        let root = yaml::parse(&self.text()?)?;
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

    /// For a classifier that has no fallback.
    pub fn abstain(&mut self) {
        self.new_keys = vec![("on_unsure", "abstain".into())];
    }

    /// Fails now if a cascade could not be published later, or the rest of the file is wrong.
    pub fn teacher(&self) -> anyhow::Result<Option<TeacherConfig>> {
        let stand_in =
            [("dictionary", "?".into()), ("threshold", 1.0.into()), ("student", Value::Null)];
        History::beside(&self.path)?;
        let config = self.parse(&self.edited(&stand_in)?)?;
        Ok(config.teacher(self.name()))
    }

    /// Fails now if the threshold could not be set later.
    pub fn check_editable(&self) -> anyhow::Result<()> {
        self.edited(&[("threshold", 0.123_456_789.into())]).map(drop)
    }

    /// Writes the tiers under names of their own, so that nothing that is served is overwritten.
    pub fn publish(&self, learned: &Learned<'_>) -> anyhow::Result<()> {
        let write = |version: &str, extension: &str, bytes: &[u8]| {
            let name = format!("{}{version}.{extension}", self.file_prefix());
            let path = self.folder().join(&name);
            if fs::read(&path).ok().as_deref() != Some(bytes) {
                emb_gam_core::write_atomically(&path, bytes)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            anyhow::Ok(Value::from(name))
        };
        let Learned { dictionary, student, certificate, .. } = learned;
        let dictionary = write(dictionary.version(), "egam", &dictionary.to_bytes())?;
        let student = student.as_ref().map(|one| write(one.version(), "student", &one.to_bytes()));
        certificate.save_beside(&self.file(&dictionary).expect("it is a name"))?;
        let mut keys =
            cascade_keys(certificate, dictionary, student.transpose()?.unwrap_or_default())?;
        keys.push(("require_certificate", true.into()));
        self.set(&keys)
    }

    /// Puts a certificate's thresholds in force, with `dictionary` in place of the file's if given.
    pub fn set_certified(
        &self,
        certificate: &Certificate,
        dictionary: Option<&Path>,
    ) -> anyhow::Result<()> {
        let keys = self.keys()?;
        let dictionary =
            dictionary.map_or(Ok(keys["dictionary"].clone()), |file| self.name_for(file))?;
        self.set(&cascade_keys(certificate, dictionary, keys["student"]["file"].clone())?)
    }

    pub fn set_threshold(&self, threshold: f64) -> anyhow::Result<()> {
        self.set(&[("threshold", threshold.into())])
    }

    /// Returns to the keys before the last change, and says why they are not certified if so.
    pub fn roll_back(&self) -> anyhow::Result<Result<(), String>> {
        fs::metadata(&self.path)
            .with_context(|| format!("cannot read the configuration {}", self.path.display()))?;
        let _turn = self.take_turn()?;
        let mut history = History::beside(&self.path)?;
        let earlier = history.pop(self.name()).with_context(|| {
            format!("{} has no earlier cascade; `emb-gam learn` and `tune` record each that they replace", self.path.display())
        })?;
        let text =
            self.edited(&OWNED.map(|key| (key, earlier.get(key).cloned().unwrap_or_default())))?;
        let check = || {
            let config = self.parse(&text)?;
            let tuning = Tuning::load(&config, self.name(), None)?;
            anyhow::Ok(tuning.certified(&check_fallback(&config, self.name(), &tuning)?.1))
        };
        let certified =
            check().context("the earlier cascade cannot be served, so nothing was changed")?;
        self.write(&text)?;
        history.save()?;
        Ok(certified)
    }

    fn set(&self, keys: &[(&str, Value)]) -> anyhow::Result<()> {
        let _turn = self.take_turn()?;
        // Read again, since the file may have been edited while the model ran.
        let (before, text) = (self.keys()?, self.edited(keys)?);
        if text == self.text()? {
            return Ok(());
        }
        let (mut history, mut forgotten) = (History::beside(&self.path)?, Vec::new());
        if !before["dictionary"].is_null() && !before["threshold"].is_null() {
            let owned =
                OWNED.iter().filter_map(|&key| Some((key.into(), before.get(key)?.clone())));
            forgotten = history.push(self.name(), owned.collect());
            history.save()?;
        }
        self.write(&text)?;
        self.remove_files(&forgotten, &(history.text() + &text));
        Ok(())
    }

    /// Only those that `publish` named, and that nothing in `mentions` still does.
    fn remove_files(&self, forgotten: &[Mapping], mentions: &str) {
        let names = forgotten
            .iter()
            .flat_map(|keys| [keys.get("dictionary"), keys.get("student").map(|s| &s["file"])]);
        for name in names.filter_map(|name| name?.as_str()).filter(|name| !mentions.contains(name))
        {
            let version =
                name.strip_prefix(&self.file_prefix()).and_then(|rest| rest.split_once('.'));
            if version
                .is_some_and(|(hex, _)| hex.len() == 8 && u32::from_str_radix(hex, 16).is_ok())
            {
                let path = self.folder().join(name);
                // What cannot be removed only takes up room.
                let _ = (fs::remove_file(path_beside(&path)), fs::remove_file(path));
            }
        }
    }

    fn edited(&self, keys: &[(&str, Value)]) -> anyhow::Result<String> {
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

    fn text(&self) -> anyhow::Result<String> {
        match self.path.exists() {
            true => fs::read_to_string(&self.path)
                .with_context(|| format!("cannot read the configuration {}", self.path.display())),
            false => Ok(NEW_FILE.to_owned()),
        }
    }

    fn parse(&self, text: &str) -> anyhow::Result<Config> {
        Config::parse(text, self.folder()).with_context(|| self.path.display().to_string())
    }

    fn write(&self, text: &str) -> anyhow::Result<()> {
        emb_gam_core::write_atomically(&self.path, text.as_bytes())
            .with_context(|| format!("cannot write the configuration {}", self.path.display()))
    }

    /// Keeps two commands from undoing each other's change.
    fn take_turn(&self) -> anyhow::Result<File> {
        let folder = File::open(self.folder().join("."))?;
        folder.lock()?;
        Ok(folder)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn file_prefix(&self) -> String {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        self.classifier.as_ref().map_or(format!("{stem}-"), |name| format!("{stem}-{name}-"))
    }

    /// Relative if it is within the YAML's folder, so that they can move together.
    fn name_for(&self, path: &Path) -> anyhow::Result<Value> {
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

fn cascade_keys(
    certificate: &Certificate,
    dictionary: Value,
    student_file: Value,
) -> anyhow::Result<Vec<(&'static str, Value)>> {
    let thresholds = |kind| -> Option<&Thresholds> {
        certificate.tiers.iter().find(|tier| tier.tier == kind).map(|tier| &tier.thresholds)
    };
    let first = serde_yaml::to_value(thresholds(TierKind::Dictionary))?;
    let student = match serde_yaml::to_value(thresholds(TierKind::Student))? {
        Value::Mapping(keys) => {
            Mapping::from_iter([("file".into(), student_file)].into_iter().chain(keys)).into()
        }
        _ => Value::Null,
    };
    Ok(vec![
        ("dictionary", dictionary),
        ("threshold", first["threshold"].clone()),
        ("class_thresholds", first["class_thresholds"].clone()),
        ("student", student),
    ])
}
