//! Writes files whole, and for no more readers than the texts in them had.

use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

/// [`Readers::write`], for a file that holds nothing from any text.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
    Readers::ANYONE.write(path, bytes)
}

/// The most who may read a file. The umask, or the mode of a file that is replaced, can allow fewer.
#[derive(Clone, Debug)]
pub struct Readers {
    circle: Circle,
    /// Closed folders above the inputs. A file that is written inside one is behind it too.
    folders: Vec<(PathBuf, Circle)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Circle {
    Anyone,
    Group(u32),
    Owner,
}

/// The permission bits, as they stand for others.
const READ: u32 = 0o4;
const ENTER: u32 = 0o1;

impl Readers {
    pub const ANYONE: Self = Self { circle: Circle::Anyone, folders: Vec::new() };
    pub const OWNER: Self = Self { circle: Circle::Owner, folders: Vec::new() };

    /// Those who can read a file, or all that is in a folder. `-` is standard input. Nothing says
    /// who may read a pipe or a missing file, so that is the owner alone.
    pub fn of(input: impl AsRef<Path>) -> Self {
        let input = input.as_ref();
        let input = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
        Self::find(input, &mut Vec::new()).unwrap_or(Self::OWNER)
    }

    /// `seen` ends a loop of links.
    fn find(input: &Path, seen: &mut Vec<PathBuf>) -> io::Result<Self> {
        let path = input.canonicalize()?;
        let (facts, mut readers) = (path.metadata()?, Self::ANYONE);
        if facts.is_file() {
            readers.circle = Circle::of(&facts, READ);
            for folder in path.ancestors().skip(1) {
                readers.folders.push((folder.into(), Circle::of(&folder.metadata()?, ENTER)));
            }
            readers.folders.retain(|(_, circle)| *circle != Circle::Anyone);
        } else if !facts.is_dir() {
            readers = Self::OWNER;
        } else if !seen.contains(&path) {
            seen.push(path.clone());
            for entry in path.read_dir()? {
                readers = readers.and(Self::find(&entry?.path(), seen)?);
            }
        }
        Ok(readers)
    }

    /// Those who are among both.
    #[must_use]
    pub fn and(mut self, mut other: Self) -> Self {
        other.folders.retain(|folder| !self.folders.contains(folder));
        self.folders.extend(other.folders);
        Self { circle: self.circle.and(other.circle), ..self }
    }

    /// Replaces the file at `path` in one step: a reader, or a crash, sees the old bytes or the new.
    /// A link is followed.
    pub fn write(&self, path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.create(path.as_ref())?;
        file.write_all(bytes)?;
        file.commit()
    }

    /// [`Self::write`], a piece at a time.
    pub fn create(&self, path: &Path) -> io::Result<AtomicFile> {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let old = target.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(AtomicFile { file: File::create(&target)?, target, draft: Draft::InPlace });
        }
        let circle = self.circle_in(folder_of(&target))?;
        let circle = old.as_ref().map_or(circle, |old| circle.and(Circle::of(old, READ)));
        let (file, draft) = draft_in(folder_of(&target), circle.mode_of_new_file())?;
        circle.confine(&file, &old.map_or_else(|| file.metadata(), Ok)?)?;
        Ok(AtomicFile { file, target, draft })
    }

    /// Opens a file that is changed in place, and narrows its mode if it was there before.
    pub fn open(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let circle = self.circle_in(folder_of(path))?;
        let file = options.mode(circle.mode_of_new_file()).open(path)?;
        circle.confine(&file, &file.metadata()?)?;
        Ok(file)
    }

    fn circle_in(&self, folder: &Path) -> io::Result<Circle> {
        let folder = folder.canonicalize()?;
        let left_behind = self.folders.iter().filter(|(closed, _)| !folder.starts_with(closed));
        Ok(left_behind.fold(self.circle, |circle, &(_, other)| circle.and(other)))
    }
}

