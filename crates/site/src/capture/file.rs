//! A JSON Lines file of the latest rows, which routers and a learner may share.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use anyhow::Context;

use crate::stamp::Stamp;

pub struct LatestRows {
    pub path: PathBuf,
    pub max_bytes: u64,
}

/// Reads a file again only when it has changed, so that an idle router reads nothing.
#[derive(Default)]
pub(crate) struct RowCount(Option<(Stamp, usize)>);

impl RowCount {
    pub(crate) fn of(&mut self, file: &LatestRows) -> anyhow::Result<usize> {
        let stamp = Stamp::of(&file.path);
        if let Some((_, rows)) = self.0.filter(|(then, _)| *then == stamp) {
            return Ok(rows);
        }
        Ok(self.0.insert((stamp, count_lines(&file.read()?) as usize)).1)
    }
}

impl LatestRows {
    /// Drops the older half if there is no room. Returns the bytes of `lines` that were written:
    /// all, unless they alone are more than the file may hold.
    pub fn append(&self, lines: &[u8]) -> anyhow::Result<usize> {
        self.with_lock(|file| self.append_to(file, lines))
    }

    fn append_to(&self, mut file: File, lines: &[u8]) -> io::Result<usize> {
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
        self.replace(latest.chain(lines)).map(|()| lines.len())
    }

    /// For rows that must not be lost: it drops none to make room, and waits for the disk. Gives the
    /// file's stamps from just before and just after.
    pub(crate) fn append_for_good(&self, lines: &[u8]) -> anyhow::Result<[Stamp; 2]> {
        self.with_lock(|mut file| {
            let (before, size, mut last) = (Stamp::of(&self.path), file.metadata()?.len(), [b'\n']);
            if size + lines.len() as u64 > self.max_bytes {
                return Err(io::Error::other("it has no room for these; raise capture.max_bytes"));
            }
            file.read_at(&mut last, size.saturating_sub(1))?;
            // A crash may have left half a row.
            let lines = [if last == [b'\n'] { &[][..] } else { b"\n" }, lines].concat();
            file.write_all(&lines)
                .and_then(|()| file.sync_data())
                .inspect_err(|_| drop(file.set_len(size)))?;
            Ok([before, Stamp::of(&self.path)])
        })
    }

    /// Past half of its room, it may drop rows as fast as they come.
    pub(crate) fn is_nearly_full(&self) -> bool {
        self.path.metadata().is_ok_and(|found| found.len() > self.max_bytes / 2)
    }

    /// Makes no file.
    pub(crate) fn read_if_there(&self) -> anyhow::Result<Vec<u8>> {
        if self.path.exists() { self.read() } else { Ok(Vec::new()) }
    }

    pub fn read(&self) -> anyhow::Result<Vec<u8>> {
        let mut lines = Vec::new();
        self.with_lock(|mut file| file.read_to_end(&mut lines))?;
        Ok(lines)
    }

    /// Takes out `lines`, which were read from it earlier, and leaves those that have come since.
    pub fn remove(&self, lines: &[u8]) -> anyhow::Result<()> {
        let mut copies = HashMap::<&[u8], usize>::new();
        each_line(lines).for_each(|line| *copies.entry(line).or_default() += 1);
        self.retain(|line| {
            copies.get_mut(line).filter(|left| **left > 0).map(|left| *left -= 1).is_none()
        })
    }

    pub fn retain(&self, mut keep: impl FnMut(&[u8]) -> bool) -> anyhow::Result<()> {
        self.with_lock(|mut file| {
            let mut lines = Vec::new();
            file.read_to_end(&mut lines)?;
            let kept = each_line(&lines).filter(|line| keep(line)).collect::<Vec<_>>().concat();
            if kept.len() < lines.len() { self.replace(&kept[..]) } else { Ok(()) }
        })
    }

    /// Gives `take` the first lines, until it has had enough.
    pub(super) fn first(&self, mut take: impl FnMut(&[u8]) -> bool) -> anyhow::Result<()> {
        self.with_lock(|file| {
            BufReader::new(file)
                .split(b'\n')
                .find(|it| it.as_ref().map_or(true, |line| take(line)))
                .transpose()
                .map(drop)
        })
    }

    /// Says how many rows it had.
    pub(super) fn delete(&self) -> anyhow::Result<u64> {
        self.with_lock(|file| {
            let rows = BufReader::new(&file).split(b'\n').count() as u64;
            std::fs::remove_file(&self.path).map(|()| rows)
        })
    }

    /// By a new file, so that a reader that takes no lock sees the old rows or the new.
    fn replace(&self, mut lines: impl Read) -> io::Result<()> {
        let mut next = emb_gam_core::Readers::ANYONE.create(&self.path)?;
        io::copy(&mut lines, &mut next)?;
        next.commit()
    }

    fn with_lock<T>(&self, work: impl FnOnce(File) -> io::Result<T>) -> anyhow::Result<T> {
        self.locked().and_then(work).with_context(|| format!("cannot use {}", self.path.display()))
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

fn each_line(lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    lines.split_inclusive(|&byte| byte == b'\n')
}

pub fn count_lines(lines: &[u8]) -> u64 {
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

    #[test]
    fn removing_what_was_read_leaves_later_copies_of_it() {
        let folder = tempfile::tempdir().unwrap();
        let file = LatestRows { path: folder.path().join("rows"), max_bytes: 200 };
        file.append(b"a\nb\n").unwrap();
        let taken = file.read().unwrap();
        file.append(b"a\nc\n").unwrap();
        file.remove(&taken).unwrap();
        assert_eq!(file.read().unwrap(), b"a\nc\n");
        assert_eq!(file.path.metadata().unwrap().mode() & 0o077, 0);
    }
}
