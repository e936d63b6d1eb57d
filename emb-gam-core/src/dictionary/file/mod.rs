//! The `.egam` file: a fixed header, then a deflated body. docs/formats.md has the layout.

mod body;
mod bytes;

use std::path::Path;

use super::{Dictionary, DictionaryError, FORMAT};
use crate::Readers;
use crate::frame::{Fault, Frame, MAX_BODY_BYTES, checksum_text};
use crate::head::Head;

const FRAME: Frame = Frame { magic: b"EMB-GAM\n", format: FORMAT };

impl Dictionary {
    pub fn load(path: impl AsRef<Path>) -> Result<Self, DictionaryError> {
        let path = path.as_ref();
        let bytes =
            FRAME.read(path).map_err(|cause| DictionaryError::Read { path: path.into(), cause })?;
        Self::from_bytes(&bytes)
            .map_err(|cause| DictionaryError::InFile { path: path.into(), cause: cause.into() })
    }

    /// Writes the file atomically.
    pub fn save(&self, path: impl AsRef<Path>, readers: &Readers) -> Result<(), DictionaryError> {
        let path = path.as_ref();
        let failed = |cause| DictionaryError::Write { path: path.into(), cause };
        let body = body::encode(self);
        if body.len() > MAX_BODY_BYTES || !body::fits(self.nodes.len(), self.labels.len()) {
            return Err(failed(std::io::Error::other("too large; fit with a higher --min-count")));
        }
        readers.write(path, &wrap(&body, self.head)).map_err(failed)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        wrap(&body::encode(self), self.head)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DictionaryError> {
        let body = unwrap(bytes)?;
        let dictionary = body::decode(&body).map_err(DictionaryError::Corrupt)?;
        dictionary.version.get_or_init(|| checksum_text(&body));
        Ok(dictionary)
    }
}

pub(super) fn version_of(dictionary: &Dictionary) -> String {
    checksum_text(&body::encode(dictionary))
}

pub(super) fn wrap(body: &[u8], head: Head) -> Vec<u8> {
    Frame { format: if head.is_single() { 1 } else { FORMAT }, ..FRAME }.wrap(body)
}

pub(super) fn unwrap(bytes: &[u8]) -> Result<Vec<u8>, DictionaryError> {
    FRAME.unwrap(bytes).map_err(|fault| match fault {
        Fault::OtherKind => DictionaryError::NotADictionary,
        Fault::Newer(format) => DictionaryError::Newer(format),
        Fault::Truncated => DictionaryError::Truncated,
        Fault::Corrupt(problem) => DictionaryError::Corrupt(problem.to_owned()),
    })
}
