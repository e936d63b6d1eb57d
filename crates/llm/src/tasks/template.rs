//! The template around a text.

use serde::{Deserialize, Serialize};

/// Without a mark to end it, what texts share counts as their template only from this length.
const UNMARKED_BYTES: usize = 20;
/// Shorter openings, such as `Re: `, do not tell templates apart.
const TELLING_BYTES: usize = 5;
const QUOTES: &str = "\"'`“”«»「」";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Template {
    pub before: String,
    pub after: String,
}

/// How many bytes at the start and at the end.
pub(super) type Edges = (usize, usize);

impl Template {
    /// What all of these different turns have around their texts. It errs toward less, since texts
    /// share first words and closing punctuation by chance.
    pub fn around<'t>(mut turns: impl Iterator<Item = &'t str>) -> Self {
        let first = turns.next().unwrap_or_default();
        let (mut before, mut after, mut shortest) = (first, first, first.len());
        for turn in turns {
            (before, after) = (same_start(before, turn), same_end(after, turn));
            shortest = shortest.min(turn.len());
        }
        let (marked, word) = (opening(before), before.trim_end_matches(is_of_a_word).len());
        let start = if word >= marked + UNMARKED_BYTES { word } else { marked };
        let after =
            &after[after.ceil_char_boundary(after.len().saturating_sub(shortest - start))..];
        let (marked, word) = (closing(after), after.trim_start_matches(is_of_a_word).len());
        let end = if word >= marked + UNMARKED_BYTES { word } else { marked };
        Self::at(first, (start, end))
    }

    pub(super) fn at(turn: &str, (start, end): Edges) -> Self {
        Self { before: turn[..start].to_owned(), after: turn[turn.len() - end..].to_owned() }
    }

    pub fn text_in<'t>(&self, turn: &'t str) -> Option<&'t str> {
        turn.strip_prefix(&self.before)?.strip_suffix(&self.after)
    }

    pub fn bytes(&self) -> usize {
        self.before.len() + self.after.len()
    }
}

/// As much of what two turns share as looks like a template. One that `is_alone` in its request
/// must hold the instruction too, which may be a plain sentence.
pub(super) fn shared(one: &str, other: &str, is_alone: bool) -> Edges {
    let before = same_start(one, other);
    let start = opening(before);
    let after = same_end(&one[start..], &other[start..]);
    let telling = |bytes: usize| if bytes >= TELLING_BYTES { bytes } else { 0 };
    let edges = (telling(start), telling(closing(after)));
    if edges != (0, 0) || !is_alone {
        return edges;
    }
    let is_long = |bytes: &usize| *bytes >= UNMARKED_BYTES;
    let first = before.find(". ").map(|at| at + 2).filter(is_long);
    let starts = after.match_indices(' ').map(|(at, _)| &after[at..]);
    let last = starts.filter(|rest| rest[1..].starts_with(char::is_uppercase)).map(str::len);
    first.map_or_else(|| (0, last.filter(is_long).min().unwrap_or(0)), |start| (start, 0))
}

/// Scripts without spaces can be cut anywhere.
fn is_of_a_word(c: char) -> bool {
    !c.is_whitespace() && c < '\u{e00}'
}

/// Up to the last mark that could introduce a text, with the white space after it.
fn opening(shared: &str) -> usize {
    let is_mark = |&(at, c): &(usize, char)| match c {
        ':' | '：' | '>' | '?' | '？' => true,
        // A greeting is part of its letter.
        '\n' => !shared[..at].trim_end().ends_with([',', '!']),
        // An apostrophe is part of its word.
        c => QUOTES.contains(c) && !shared[..at].ends_with(char::is_alphanumeric),
    };
    let rest = shared.char_indices().rfind(is_mark).map(|(at, c)| &shared[at + c.len_utf8()..]);
    rest.map_or(0, |rest| shared.len() - rest.trim_start().len())
}

/// From the first mark that could close a text.
fn closing(shared: &str) -> usize {
    let is_mark = |&(at, c): &(usize, char)| {
        let rest = &shared[at + c.len_utf8()..];
        c == '\n'
            || (c == '<' && rest.starts_with('/'))
            || (QUOTES.contains(c) && !rest.starts_with(char::is_alphanumeric))
    };
    shared.char_indices().find(is_mark).map_or(0, |(at, _)| shared.len() - at)
}

fn same_start<'t>(one: &'t str, other: &str) -> &'t str {
    // In blocks first, since a template may be long.
    let blocks = one.as_bytes().chunks_exact(64).zip(other.as_bytes().chunks_exact(64));
    let skipped = 64 * blocks.take_while(|(a, b)| a == b).count();
    let bytes = one.as_bytes()[skipped..].iter().zip(&other.as_bytes()[skipped..]);
    &one[..one.floor_char_boundary(skipped + bytes.take_while(|(a, b)| a == b).count())]
}

fn same_end<'t>(one: &'t str, other: &str) -> &'t str {
    let bytes = one.bytes().rev().zip(other.bytes().rev());
    &one[one.ceil_char_boundary(one.len() - bytes.take_while(|(a, b)| a == b).count())..]
}
