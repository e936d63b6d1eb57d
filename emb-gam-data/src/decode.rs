//! From a path to text.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::error::{Problem, Result, quote};

pub(crate) fn source_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

pub(crate) fn bytes(path: &Path) -> Result<Vec<u8>> {
    let bytes = if path == Path::new("-") {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    bytes.map_err(|error| Problem::new(format!("cannot read it: {error}")))
}

pub(crate) fn text(bytes: Vec<u8>, encoding: Option<&str>) -> Result<String> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\x1f\x8b") {
        return Err(Problem::new("this is a workbook or an archive; save it as CSV, or unpack it"));
    }
    let encoding = encoding.map_or(Ok(UTF_8), named)?;
    let (text, encoding, damaged) = encoding.decode(&bytes);
    // UTF-16 without its mark is valid UTF-8 that is full of NULs.
    let fault = text.find(|c| c == '\0' || (damaged && c == char::REPLACEMENT_CHARACTER));
    if let Some(fault) = fault {
        return Err(Problem::on_line(
            1 + text[..fault].matches('\n').count(),
            format!(
                "this is not {} text; name its encoding, such as --encoding latin1 or \
                 --encoding utf-16le",
                encoding.name()
            ),
        ));
    }
    // A lone CR ends lines only where nothing else does.
    Ok(if text.contains('\n') { Cow::into_owned(text) } else { text.replace('\r', "\n") })
}

fn named(name: &str) -> Result<&'static Encoding> {
    // The second spelling admits Python's `latin-1` and `utf_8`.
    [name.to_owned(), name.replace(['-', '_'], "")]
        .iter()
        .find_map(|name| Encoding::for_label_no_replacement(name.as_bytes()))
        .ok_or_else(|| {
            Problem::new(format!(
                "--encoding {} is unknown; try utf-8, utf-16le, latin1, windows-1251 or shift_jis",
                quote(name)
            ))
        })
}
