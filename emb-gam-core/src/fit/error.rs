use std::io;
use std::path::PathBuf;

use crate::DictionaryError;
use crate::model::ModelError;

#[derive(Debug, thiserror::Error)]
pub enum FitError {
    #[error("cancelled")]
    Cancelled,
    #[error("the model failed: {0}")]
    Model(ModelError),
    #[error("cannot use the embedding cache {}: {cause}; choose another cache folder", path.display())]
    Cache { path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Data(String),
    #[error(transparent)]
    Dictionary(#[from] DictionaryError),
}
