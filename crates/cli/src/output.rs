//! What commands share in writing: paths checked early, and text that is safe in a terminal.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use emb_gam_cascade::certificate::path_beside;
use emb_gam_core::{Dictionary, Readers};
pub(crate) use emb_gam_pages::thousands;
use serde::{Serialize, Serializer};

/// Fails now if `path` could not be written later, or if writing it would destroy an input.
pub(crate) fn check_writable(flag: &str, path: &Path, inputs: &[&Path]) -> anyhow::Result<()> {
    let shown = path.display();
    let names_a_folder = path.is_dir() || path.to_string_lossy().ends_with('/');
    ensure!(!names_a_folder, "{flag} {shown} is a folder; name a file in it");
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    ensure!(
        !inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == target)),
        "{flag} {shown} would overwrite a file that this command reads; choose another name"
    );
    if target.exists() && !target.is_file() {
        return Ok(()); // A pipe or a device is written in place.
    }
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    tempfile::tempfile_in(folder)
        .with_context(|| format!("{flag} {shown}: cannot write in {}", folder.display()))?;
    Ok(())
}

/// Those who can read all of a command's inputs.
pub(crate) fn readers_of<P: AsRef<Path>>(inputs: impl IntoIterator<Item = P>) -> Readers {
    inputs.into_iter().map(Readers::of).fold(Readers::ANYONE, Readers::and)
}

/// A dictionary that has a certificate is kept under another name, since routers may need it.
pub(crate) fn save_dictionary(
    dictionary: &Dictionary,
    path: &Path,
    readers: &Readers,
) -> anyhow::Result<()> {
    let certified = path_beside(path).exists().then(|| Dictionary::load(path).ok()).flatten();
    if let Some(old) = certified.filter(|old| old.version() != dictionary.version()) {
        let kept = path.with_extension(format!("{}.egam", old.version()));
        old.save(&kept, &Readers::of(path))?;
        eprintln!(
            "warning: {} replaces a certified dictionary, which is kept as {}; a router that \
             requires a certificate refuses the new one until `emb-gam tune --config` has \
             certified it",
            path.display(),
            kept.display()
        );
    }
    Ok(dictionary.save(path, readers)?)
}

/// One line of JSON. A closed pipe stays an I/O error, which `main` forgives.
pub(crate) fn write_json(out: &mut impl Write, value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(out, "{}", serde_json::to_string(value)?)?)
}

/// Spells out what would move the cursor, start an escape sequence or reorder the line.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// A JSON object from each label to its value.
pub(crate) struct ByLabel<'a, T>(pub(crate) &'a [String], pub(crate) &'a [T]);

impl<T: Serialize> Serialize for ByLabel<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(self.1))
    }
}
