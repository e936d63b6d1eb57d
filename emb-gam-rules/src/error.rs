use std::path::PathBuf;

/// Why rules could not be learned, read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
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
}
