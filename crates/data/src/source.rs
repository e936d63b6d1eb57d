//! From a path to bytes: the files of a folder, and what is inside a compressed one.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use crate::Format;
use crate::error::{Problem, Result};

const PACKED_EXTENSIONS: [&str; 4] = ["gz", "gzip", "zst", "zstd"];
/// What is not read, by the bytes at an offset.
const ARCHIVES: [(usize, &[u8], &str); 15] = [
    (0, b"\xd0\xcf\x11\xe0", "an old or a locked workbook; save it as .xlsx, with no password"),
    (4, b"1AY&SY", "compressed with bzip2; unpack it, or pipe it in from bzcat"),
    (0, b"\xfd7zXZ\0", "compressed with xz; unpack it, or pipe it in from xzcat"),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4; unpack it, or pipe it in from lz4cat"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive; unpack it"),
    (257, b"ustar", "a tar archive; unpack it, and name the folder"),
    (0, b"SQLite format 3\0", "a SQLite database; export the table as CSV or Parquet"),
    (0, b"Obj\x01", "an Avro file; save it as Parquet or JSON Lines"),
    (0, b"\x80\x04\x95", PICKLE),
    (0, b"\x80\x05\x95", PICKLE),
    (0, b"\x93NUMPY", "a NumPy array; save it as Parquet or JSON Lines"),
    (0, b"%PDF-1.", "a PDF; extract its texts"),
    (0, b"\xff\xfe\0\0", UTF_32),
    (0, b"\0\0\xfe\xff", UTF_32),
    (0, b"version https://git-lfs.", "a Git LFS pointer; fetch the file with `git lfs pull`"),
];
const PICKLE: &str = "a Python pickle; save it as Parquet or JSON Lines";
const UTF_32: &str = "UTF-32, which is not read; save it as UTF-8";

pub(crate) fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

pub(crate) fn unreadable(error: io::Error) -> Problem {
    Problem::new(format!("cannot read it: {error}"))
}

/// What the name says, behind any ending of a compression.
pub(crate) fn named_format(path: &Path) -> Option<Format> {
    Format::of_extension(&unpacked(path))
}

fn unpacked(path: &Path) -> PathBuf {
    if has_extension(path, &PACKED_EXTENSIONS) { path.with_extension("") } else { path.to_owned() }
}

fn has_extension(path: &Path, any_of: &[&str]) -> bool {
    path.extension().is_some_and(|own| any_of.iter().any(|one| own.eq_ignore_ascii_case(one)))
}

/// A folder's data files in the order of their paths, and those that are left out.
pub(crate) fn files_in(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            refuse_table_log(&entry.file_name().to_string_lossy())?;
            // Spark and Hadoop mark their own bookkeeping with `_`, and Excel its locks with `~$`.
            let name = entry.file_name().to_string_lossy().into_owned();
            if !name.starts_with(['.', '_']) && !name.starts_with("~$") {
                let path = entry.path();
                if path.is_dir() { folders.push(path) } else { files.push(path) }
            }
        }
    }
    files.sort();
    let is_columnar = |path: &PathBuf| {
        named_format(path) == Some(Format::Parquet) || has_extension(path, &["arrow", "feather"])
    };
    let is_data =
        |path: &PathBuf| named_format(path).is_some() || has_extension(&unpacked(path), &["txt"]);
    // A data set's notes and settings lie beside its tables.
    let kinds: [&dyn Fn(&PathBuf) -> bool; 3] = [&is_columnar, &is_data, &|_| true];
    let kind = kinds.into_iter().find(|kind| files.iter().any(kind));
    let kind = kind.ok_or_else(|| Problem::new("this folder has no files"))?;
    Ok(files.into_iter().partition(|path| kind(path)))
}

/// The data files of such a table still hold the rows that were deleted or replaced.
fn refuse_table_log(name: &str) -> Result<()> {
    let kind = match name {
        "_delta_log" => "a Delta",
        ".hoodie" => "a Hudi",
        _ if name.ends_with(".metadata.json") => "an Iceberg",
        _ => return Ok(()),
    };
    Err(Problem::new(format!(
        "this folder holds {kind} table, whose files keep deleted rows; export the table to Parquet"
    )))
}

pub(crate) struct Source {
    /// The first bytes, which `rest` follows.
    start: Vec<u8>,
    rest: Box<dyn Read + Send>,
    /// If the bytes lie on a disk just as they are read.
    file: Option<File>,
    /// Whether reading may have to wait for another program.
    pub(crate) is_pipe: bool,
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let source = Self::raw(path).and_then(Self::unpacked).map_err(unreadable)?;
        // Its mark alone could start a sentence.
        if source.starts_with(b"ORC") && has_extension(path, &["orc"]) {
            return Err(Problem::new("this is an ORC file; save it as Parquet"));
        }
        let fits = |offset, magic| source.start.get(offset..).is_some_and(|s| s.starts_with(magic));
        match ARCHIVES.iter().find(|&&(offset, magic, _)| fits(offset, magic)) {
            Some((_, _, what)) => Err(Problem::new(format!("this is {what}"))),
            None => Ok(source),
        }
    }

    fn raw(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Self::peeking(Box::new(io::stdin()), None, true);
        }
        let file = File::open(path)?;
        let on_disk = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
        let is_pipe = on_disk.is_none();
        Self::peeking(Box::new(file), on_disk, is_pipe)
    }

    fn unpacked(self) -> io::Result<Self> {
        let is_pipe = self.is_pipe;
        let inside: Box<dyn Read + Send> = match self.start[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(self.into_reader())),
            // The second is a frame to skip, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::new(self.into_reader())?)
            }
            _ => return Ok(self),
        };
        Self::peeking(inside, None, is_pipe)
    }

    fn peeking(
        mut rest: Box<dyn Read + Send>,
        file: Option<File>,
        is_pipe: bool,
    ) -> io::Result<Self> {
        let (mut start, mut more) = (Vec::new(), [0; 512]);
        // A short first line must not wait for a second.
        while start.len() < more.len() && !start.contains(&b'\n') {
            match rest.read(&mut more)? {
                0 => break,
                count => start.extend(&more[..count]),
            }
        }
        Ok(Self { start, rest, file, is_pipe })
    }

    pub(crate) fn starts_with(&self, magic: &[u8]) -> bool {
        self.start.starts_with(magic)
    }

    pub(crate) fn into_reader(self) -> Box<dyn Read + Send> {
        Box::new(Cursor::new(self.start).chain(self.rest))
    }

    /// For a format whose index is at its end. What is no file yet is copied to a temporary one.
    pub(crate) fn into_file(mut self) -> Result<File> {
        let copied = |source: Self| {
            let mut file = tempfile::tempfile()?;
            io::copy(&mut source.into_reader(), &mut file).map(|_| file)
        };
        let mut file = self.file.take().map_or_else(|| copied(self), Ok).map_err(unreadable)?;
        file.rewind().map_err(unreadable)?;
        Ok(file)
    }
}
