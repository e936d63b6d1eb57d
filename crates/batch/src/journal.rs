//! The answers of an unfinished job, beside its output.
//!
//! A resumed job reads its input and writes its output from the start, and takes from here what it
//! need not ask again. So it works for any format and for a pipe, and gives the same bytes.
//!
//! The file is a line that names the cascade, then a record for each text: a checksum of the text
//! and the rest of the record, the confidence, the route, whether the text was cut, and the label
//! after its length. A multi-label answer's list follows the label as JSON, after a zero byte. The
//! checksum tells a changed input or a torn write, so nothing is synced.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use emb_gam_core::Readers;

use crate::Brief;
use crate::brief::{ROUTES, route_number};

const MAGIC: &str = "emb-gam answers 1 ";
const CHECKSUM_BYTES: usize = 4;
const FIXED_BYTES: usize = CHECKSUM_BYTES + 8;

pub(crate) struct Journal {
    path: PathBuf,
    file: BufReader<File>,
    /// The bytes up to the end of the last good record.
    length: u64,
    header_length: u64,
    is_replaying: bool,
    /// Records that wait for [`Self::flush`].
    unwritten: Vec<u8>,
}

impl Journal {
    pub(crate) fn open(
        output: &Path,
        readers: &Readers,
        identity: &str,
        resume: bool,
    ) -> anyhow::Result<Self> {
        let mut path = output.as_os_str().to_owned();
        path.push(".resume");
        let path = PathBuf::from(path);
        let shown = path.display();
        let file = readers.open(&path, File::options().read(true).append(true).create(true));
        let file = file.with_context(|| format!("cannot open {shown}"))?;
        // A file system without locks is no reason to stop.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!(
                "another job is writing {}; wait for it, or choose another --output",
                output.display()
            );
        }
        let (header, mut found) = (format!("{MAGIC}{}\n", identity.escape_debug()), Vec::new());
        let mut file = BufReader::new(file);
        file.by_ref().take((2 * header.len()) as u64).read_until(b'\n', &mut found)?;
        let is_ours = found.iter().zip(b"emb-gam answers ").all(|(one, other)| one == other);
        ensure!(
            is_ours,
            "{shown} is in the way of this job's answers; move it, or choose another --output"
        );
        let is_replaying = resume && found == header.as_bytes();
        ensure!(
            !resume || header.as_bytes().starts_with(&found),
            "{shown} holds the answers of another cascade, threshold or release; pass what the first \
             run had, or leave out --resume to start again"
        );
        if !is_replaying {
            file.get_ref().set_len(0)?;
            file.get_mut()
                .write_all(header.as_bytes())
                .with_context(|| format!("cannot write {shown}"))?;
        }
        let length = header.len() as u64;
        Ok(Self { path, file, length, header_length: length, is_replaying, unwritten: Vec::new() })
    }

    /// The earlier answer to the next text. After the first `None` there are no more.
    pub(crate) fn replay(&mut self, text: &str) -> anyhow::Result<Option<Brief>> {
        if !self.is_replaying {
            return Ok(None);
        }
        let found = self.read(text).or_else(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Ok(None),
            _ => Err(error),
        });
        let found = found.with_context(|| format!("cannot read {}", self.path.display()))?;
        if found.is_none() {
            self.is_replaying = false;
            self.file.get_ref().set_len(self.length)?;
            self.file.seek(SeekFrom::End(0))?;
        }
        Ok(found)
    }

    fn read(&mut self, text: &str) -> io::Result<Option<Brief>> {
        let mut record = vec![0; FIXED_BYTES];
        self.file.read_exact(&mut record)?;
        let [.., a, b, c, d, route, truncated, low, high] = record[..] else { unreachable!() };
        record.resize(FIXED_BYTES + usize::from(u16::from_le_bytes([low, high])), 0);
        self.file.read_exact(&mut record[FIXED_BYTES..])?;
        if record[..CHECKSUM_BYTES] != checksum(text, &record[CHECKSUM_BYTES..]) {
            return Ok(None);
        }
        let bytes = record.len() as u64;
        let label = String::from_utf8(record.split_off(FIXED_BYTES)).ok();
        Ok(label.zip(ROUTES.get(usize::from(route))).map(|(mut label, &route)| {
            self.length += bytes;
            let list = label.rsplit_once('\0').and_then(|(top, list)| {
                Some((top.len(), serde_json::from_str::<Vec<String>>(list).ok()?))
            });
            let (end, labels) = list.unzip();
            label.truncate(end.unwrap_or(label.len()));
            Brief {
                label,
                labels,
                confidence: f32::from_le_bytes([a, b, c, d]),
                route,
                truncated: truncated != 0,
            }
        }))
    }

    pub(crate) fn add(&mut self, text: &str, brief: &Brief) -> anyhow::Result<()> {
        let list = brief.labels.as_ref().map(serde_json::to_string).transpose()?;
        let list = list.map(|list| format!("\0{list}")).unwrap_or_default();
        let label_bytes =
            u16::try_from(brief.label.len() + list.len()).context("a label has over 64 KiB")?;
        let (start, out) = (self.unwritten.len(), &mut self.unwritten);
        out.extend([0; CHECKSUM_BYTES]);
        out.extend(brief.confidence.to_le_bytes());
        out.extend([route_number(brief.route) as u8, brief.truncated.into()]);
        out.extend(label_bytes.to_le_bytes());
        out.extend(brief.label.as_bytes());
        out.extend(list.as_bytes());
        let (place, rest) = out[start..].split_at_mut(CHECKSUM_BYTES);
        place.copy_from_slice(&checksum(text, rest));
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> anyhow::Result<()> {
        let written = self.file.get_mut().write_all(&self.unwritten);
        self.length += self.unwritten.len() as u64;
        self.unwritten.clear();
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub(crate) fn has_answers(&self) -> bool {
        self.is_replaying || self.length > self.header_length
    }

    pub(crate) fn remove(self) {
        // One that stays does no harm.
        let _ = std::fs::remove_file(&self.path);
    }
}

fn checksum(text: &str, record: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new_with_initial(text.len() as u32);
    hasher.update(text.as_bytes());
    hasher.update(record);
    hasher.finalize().to_le_bytes()
}
