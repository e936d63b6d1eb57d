//! Finding a table's header and separator, without taking a sentence for one.

use crate::columns::{names_labels, names_texts, normalised, position};
use crate::{Format, ReadOptions};

pub(crate) const SEPARATORS: [&str; 4] = ["\t", ",", ";", "|"];
/// Leaves a line in one piece.
pub(crate) const NO_SEPARATOR: &str = "";
/// How far down a header may stand, below a title and notes.
pub(crate) const SEARCHED_LINES: usize = 20;

#[derive(Clone, Debug)]
pub(crate) struct Header {
    /// Counted from 1.
    pub(crate) line: usize,
    pub(crate) offset: usize,
    pub(crate) separator: String,
    pub(crate) has_title: bool,
}

/// `format` is `None` where the content may as well be plain lines, which calls for more evidence.
pub(crate) fn find(content: &str, format: Option<Format>, options: &ReadOptions) -> Option<Header> {
    let is_table = format.is_some() || options.describes_a_table();
    let given = options.separator.clone();
    let separators = given.as_deref().map_or(SEPARATORS.to_vec(), |given| vec![given]);
    let mut header = [Bar::Sure, Bar::Likely].into_iter().find_map(|bar| {
        search(content, &separators, |cells, above| bar.admits(cells, above, is_table, options))
    })?;
    let line = content[header.offset..].lines().next()?;
    if format == Some(Format::Csv) && !line.contains(&header.separator) {
        header.separator = NO_SEPARATOR.to_owned();
    }
    Some(header)
}

/// A title may be one of the usual names, such as `Review`, so a sure header is sought first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Bar {
    Sure,
    Likely,
}

impl Bar {
    /// Judges a row by its filled cells, and the most that any row above has.
    pub(crate) fn admits(
        self,
        cells: &[&str],
        above: Option<usize>,
        is_table: bool,
        options: &ReadOptions,
    ) -> bool {
        is_likely(cells, above, is_table, options)
            && (self == Self::Likely || is_sure(cells, above, options))
    }
}

fn is_sure(cells: &[&str], above: Option<usize>, options: &ReadOptions) -> bool {
    let mut given = options.text_columns.iter().filter(|it| position(it).is_none()).peekable();
    if given.peek().is_some() {
        return given.all(|name| cells.iter().any(|cell| normalised(cell) == normalised(name)));
    }
    let has_labels = cells.iter().any(|cell| names_labels(cell, options));
    // In a sentence, a space follows a comma.
    let is_prose = cells.iter().any(|cell| cell.starts_with(' '));
    match cells {
        [cell] => normalised(cell) == "text",
        _ => above.is_none_or(|above| {
            above < cells.len() && !is_prose && (has_labels || cells.len() > 2)
        }),
    }
}

fn is_likely(cells: &[&str], above: Option<usize>, is_table: bool, options: &ReadOptions) -> bool {
    let texts = cells.iter().any(|cell| names_texts(cell, options));
    let labels = cells.iter().any(|cell| names_labels(cell, options));
    let is_name = |cell: &&str| !cell.contains(char::is_whitespace);
    match cells {
        [cell] if cell.trim().eq_ignore_ascii_case("text") => {
            above.is_none() || (is_table && above == Some(1))
        }
        [_] => texts && is_table && above.is_none(),
        _ if texts && labels => is_table || above.is_none() || cells.iter().all(is_name),
        _ if is_table => texts && above.is_none_or(|above| above < cells.len()),
        _ => texts && above.is_none() && cells.iter().all(is_name),
    }
}

/// The first line that `is_header` accepts, given its filled cells and the most on any line above.
pub(crate) fn search(
    content: &str,
    separators: &[&str],
    is_header: impl Fn(&[&str], Option<usize>) -> bool,
) -> Option<Header> {
    let mut above = vec![None; separators.len()];
    let mut offset = 0;
    let mut searched = 0;
    for (index, line) in content.split_inclusive('\n').enumerate() {
        let is_filled = line.contains(char::is_alphanumeric);
        for (&separator, above) in separators.iter().zip(&mut above).filter(|_| is_filled) {
            let cells: Vec<_> = line
                .trim_end_matches(['\r', '\n'])
                .split(separator)
                .map(|cell| cell.trim().strip_prefix('"').map_or(cell, |c| c.trim_end_matches('"')))
                .filter(|cell| !cell.trim().is_empty())
                .collect();
            if is_header(&cells, *above) {
                let (separator, has_title) = (separator.to_owned(), above.is_some());
                return Some(Header { line: index + 1, offset, separator, has_title });
            }
            *above = Some(cells.len()).max(*above);
        }
        offset += line.len();
        searched += usize::from(is_filled);
        if searched == SEARCHED_LINES {
            break;
        }
    }
    None
}
