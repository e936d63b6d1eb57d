use emb_gam_core::labels::{as_integer, same};

use crate::ReadOptions;
use crate::error::Place;

/// A file's rows, in order.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub texts: Vec<String>,
    /// One per text, as the file spells them, and empty where a row has none.
    pub labels: Option<Vec<String>>,
    /// What the user should be told about how the file was read.
    pub notes: Vec<String>,
    pub(crate) source: String,
    pub(crate) places: Vec<Place>,
    pub(crate) column_names: Vec<String>,
    /// The names that a Parquet file gives to its label numbers.
    pub(crate) class_names: Vec<String>,
    pub(crate) first_index: Option<i64>,
}

impl Table {
    /// The file's name, for messages.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The texts, as models take them.
    pub fn text_refs(&self) -> Vec<&str> {
        self.texts.iter().map(String::as_str).collect()
    }

    pub(crate) fn push(&mut self, place: Place, text: String, label: &str) {
        self.places.push(place);
        self.texts.push(text);
        self.labels.get_or_insert_default().push(label.trim().to_owned());
    }

    pub(crate) fn finish(mut self, source: String, options: &ReadOptions) -> Self {
        for label in self.labels.iter_mut().flatten() {
            if let Some((_, to)) = options.label_map.iter().find(|map| same(&map.0, label)) {
                label.clone_from(to);
            }
        }
        // Hugging Face hides a test split's labels as -1.
        let hidden = |label: &String| label.is_empty() || as_integer(label) == Some(-1);
        self.labels.take_if(|labels| labels.iter().all(hidden));
        // Whoever maps labels to numbers means the model's own.
        let mapped = options.label_map.iter().any(|(_, to)| as_integer(to).is_some());
        Self { source, first_index: options.first_index.or(mapped.then_some(0)), ..self }
    }
}
