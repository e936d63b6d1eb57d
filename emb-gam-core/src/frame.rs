//! What every binary file of ours is wrapped in: a fixed header, then a deflated body.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

const MAGIC_BYTES: usize = 8;
/// The magic, then the format, the stored body's length and checksum, and the inflated length.
const HEADER_BYTES: usize = MAGIC_BYTES + 4 * 4;
/// With each body's own limits, this bounds what a hostile file can make us allocate.
pub const MAX_BODY_BYTES: usize = 1 << 29;

pub struct Frame {
    pub magic: &'static [u8; MAGIC_BYTES],
    pub format: u32,
}

#[derive(Debug)]
pub enum Fault {
    OtherKind,
    Newer(u32),
    Truncated,
    Corrupt(&'static str),
}

impl Frame {
    /// Reads the magic first, so that a wrong path to something huge fails at once.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        (&mut file).take(MAGIC_BYTES as u64).read_to_end(&mut bytes)?;
        if bytes == self.magic {
            file.take((HEADER_BYTES + MAX_BODY_BYTES) as u64).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    pub fn wrap(&self, body: &[u8]) -> Vec<u8> {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
        let stored = encoder.write_all(body).and_then(|()| encoder.finish());
        let stored = stored.expect("writing to memory cannot fail");
        let fields =
            [self.format, stored.len() as u32, crc32fast::hash(&stored), body.len() as u32];
        [self.magic, fields.map(u32::to_le_bytes).as_flattened(), &stored].concat()
    }

    pub fn unwrap(&self, bytes: &[u8]) -> Result<Vec<u8>, Fault> {
        if !bytes.starts_with(self.magic) && !self.magic.starts_with(bytes) {
            return Err(Fault::OtherKind);
        }
        let (header, stored) = bytes.split_at_checked(HEADER_BYTES).ok_or(Fault::Truncated)?;
        let (fields, _) = header[MAGIC_BYTES..].as_chunks();
        let [format, stored_bytes, checksum, body_bytes] =
            std::array::from_fn(|field| u32::from_le_bytes(fields[field]));
        if format > self.format {
            return Err(Fault::Newer(format));
        }
        if stored.len() < stored_bytes as usize {
            return Err(Fault::Truncated);
        }
        if stored.len() > stored_bytes as usize || crc32fast::hash(stored) != checksum {
            return Err(Fault::Corrupt("its checksum does not match"));
        }
        if format == 0 || body_bytes as usize > MAX_BODY_BYTES {
            return Err(Fault::Corrupt("its header is impossible"));
        }
        let mut body = Vec::new();
        let inflated =
            DeflateDecoder::new(stored).take(u64::from(body_bytes) + 1).read_to_end(&mut body);
        if inflated.ok() != Some(body_bytes as usize) {
            return Err(Fault::Corrupt("its body does not inflate to the stated length"));
        }
        Ok(body)
    }
}

/// A body's version, as eight hex digits.
pub fn checksum_text(body: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(body))
}
