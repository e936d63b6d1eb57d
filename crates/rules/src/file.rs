//! The rule file: JSON that names its format and version.

use std::path::Path;

use emb_gam_core::Readers;
use serde::Serialize;
use serde_json::Value;

use crate::error::Error;
use crate::list::{Rule, RuleList};

const FORMAT: &str = "emb-gam-rules";
const VERSION: u64 = 1;

#[derive(Serialize)]
struct Stored<'a> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    list: &'a RuleList,
}

impl RuleList {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bad = |reason: String| Error::BadRuleFile { path: path.to_owned(), reason };
        let text =
            std::fs::read(path).map_err(|source| Error::Read { path: path.into(), source })?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let stored: Value = serde_json::from_slice(text)
            .map_err(|error| bad(format!("it is not JSON in UTF-8 ({error})")))?;
        if stored["format"] != FORMAT {
            return Err(bad(format!("its \"format\" is not \"{FORMAT}\"")));
        }
        let found = stored["version"].as_u64().ok_or_else(|| bad("it has no version".into()))?;
        if found != VERSION {
            return Err(Error::UnknownVersion { path: path.into(), found, known: VERSION });
        }
        let list: Self = serde_json::from_slice(text).map_err(|error| bad(error.to_string()))?;
        list.check().map_err(|reason| bad(reason.into()))?;
        Ok(list)
    }

    pub fn save(&self, path: &Path, readers: &Readers) -> Result<(), Error> {
        let stored = Stored { format: FORMAT, version: VERSION, list: self };
        let json = serde_json::to_string_pretty(&stored).expect("rules have only string keys");
        readers
            .write(path, (json + "\n").as_bytes())
            .map_err(|source| Error::Write { path: path.to_owned(), source })
    }

    fn check(&self) -> Result<(), &'static str> {
        let is_default = |rule: &Rule| rule.when.is_empty() && rule.unless.is_empty();
        if !self.rules.last().is_some_and(is_default) {
            Err("it must end with a rule without conditions")
        } else if self.rules.iter().any(|rule| rule.when.iter().any(Vec::is_empty)) {
            Err("a group in \"when\" is empty")
        } else if !self.skipgrams.is_within_limits() {
            Err("its \"skipgrams\" settings are out of range")
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/v1.rules.json");

    pub(crate) fn fixture() -> RuleList {
        RuleList::load(Path::new(FIXTURE)).unwrap()
    }

    #[test]
    fn a_list_is_the_same_after_saving() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rules.json");
        fixture().save(&path, &Readers::ANYONE).unwrap();
        assert_eq!(RuleList::load(&path).unwrap(), fixture());
    }

    #[test]
    fn a_damaged_file_is_refused_with_the_cause() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rules.json");
        let text = std::fs::read_to_string(FIXTURE).unwrap();
        for (from, to, cause) in [
            ("\"version\": 1", "\"version\": 2", "upgrade emb-gam"),
            ("emb-gam-rules", "other", "\"format\""),
            ("\"max_words\": 4", "\"max_words\": 40", "out of range"),
            ("\"when\": []", "\"when\": [[]]", "without conditions"),
            ("\"++\"", "\"+++\"", "unknown variant `+++`"),
            ("\"rules\": [", "\"rules\": ", "not JSON"),
        ] {
            std::fs::write(&path, text.replace(from, to)).unwrap();
            let message = RuleList::load(&path).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
