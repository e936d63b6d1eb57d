use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

/// Replaces the file at `path` in one step: a reader, or a crash, sees the old bytes or the new.
///
/// A link is followed, and a file that was there keeps its permissions.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
    let mut file = AtomicFile::create(path.as_ref())?;
    file.write_all(bytes)?;
    file.commit()
}

/// [`write_atomically`], a piece at a time. Dropped before its commit, it leaves nothing.
#[doc(hidden)]
pub struct AtomicFile {
    file: File,
    target: PathBuf,
    draft: Draft,
}

enum Draft {
    /// A rename would replace a pipe or a device such as /dev/stdout.
    InPlace,
    Named(TempPath),
    /// It gets a name only when it is whole, so that not even `kill -9` leaves a part behind.
    #[cfg(target_os = "linux")]
    Unnamed,
}

impl AtomicFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let old = target.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(Self { file: File::create(&target)?, target, draft: Draft::InPlace });
        }
        let (file, draft) = draft_in(folder_of(&target))?;
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        Ok(Self { file, target, draft })
    }

    pub fn commit(self) -> io::Result<()> {
        let folder = folder_of(&self.target);
        let named = match self.draft {
            Draft::InPlace => return Ok(()),
            Draft::Named(path) => self.file.sync_all().map(|()| path)?,
            #[cfg(target_os = "linux")]
            Draft::Unnamed => {
                self.file.sync_all().and_then(|()| unnamed::name(&self.file, folder))?
            }
        };
        named.persist(&self.target)?;
        // This makes the rename outlast a power cut. Not every system can sync a folder.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn draft_in(folder: &Path) -> io::Result<(File, Draft)> {
    #[cfg(target_os = "linux")]
    if let Some(file) = unnamed::create(folder) {
        return Ok((file, Draft::Unnamed));
    }
    let mut builder = Builder::new();
    #[cfg(unix)] // Temporary files are private by default; this leaves it to the umask.
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let (file, path) = builder.tempfile_in(folder)?.into_parts();
    Ok((file, Draft::Named(path)))
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    use super::*;

    /// `None` on a file system that has no such files, or without the /proc that names them.
    pub(super) fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub(super) fn name(file: &File, folder: &Path) -> io::Result<TempPath> {
        let link = |path: &Path| Ok(linkat(CWD, handle(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?);
        Ok(Builder::new().make_in(folder, link)?.into_temp_path())
    }

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_shows_before_the_commit() {
        let folder = tempfile::tempdir().unwrap();
        let (path, files) = (folder.path().join("a"), || folder.path().read_dir().unwrap().count());
        write_atomically(&path, b"old").unwrap();
        let mut file = AtomicFile::create(&path).unwrap();
        file.write_all(b"new").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        assert_eq!(files(), if matches!(file.draft, Draft::Named(_)) { 2 } else { 1 });
        file.commit().unwrap();
        assert_eq!((std::fs::read(&path).unwrap(), files()), (b"new".to_vec(), 1));
    }
}
