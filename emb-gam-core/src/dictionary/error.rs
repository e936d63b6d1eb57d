use std::io;
use std::path::PathBuf;

use super::{FORMAT, MAX_CLASSES, MAX_ORDER, MAX_WEIGHT};

#[derive(Debug, thiserror::Error)]
pub enum DictionaryError {
    #[error("cannot read the dictionary {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write the dictionary {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    InFile { path: PathBuf, cause: Box<DictionaryError> },
    #[error("not an emb-gam dictionary; make one with `emb-gam fit`")]
    NotADictionary,
    #[error(
        "the dictionary has format version {0}, newer than this program's {FORMAT}; upgrade emb-gam"
    )]
    Newer(u32),
    #[error("the dictionary is cut short (truncated); copy or fit it again")]
    Truncated,
    #[error("the dictionary is corrupt ({0}); copy or fit it again")]
    Corrupt(String),
    #[error("a dictionary needs 2 to {MAX_CLASSES} labels, all different, not {0:?}")]
    Labels(Vec<String>),
    #[error("{0:?} is not an n-gram of 1 to {MAX_ORDER} words")]
    Ngram(String),
    #[error("{ngram:?} needs {classes} weights, one per label, each within ±{MAX_WEIGHT}")]
    Weights { ngram: String, classes: usize },
    #[error("the scope {name:?} {problem}")]
    Scope { name: String, problem: String },
}
