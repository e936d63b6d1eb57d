//! The teacher's answers in an unfinished job, found by their texts.
//!
//! The journal goes by position, so it loses all that follows a changed row, and has no place for
//! a row that is asked again. Here each record comes after a hash of its text.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use emb_gam_core::Readers;
use sha2::{Digest, Sha256};

use crate::{Brief, record};

type Key = [u8; 12];

pub(crate) struct Paid<'a> {
    path: PathBuf,
    readers: &'a Readers,
    /// Only those of earlier runs, so that an unbroken job's memory does not grow.
    earlier: HashMap<Key, Brief>,
}

impl<'a> Paid<'a> {
    pub(crate) fn beside(output: &Path, readers: &'a Readers) -> Self {
        let path = output.with_added_extension("resume.teacher");
        Self { path, readers, earlier: HashMap::new() }
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Needs the journal's lock, since it cuts off a torn record.
    pub(crate) fn load(&mut self) -> anyhow::Result<()> {
        if !self.exists() {
            return Ok(());
        }
        let (mut file, mut key, mut length) = (BufReader::new(self.open()?), Key::default(), 0);
        while record::fill(&mut file, &mut key)?
            && let Some((brief, bytes)) = record::read(&mut file, &key)?
        {
            length += key.len() as u64 + bytes;
            self.earlier.insert(key, brief);
        }
        Ok(file.get_ref().set_len(length)?)
    }

    pub(crate) fn get(&self, text: &str) -> Option<Brief> {
        (!self.earlier.is_empty()).then(|| self.earlier.get(&key(text)).cloned())?
    }

    /// Keeps those of the answers that the teacher gave.
    pub(crate) fn add(&self, texts: &[&str], briefs: &[Brief]) -> anyhow::Result<()> {
        let mut records = Vec::new();
        for (text, brief) in texts.iter().zip(briefs).filter(|(_, brief)| brief.is_teachers()) {
            let key = key(text);
            records.extend(key);
            record::write(&mut records, &key, brief)?;
        }
        if records.is_empty() {
            return Ok(());
        }
        let written = self.open()?.write_all(&records);
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub(crate) fn remove(&self) -> anyhow::Result<()> {
        let removed = if self.exists() { std::fs::remove_file(&self.path) } else { Ok(()) };
        removed.with_context(|| format!("cannot remove {}", self.path.display()))
    }

    fn open(&self) -> anyhow::Result<File> {
        let file =
            self.readers.open(&self.path, File::options().read(true).append(true).create(true));
        file.with_context(|| format!("cannot open {}", self.path.display()))
    }
}

fn key(text: &str) -> Key {
    *Sha256::digest(text).first_chunk().expect("a digest has 32 bytes")
}
