//! Word importances and predictions as JSON Lines, so that any model can be explained.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use emb_gam_core::Readers;
use encoding_rs_io::DecodeReaderBytesBuilder;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::corpus::{Corpus, Example, Split};
use crate::error::Error;
use crate::importance::Provenance;

const FORMAT: &str = "emb-gam-saliency";
const VERSION: u64 = 1;

/// Memory grows with features times labels, and more than this is a column of ids or scores.
const MOST_LABELS: usize = 1000;

/// An optional first line.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
    #[serde(default)]
    labels: Vec<String>,
    source: Option<Provenance>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    split: Option<String>,
    text: Option<String>,
    prediction: Value,
    words: Vec<String>,
    importances: Vec<f32>,
}

impl Corpus {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let unreadable = |source| Error::Read { path: path.to_owned(), source };
        let file = File::open(path).map_err(unreadable)?;
        let lines = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
        let mut reader = Reader::default();
        for (text, line) in lines.lines().zip(1..) {
            let bad = |reason| Error::BadSaliency { path: path.to_owned(), line, reason };
            let text = text.map_err(unreadable)?;
            if text.trim().is_empty() {
                continue;
            }
            let value: Value =
                serde_json::from_str(&text).map_err(|error| bad(not_json(&error)))?;
            if value["format"] != FORMAT {
                reader.add_row(value).map_err(bad)?;
            } else if let Some(found) = value["version"].as_u64().filter(|&v| v != VERSION) {
                return Err(Error::UnknownVersion { path: path.to_owned(), found, known: VERSION });
            } else {
                reader.add_header(value).map_err(bad)?;
            }
        }
        Ok(reader.corpus)
    }

    pub fn save(&self, path: &Path, readers: &Readers) -> Result<(), Error> {
        let (labels, source) = (self.labels.clone(), self.source.clone());
        let header = Header { format: FORMAT.into(), version: VERSION, labels, source };
        let mut bytes = serde_json::to_vec(&header).expect("a header is plain data");
        for example in &self.examples {
            let row = Row {
                split: Some(example.split.name().into()),
                text: Some(example.text.clone()),
                prediction: self.labels[example.class].as_str().into(),
                words: example.words.clone(),
                importances: example.importances.clone(),
            };
            bytes.push(b'\n');
            serde_json::to_writer(&mut bytes, &row).expect("a row is plain data");
        }
        bytes.push(b'\n');
        readers.write(path, &bytes).map_err(|source| Error::Write { path: path.to_owned(), source })
    }
}

#[derive(Default)]
struct Reader {
    corpus: Corpus,
    /// By label in lower case.
    classes: HashMap<String, usize>,
    /// How many labels a header named. A number below it is an index into them.
    named: usize,
}

impl Reader {
    fn add_header(&mut self, value: Value) -> Result<(), String> {
        let header: Header = serde_json::from_value(value).map_err(|error| error.to_string())?;
        if self.corpus.labels.is_empty() {
            self.corpus.source = header.source;
            header.labels.iter().try_for_each(|label| self.class(label).map(drop))?;
            self.named = self.corpus.labels.len();
        } else if header.source != self.corpus.source {
            return Err("the lines above it came from another model, gradient or pooling".into());
        }
        Ok(())
    }

    fn add_row(&mut self, value: Value) -> Result<(), String> {
        if !value.is_object() {
            return Err("it is not a JSON object".into());
        }
        let row: Row = serde_json::from_value(value).map_err(|error| error.to_string())?;
        let Row { words, importances, .. } = row;
        if words.len() != importances.len() {
            return Err(format!(
                "it has {} words and {} importances",
                words.len(),
                importances.len()
            ));
        }
        if !importances.iter().all(|importance| importance.is_finite()) {
            return Err("an importance is too large for a 32-bit float".into());
        }
        let split = match row.split.as_deref().map(str::trim) {
            None => Split::Train,
            Some(name) => (Split::ALL.into_iter())
                .find(|split| split.name().eq_ignore_ascii_case(name))
                .ok_or(format!("its split is {name:?}, not train, validation or test"))?,
        };
        let class = match &row.prediction {
            Value::String(label) if !label.trim().is_empty() => self.class(label.trim())?,
            Value::Bool(label) => self.class(&label.to_string())?,
            Value::Number(number) => match number.as_f64().filter(|index| index.fract() == 0.0) {
                Some(index) if (0.0..self.named as f64).contains(&index) => index as usize,
                Some(index) => self.class(&index.to_string())?,
                None => return Err(format!("its prediction is {number}, not a label or an index")),
            },
            _ => return Err("its prediction is not a label or an index".into()),
        };
        let text = row.text.unwrap_or_else(|| words.join(" "));
        self.corpus.examples.push(Example { split, text, words, importances, class });
        Ok(())
    }

    fn class(&mut self, label: &str) -> Result<usize, String> {
        let labels = &mut self.corpus.labels;
        let class = *self.classes.entry(label.to_lowercase()).or_insert_with(|| {
            labels.push(label.to_owned());
            labels.len() - 1
        });
        if class < MOST_LABELS {
            Ok(class)
        } else {
            Err(format!("the file has more than {MOST_LABELS} different predictions"))
        }
    }
}

/// serde_json's own message would speak of line 1.
fn not_json(error: &serde_json::Error) -> String {
    format!("it is not one whole JSON value (see column {}; NaN is not JSON)", error.column())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROW: &str = r#"{"words": ["dull"], "importances": [1], "prediction": "No"}"#;

    fn load(bytes: impl AsRef<[u8]>) -> Result<Corpus, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        Corpus::load(file.path())
    }

    #[test]
    fn version_1_loads_and_is_the_same_after_saving() {
        let corpus = load(include_bytes!("../fixtures/v1.saliency.jsonl")).unwrap();
        let rows: Vec<_> = corpus.examples.iter().map(|text| (text.split, text.class)).collect();
        assert_eq!(rows, [(Split::Train, 1), (Split::Validation, 0), (Split::Test, 1)]);
        assert_eq!(corpus.examples[1].text, "not good");
        assert_eq!(corpus.source.as_ref().unwrap().model, "example/model");

        let folder = tempfile::tempdir().unwrap();
        corpus.save(&folder.path().join("saved.jsonl"), &Readers::ANYONE).unwrap();
        assert_eq!(Corpus::load(&folder.path().join("saved.jsonl")).unwrap(), corpus);
    }

    #[test]
    fn windows_encodings_blank_lines_and_letter_case_change_nothing() {
        let clean = load(format!("{ROW}\n{ROW}\n")).unwrap();
        let untidy = format!("\u{feff}{ROW}\r\n\r\n{}", ROW.replace("No", "NO"));
        assert_eq!(load(&untidy).unwrap(), clean);
        let utf16: Vec<u8> = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(load(utf16).unwrap(), clean);
    }

    #[test]
    fn a_bad_line_is_named_with_its_fault() {
        for (from, to, fault) in [
            ("[1]", "[1, 2]", "1 words and 2 importances"),
            ("[1]", "[NaN]", "NaN is not JSON"),
            ("[1]", "[1e60]", "too large"),
            ("\"No\"", "0.93", "0.93, not a label"),
            ("prediction", "label", "missing field `prediction`"),
            ("{", "{\"split\": \"dev\", ", "\"dev\", not train"),
        ] {
            let message =
                load(format!("{ROW}\n{}", ROW.replace(from, to))).unwrap_err().to_string();
            assert!(message.contains("line 2") && message.contains(fault), "{message}");
        }
    }
}
