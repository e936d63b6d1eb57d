//! A JSON Lines file of the latest rows, which routers and a learner may share.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(crate) struct LatestRows {
    pub(crate) path: PathBuf,
    pub(crate) max_bytes: u64,
}

impl LatestRows {
    /// Drops the older half if there is no room. Returns the bytes of `lines` that were written:
    /// all, unless they alone are more than the file may hold.
    pub(crate) fn append(&self, lines: &[u8]) -> io::Result<usize> {
        let mut file = self.locked()?;
        let excess = (lines.len() as u64).saturating_sub(self.max_bytes) as usize;
        let is_line_start = |at: &usize| *at == 0 || lines[at - 1] == b'\n';
        let lines = &lines[(excess..lines.len()).find(is_line_start).unwrap_or(lines.len())..];
        let size = file.metadata()?.len();
        if size + lines.len() as u64 <= self.max_bytes {
            file.write_all(lines).inspect_err(|_| drop(file.set_len(size)))?;
            return Ok(lines.len());
        }
        let kept = (self.max_bytes / 2).min(self.max_bytes - lines.len() as u64);
        file.seek(SeekFrom::Start((size - kept).saturating_sub(1)))?;
        let mut latest = BufReader::new(&file);
        latest.skip_until(b'\n')?;
        // A new file, so that a reader that takes no lock sees the old rows or the new.
        let mut next =
            tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
        io::copy(&mut latest, &mut next)?;
        next.write_all(lines)?;
        next.persist(&self.path)?;
        Ok(lines.len())
    }

    pub(crate) fn read(&self) -> io::Result<Vec<u8>> {
        let mut lines = Vec::new();
        self.locked()?.read_to_end(&mut lines)?;
        Ok(lines)
    }

    /// Empties the file, if it has this many rows; otherwise says how many it has.
    pub(crate) fn take(&self, fewest: usize) -> io::Result<Result<Vec<u8>, usize>> {
        let (mut file, mut lines) = (self.locked()?, Vec::new());
        file.read_to_end(&mut lines)?;
        match count_lines(&lines) as usize {
            rows if rows < fewest => Ok(Err(rows)),
            _ => file.set_len(0).map(|()| Ok(lines)),
        }
    }

    /// Opens the file anew each time, so that moving it away starts a fresh one.
    fn locked(&self) -> io::Result<File> {
        loop {
            let file = OpenOptions::new()
                .read(true)
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&self.path)?;
            file.lock()?;
            // Whoever held the lock may have replaced the file.
            if self.path.metadata().ok().map(|now| now.ino()) == Some(file.metadata()?.ino()) {
                return Ok(file);
            }
        }
    }
}

pub(super) fn count_lines(lines: &[u8]) -> u64 {
    lines.iter().filter(|&&byte| byte == b'\n').count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_always_ends_with_the_latest_whole_rows() {
        let folder = tempfile::tempdir().unwrap();
        let file = LatestRows { path: folder.path().join("rows"), max_bytes: 200 };
        let (mut random, mut all) = (fastrand::Rng::with_seed(1), String::from("\n"));
        for batch in 0..300 {
            let rows = 0..if batch % 50 == 9 { 60 } else { random.usize(1..6) };
            let lines: String = rows.map(|row| format!("{batch}.{row}\n")).collect();
            file.append(lines.as_bytes()).unwrap();
            all += &lines;
            let held = String::from_utf8(file.read().unwrap()).unwrap();
            assert!(all.ends_with(&format!("\n{held}")), "{held}");
            assert!((all.len().min(90) - 1..=200).contains(&held.len()), "{held}");
        }
    }
}
