//! A JSON file of settings, read one key at a time so that a complaint names the key.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, InFile};

#[derive(Clone, Default)]
pub(crate) struct JsonSettings(pub(super) Map<String, Value>);

impl JsonSettings {
    /// Empty if there is no such file.
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let text = std::fs::read_to_string(path).in_file(path)?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map(Self).in_file(path)
    }

    /// `None` for null too.
    pub(super) fn value(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, String> {
        let parsed = self.value(key).map(T::deserialize).transpose();
        parsed.map_err(|error| format!("its {key} cannot be read: {error}"))
    }

    pub(super) fn or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T, String> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    /// Whether Python would take the value for true.
    pub(super) fn is_set(&self, key: &str) -> bool {
        match self.value(key) {
            None | Some(Value::Bool(false)) => false,
            Some(Value::Array(items)) => !items.is_empty(),
            Some(Value::Object(entries)) => !entries.is_empty(),
            Some(_) => true,
        }
    }
}
