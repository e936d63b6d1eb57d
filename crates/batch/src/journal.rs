//! The answers of an unfinished job, beside its output.
//!
//! A resumed job reads its input and writes its output from the start, and takes from here what it
//! need not ask again. So it works for any format and for a pipe, and gives the same bytes.
//!
//! The file is a line that names the cascade, then a record for each text, in order.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use emb_gam_core::Readers;

use crate::{Brief, record};

const MAGIC: &str = "emb-gam answers 1 ";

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
    /// One of another cascade is refused if it `must_match`, and else replaced.
    pub(crate) fn open(
        output: &Path,
        readers: &Readers,
        identity: &str,
        must_match: bool,
    ) -> anyhow::Result<Self> {
        let path = output.with_added_extension("resume");
        let shown = path.display();
        let file = readers.open(&path, File::options().read(true).append(true).create(true));
        let file = file.with_context(|| format!("cannot open {shown}"))?;
        // A file system without locks is no reason to stop.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!(
                "another job is writing {}; wait for it, or choose another output",
                output.display()
            );
        }
        let (header, mut found) = (format!("{MAGIC}{}\n", identity.escape_debug()), Vec::new());
        let mut file = BufReader::new(file);
        file.by_ref().take((2 * header.len()) as u64).read_until(b'\n', &mut found)?;
        let is_ours = found.iter().zip(b"emb-gam answers ").all(|(one, other)| one == other);
        ensure!(
            is_ours,
            "{shown} is in the way of this job's answers; move it, or choose another output"
        );
        let is_replaying = found == header.as_bytes();
        ensure!(
            !must_match || header.as_bytes().starts_with(&found),
            "{shown} holds the answers of another cascade, threshold or release; run the job as it \
             was first run, or delete {shown}* to start again"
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
        let found = record::read(&mut self.file, text.as_bytes());
        let found = found.with_context(|| format!("cannot read {}", self.path.display()))?;
        let Some((brief, bytes)) = found else {
            self.is_replaying = false;
            self.file.get_ref().set_len(self.length)?;
            self.file.seek(SeekFrom::End(0))?;
            return Ok(None);
        };
        self.length += bytes;
        Ok(Some(brief))
    }

    pub(crate) fn add(&mut self, text: &str, brief: &Brief) -> anyhow::Result<()> {
        record::write(&mut self.unwritten, text.as_bytes(), brief)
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
