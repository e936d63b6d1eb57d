//! `tune --config`: which classifier's threshold to set, and what else in the file bears on it.

use std::fs;
use std::path::Path;

use anyhow::{Context, bail};
use serde_yaml::Value;

use super::yaml;
use crate::output::check_writable;

/// What the router calls the classifier at the top level of the file.
const TOP_LEVEL: &str = "default";

pub(super) struct ConfigFile<'a> {
    path: &'a Path,
    /// `None` for the one at the top level.
    classifier: Option<String>,
}

/// A classifier's name under `classifiers`, and its keys.
type Section<'a> = (Option<&'a str>, &'a Value);

impl<'a> ConfigFile<'a> {
    /// Fails now if the threshold could not be set later.
    pub(super) fn open(
        path: &'a Path,
        classifier: Option<&str>,
        dictionary: &Path,
    ) -> anyhow::Result<Self> {
        let text = read(path)?;
        let root = yaml::parse(&text).with_context(|| format!("{} is not YAML", path.display()))?;
        let tuned = fs::read(dictionary).ok();
        let uses_dictionary = |keys: &Value| {
            let named = keys["dictionary"].as_str().map(|name| path.with_file_name(name));
            named.is_some_and(|named| fs::read(named).ok() == tuned)
        };
        let (name, keys) = choose(&sections(&root), classifier, uses_dictionary)
            .with_context(|| path.display().to_string())?;
        let file = Self { path, classifier: name.map(str::to_owned) };
        file.edited(&text, 1.0)?;
        check_writable("--config", path, &[])?;

        let warn = |what: &str| eprintln!("warning: {} {what}", path.display());
        if !uses_dictionary(keys) {
            warn("names another dictionary; the guarantee holds only for the one tuned here");
        }
        if keys["class_thresholds"].as_mapping().is_some_and(|own| !own.is_empty()) {
            warn("has class_thresholds; the guarantee holds only if none is below the threshold");
        }
        if !keys["max_disagreement"].is_null() {
            warn("has max_disagreement, so the router starts at this threshold and then moves it");
        }
        Ok(file)
    }

    pub(super) fn set_threshold(&self, threshold: f64) -> anyhow::Result<()> {
        let shown = self.path.display();
        // Read again, since the file may have been edited while the model ran.
        let old = read(self.path)?;
        let new = self.edited(&old, threshold)?;
        if new != old {
            emb_gam_core::write_atomically(self.path, new.as_bytes())
                .with_context(|| format!("cannot write the configuration {shown}"))?;
        }
        let whose = self.classifier.as_ref().map_or(String::new(), |name| format!(" of {name:?}"));
        eprintln!("Set the threshold{whose} to {threshold} in {shown}");
        Ok(())
    }

    fn edited(&self, text: &str, threshold: f64) -> anyhow::Result<String> {
        yaml::with_threshold(text, self.classifier.as_deref(), threshold).with_context(|| {
            format!(
                "cannot set the threshold in {} without changing something else; give the \
                 classifier a plain line of its own, such as `threshold: 0.9`, with no anchor",
                self.path.display()
            )
        })
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path)
        .with_context(|| format!("cannot read the configuration {}", path.display()))
}

fn sections(root: &Value) -> Vec<Section<'_>> {
    let named = root["classifiers"].as_mapping().into_iter().flatten();
    let mut sections: Vec<_> =
        named.filter_map(|(name, keys)| Some((Some(name.as_str()?), keys))).collect();
    if sections.is_empty() || !root["dictionary"].is_null() {
        sections.insert(0, (None, root));
    }
    sections
}

fn choose<'a>(
    sections: &[Section<'a>],
    wanted: Option<&str>,
    uses_dictionary: impl Fn(&Value) -> bool,
) -> anyhow::Result<Section<'a>> {
    let names: Vec<_> = sections.iter().map(|(name, _)| name.unwrap_or(TOP_LEVEL)).collect();
    let fits = |&index: &usize| match wanted {
        Some(wanted) => names[index] == wanted,
        None => sections.len() == 1 || uses_dictionary(sections[index].1),
    };
    match (0..sections.len()).filter(fits).collect::<Vec<_>>()[..] {
        [index] => Ok(sections[index]),
        _ => bail!("its classifiers are {names:?}; choose one of them with --classifier"),
    }
}
