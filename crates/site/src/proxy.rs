//! Writes a proxy, and the tasks that it finds, into its configuration.

use std::path::Path;

use anyhow::Context;
use emb_gam_llm::tasks::TaskFile;
use serde_yaml::Value;

use crate::site::Site;
use crate::yaml;

/// Makes the file if there is none, and has it stand in front of this endpoint.
pub fn start(config: &Path, url: &str) -> anyhow::Result<()> {
    let site = Site::top_level(config);
    let unmade = || format!("cannot make the folder of {}", config.display());
    std::fs::create_dir_all(site.folder()).with_context(unmade)?;
    let _turn = site.take_turn()?;
    let text = with_entry(&site, ["proxy", "url"], url.into())?;
    site.parse(&text)?;
    if text == site.text()? { Ok(()) } else { site.write(&text) }
}

/// Says whether the task is in the file now, which it is not if there is no room. Another router
/// may have put it there.
pub fn add_task(config: &Path, task: &TaskFile) -> anyhow::Result<bool> {
    let (site, name) = (Site::top_level(config), task.name());
    let _turn = site.take_turn()?;
    let now = site.parse(&site.text()?)?;
    if now.classifiers.contains_key(&name) {
        return Ok(true);
    }
    let tasks = now.classifiers.values().filter(|it| it.is_task()).count();
    if now.proxy.is_none_or(|proxy| tasks >= proxy.max_tasks) {
        return Ok(false);
    }
    let file = format!("{}{name}.json", site.file_prefix());
    let keys = entry("fallback", entry("task", file.as_str().into()));
    let text = with_entry(&site, ["classifiers", &name], keys)?;
    site.parse(&text)?;
    task.save(&site.folder().join(file))?;
    site.write(&text).map(|()| true)
}

fn entry(key: &str, value: Value) -> Value {
    Value::Mapping([(key.into(), value)].into_iter().collect())
}

/// The text of the file, with a key set in a section that it may lack.
fn with_entry(site: &Site, [section, key]: [&str; 2], value: Value) -> anyhow::Result<String> {
    let (text, shown) = (site.text()?, site.path().display());
    let root = yaml::parse(&text).with_context(|| format!("{shown} is not YAML"))?;
    let edited = match root[section].is_null() {
        true => yaml::with_block(&text, &[section], &entry(key, value)),
        false => yaml::with_block(&text, &[section, key], &value),
    };
    edited
        .with_context(|| format!("cannot set {section}.{key} in {shown}; write it without anchors"))
}
