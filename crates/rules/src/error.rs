use std::path::PathBuf;

use crate::corpus::FEWEST_TEXTS;

/// Why rules could not be learned, read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: std::io::Error },

    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: std::io::Error },

    #[error("{} is not a usable rule list: {reason}; `emb-gam rules` writes one", path.display())]
    BadRuleFile { path: PathBuf, reason: String },

    #[error(
        "{} has format version {found}, and this emb-gam reads version {known}; upgrade emb-gam",
        path.display()
    )]
    UnknownVersion { path: PathBuf, found: u64, known: u64 },

    #[error(
        "{}, line {line}: {reason}; each line should be like \
         {{\"words\": [\"dull\", \"plot\"], \"importances\": [0.9, 0.1], \"prediction\": \"negative\"}}",
        path.display()
    )]
    BadSaliency { path: PathBuf, line: usize, reason: String },

    #[error("{name} must be {range}")]
    BadSetting { name: &'static str, range: &'static str },

    #[error(
        "there are {found} different training texts, and rules need at least {FEWEST_TEXTS}; \
         a few thousand give good ones"
    )]
    TooFewTexts { found: usize },

    #[error(
        "the answer is {label:?} for every training text, so there is nothing for rules to tell \
         apart; give more varied texts"
    )]
    OneAnswer { label: String },
}