impl Circle {
    fn of(facts: &Metadata, bit: u32) -> Self {
        match (facts.mode() & bit, facts.mode() >> 3 & bit) {
            (0, 0) => Self::Owner,
            (0, _) => Self::Group(facts.gid()),
            _ => Self::Anyone,
        }
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Anyone, one) | (one, Self::Anyone) => one,
            _ if self == other => self,
            _ => Self::Owner,
        }
    }

    fn mask(self) -> u32 {
        match self {
            Self::Anyone => 0o777,
            Self::Group(_) => 0o770,
            Self::Owner => 0o700,
        }
    }

    fn mode_of_new_file(self) -> u32 {
        0o666 & self.mask()
    }

    /// Gives `file` the mode and the group of `model`, as far as they keep within the circle.
    fn confine(self, file: &File, model: &Metadata) -> io::Result<()> {
        let own = file.metadata()?;
        let group = if let Self::Group(group) = self { group } else { model.gid() };
        let is_in_group = own.gid() == group || fchown(file, None, Some(group)).is_ok();
        let circle = if is_in_group || self == Self::Anyone { self } else { Self::Owner };
        let mode = model.mode() & circle.mask();
        if mode == own.mode() & 0o777 {
            return Ok(());
        }
        match file.set_permissions(Permissions::from_mode(mode)) {
            // A mounted bucket has no modes, and says by other means who reads it.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(()),
            outcome => outcome,
        }
    }
}

/// Dropped before its commit, it leaves nothing.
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
    pub fn commit(self) -> io::Result<()> {
        let folder = folder_of(&self.target);
        let named = match self.draft {
            Draft::InPlace => return Ok(()),
            Draft::Named(path) => self.file.sync_all().map(|()| path)?,
            #[cfg(target_os = "linux")]
            Draft::Unnamed => {
                self.file.sync_all()?;
                // Again, since btrfs does not sync a file that has no name.
                let path = unnamed::name(&self.file, folder)?;
                self.file.sync_all().map(|()| path)?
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

fn draft_in(folder: &Path, mode: u32) -> io::Result<(File, Draft)> {
    #[cfg(target_os = "linux")]
    if let Some(file) = unnamed::create(folder, mode) {
        return Ok((file, Draft::Unnamed));
    }
    let draft = Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    let (file, path) = draft.into_parts();
    Ok((file, Draft::Named(path)))
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    use super::*;

    /// `None` on a file system that has no such files, or without the /proc that names them.
    pub(super) fn create(folder: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(mode)).ok()?);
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
        let mut file = Readers::ANYONE.create(&path).unwrap();
        file.write_all(b"new").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        assert_eq!(files(), if matches!(file.draft, Draft::Named(_)) { 2 } else { 1 });
        file.commit().unwrap();
        assert_eq!((std::fs::read(&path).unwrap(), files()), (b"new".to_vec(), 1));
    }

    fn chmod(path: &Path, mode: u32) {
        std::fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    fn mode_after(readers: &Readers, path: &Path) -> u32 {
        readers.write(path, b"text").unwrap();
        path.metadata().unwrap().mode() & 0o777
    }

    #[test]
    fn a_file_keeps_its_mode_as_far_as_its_input_allows() {
        let folder = tempfile::tempdir().unwrap();
        let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
        std::fs::write(&input, "text").unwrap();
        chmod(&input, 0o600);
        assert_eq!(mode_after(&Readers::of(&input), &output), 0o600);
        for (of_input, before, after) in [
            (0o600, 0o644, 0o600),
            (0o640, 0o664, 0o660),
            (0o644, 0o640, 0o640),
            (0o444, 0o666, 0o666),
        ] {
            chmod(&input, of_input);
            chmod(&output, before);
            assert_eq!(mode_after(&Readers::of(&input), &output), after, "{of_input:o}");
            chmod(&output, before);
            let file = Readers::of(&input).open(&output, File::options().append(true)).unwrap();
            assert_eq!(file.metadata().unwrap().mode() & 0o777, after, "{of_input:o}");
        }
        assert_eq!(mode_after(&Readers::of("/dev/null"), &output), 0o600);
    }

    #[test]
    fn a_closed_folder_counts_only_for_a_file_that_leaves_it() {
        let folder = tempfile::tempdir().unwrap();
        let [closed, input, inside, outside] =
            ["closed", "closed/in", "closed/out", "out"].map(|name| folder.path().join(name));
        std::fs::create_dir(&closed).unwrap();
        std::os::unix::fs::symlink(&closed, closed.join("loop")).unwrap();
        chmod(&closed, 0o700);
        for readers_of in [&input, &closed] {
            for file in [&input, &inside, &outside] {
                std::fs::write(file, "text").unwrap();
                chmod(file, 0o644);
            }
            let readers = Readers::of(readers_of);
            assert_eq!([&inside, &outside].map(|file| mode_after(&readers, file)), [0o644, 0o600]);
        }
        chmod(&input, 0o600);
        assert_eq!(mode_after(&Readers::of(&closed), &inside), 0o600);
    }
}
