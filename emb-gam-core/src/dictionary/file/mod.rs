//! The `.egam` file: a fixed header, then a deflated body. docs/dictionary.md has the layout.

mod body;
mod bytes;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::{Dictionary, DictionaryError};
use crate::write_atomically;

const MAGIC: &[u8; 8] = b"EMB-GAM\n";
pub(super) const FORMAT: u32 = 1;
/// The magic, then the format, the stored body's length and checksum, and the inflated length.
const HEADER_BYTES: usize = MAGIC.len() + 4 * 4;
/// With the limits in `body`, this bounds what a hostile file can make us allocate.
const MAX_BODY_BYTES: usize = 1 << 29;

impl Dictionary {
    pub fn load(path: impl AsRef<Path>) -> Result<Self, DictionaryError> {
        let path = path.as_ref();
        let read = || {
            // The magic first, so that a wrong path to something huge fails at once.
            let (mut file, mut bytes) = (File::open(path)?, Vec::new());
            (&mut file).take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
            if bytes == MAGIC {
                file.take((HEADER_BYTES + MAX_BODY_BYTES) as u64).read_to_end(&mut bytes)?;
            }
            Ok(bytes)
        };
        let bytes = read().map_err(|cause| DictionaryError::Read { path: path.into(), cause })?;
        Self::from_bytes(&bytes)
            .map_err(|cause| DictionaryError::InFile { path: path.into(), cause: cause.into() })
    }

    /// Writes the file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), DictionaryError> {
        let path = path.as_ref();
        let failed = |cause| DictionaryError::Write { path: path.into(), cause };
        let body = body::encode(self);
        if body.len() > MAX_BODY_BYTES || !body::fits(self.nodes.len(), self.labels.len()) {
            return Err(failed(std::io::Error::other("too large; fit with a higher --min-count")));
        }
        write_atomically(path, &wrap(&body)).map_err(failed)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        wrap(&body::encode(self))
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

fn checksum_text(body: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(body))
}

pub(super) fn wrap(body: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    let stored = encoder.write_all(body).and_then(|()| encoder.finish());
    let stored = stored.expect("writing to memory cannot fail");
    let fields = [FORMAT, stored.len() as u32, crc32fast::hash(&stored), body.len() as u32];
    [MAGIC, fields.map(u32::to_le_bytes).as_flattened(), &stored].concat()
}

pub(super) fn unwrap(bytes: &[u8]) -> Result<Vec<u8>, DictionaryError> {
    let corrupt = |problem: &str| Err(DictionaryError::Corrupt(problem.to_owned()));
    if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
        return Err(DictionaryError::NotADictionary);
    }
    let (header, stored) =
        bytes.split_at_checked(HEADER_BYTES).ok_or(DictionaryError::Truncated)?;
    let (fields, _) = header[MAGIC.len()..].as_chunks();
    let [format, stored_bytes, checksum, body_bytes] =
        std::array::from_fn(|field| u32::from_le_bytes(fields[field]));
    if format > FORMAT {
        return Err(DictionaryError::Newer(format));
    }
    if stored.len() < stored_bytes as usize {
        return Err(DictionaryError::Truncated);
    }
    if stored.len() > stored_bytes as usize || crc32fast::hash(stored) != checksum {
        return corrupt("its checksum does not match");
    }
    if format == 0 || body_bytes as usize > MAX_BODY_BYTES {
        return corrupt("its header is impossible");
    }
    let mut body = Vec::new();
    let inflated =
        DeflateDecoder::new(stored).take(u64::from(body_bytes) + 1).read_to_end(&mut body);
    if inflated.ok() != Some(body_bytes as usize) {
        return corrupt("its body does not inflate to the stated length");
    }
    Ok(body)
}
