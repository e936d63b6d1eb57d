use std::io::{self, Write};
use std::path::Path;

/// Replaces the file at `path` in one step: a reader, or a crash, sees the old bytes or the new.
///
/// A link is followed, and a file that was there keeps its permissions.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
    let path = path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().to_owned());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A rename would replace a pipe or a device such as /dev/stdout.
        return std::fs::write(&path, bytes);
    }
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)] // Temporary files are private by default; this leaves it to the umask.
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(folder.unwrap_or(Path::new(".")))?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
