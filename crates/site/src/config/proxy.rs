//! The `proxy` section, and the keys that its tasks take from the top level.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use emb_gam_cascade::teacher::Prices;
use emb_gam_teachers::WebUrl;
use serde_yaml::Value;

use super::check_web::{check_prices, plain_url};
use super::range::within;
use super::raw;

const MAX_TASKS: usize = 32;
const HANDED_DOWN: [&str; 6] =
    ["max_disagreement", "confidence", "audit", "capture", "shadow", "keep_learning"];

#[derive(Clone, Debug, PartialEq)]
pub struct ProxyConfig {
    pub url: WebUrl,
    /// Who may sign the endpoint's certificate, in place of the system's authorities.
    pub ca: Option<PathBuf>,
    pub max_tasks: usize,
    prices: BTreeMap<String, Prices>,
}

impl ProxyConfig {
    pub(super) fn check(raw: raw::Proxy, directory: &Path) -> Result<Self> {
        raw.prices.values().try_for_each(|prices| check_prices("proxy.prices", prices))?;
        Ok(Self {
            url: plain_url("proxy.url", &raw.url)?,
            ca: raw.ca.map(|path| directory.join(path)),
            max_tasks: within("proxy.max_tasks", raw.max_tasks.unwrap_or(MAX_TASKS), 0..=1024)?,
            prices: raw.prices,
        })
    }

    /// Those of this name, or of the name without a date such as `-2024-07-18`.
    pub fn prices_of(&self, model: &str) -> Option<Prices> {
        let is_date = |rest: &str| rest.starts_with("-20") && rest[1..].replace('-', "").len() == 8;
        let dated =
            self.prices.iter().find(|(name, _)| model.strip_prefix(*name).is_some_and(is_date));
        self.prices.get(model).or(dated.map(|(_, prices)| prices)).copied()
    }
}

pub(crate) fn is_task(keys: &Value) -> bool {
    !keys["fallback"]["task"].is_null()
}

/// Where the top level is no classifier itself, gives each task those of its keys that it lacks.
pub(crate) fn hand_down(root: &mut Value) {
    if ["fallback", "dictionary"].iter().any(|key| !root[key].is_null()) {
        return;
    }
    let handed = HANDED_DOWN.map(|key| (key, root[key].clone()));
    let classifiers = root.get_mut("classifiers").and_then(Value::as_mapping_mut);
    for task in classifiers.into_iter().flat_map(|all| all.values_mut()).filter(|it| is_task(it)) {
        for (key, value) in &handed {
            if task[key].is_null() && !value.is_null() {
                task[key] = value.clone();
            }
        }
    }
}

/// A task with these top-level keys, so that they are checked before there is any.
pub(super) fn stand_in(top: raw::Classifier) -> Result<raw::Classifier> {
    ensure!(top.max_miss.is_none(), "max_miss names labels, so it goes under one of the tasks");
    let fallback = raw::Fallback { task: Some("?".into()), ..raw::Fallback::default() };
    Ok(raw::Classifier { fallback: Some(fallback), ..top })
}
