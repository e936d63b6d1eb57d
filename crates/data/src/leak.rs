//! Notices a table that is about to be read as plain lines, with its labels and ids inside the texts.

use std::collections::HashSet;

use crate::error::{Problem, Result, quote};
use crate::grid::is_common_in_texts;
use crate::spelling::number;

pub(crate) const JUDGED_LINES: usize = 1000;
/// Fewer lines than this can repeat a word by chance.
const LINES_FOR_A_PATTERN: usize = 6;
const ONE_UNLABELLED_IN: usize = 5;
/// How many columns from the start may hold ids and labels.
const LEADING_COLUMNS: usize = 4;
/// Where only a space sets it apart, a word is taken for a label if it is one of these.
const USUAL_LABELS: &[&str] =
    &["positive", "negative", "neutral", "pos", "neg", "spam", "ham", "true", "false"];

pub(crate) fn refuse_if_labelled(content: &str) -> Result<()> {
    let filled = (1..).zip(content.lines()).filter(|(_, line)| !line.trim().is_empty());
    let (numbers, lines): (Vec<usize>, Vec<&str>) = filled.take(JUDGED_LINES).unzip();
    let Some(second) = lines.get(1) else { return Ok(()) };
    let mut separators = long_separators(second).chain(["\t", "@", "|", ";", ",", ":", " "]);
    let advice = |separator| {
        let has_it = |line: &str| line.contains(separator);
        let is_marked = |line: &str| !is_common_in_texts(separator) && has_it(line);
        let starts_so =
            |line: &str| line.split(separator).next().is_some_and(|c| is_usual(c.trim()));
        let ends_so =
            |line: &str| line.rsplit(separator).next().is_some_and(|c| is_usual(c.trim()));
        // A few lines without a label do not make the others' labels text.
        let kinds: [&dyn Fn(&str) -> bool; 4] = [&|_| true, &is_marked, &starts_so, &ends_so];
        kinds.into_iter().find_map(|is_of_kind| {
            let most = Vec::from_iter(lines.iter().copied().filter(|line| is_of_kind(line)));
            let is_enough = most.len() >= lines.len() - lines.len() / ONE_UNLABELLED_IN;
            Cells::split(&most, separator).filter(|_| is_enough)?.advice()
        })
    };
    match separators.find_map(advice) {
        Some(message) => Err(Problem::on_line(numbers[0], message)),
        None => Ok(()),
    }
}

/// Such as `|||`, `::` or a dash between spaces, near either end of the line.
fn long_separators(line: &str) -> impl Iterator<Item = &str> {
    let gaps = line.split(char::is_alphanumeric).filter(|gap| !gap.contains(['\t', '"']));
    let marks = gaps.map(after_sentence).filter_map(|gap| match gap.trim() {
        "" => None,
        mark if mark.len() > 1 => {
            Some(mark.rsplit(' ').next().filter(|m| m.len() > 1).unwrap_or(mark))
        }
        "-" | "=" | ":" | "#" | "~" if gap.len() == 3 => Some(gap),
        _ => None,
    });
    marks.clone().take(2).chain(marks.rev().take(1))
}

/// The full stop in `good.@positive` belongs to the text, however many lines have one.
fn after_sentence(gap: &str) -> &str {
    let rest = gap.trim_start_matches(['.', '!', '?', ')', '\'', ' ']);
    if rest.is_empty() || rest.len() == gap.trim_start().len() { gap } else { rest }
}

struct Cells<'a> {
    rows: Vec<Vec<&'a str>>,
    separator: &'a str,
    /// Of the narrowest row. Wider ones have the separator in their text.
    width: usize,
}

/// A column that is no part of a sentence.
#[derive(Clone, Copy)]
struct Suspect<'a> {
    column: usize,
    example: &'a str,
    is_label: bool,
    has_header: bool,
}

impl<'a> Cells<'a> {
    fn split(lines: &[&'a str], separator: &'a str) -> Option<Self> {
        let cells =
            |line: &&'a str| line.contains(separator).then(|| line.split(separator).collect());
        let rows: Vec<Vec<_>> = lines.iter().map(cells).collect::<Option<_>>()?;
        Some(Self { width: rows.iter().map(Vec::len).min()?, rows, separator })
    }

    fn advice(&self) -> Option<String> {
        let (last, is_table) = (self.width - 1, !is_common_in_texts(self.separator));
        let id = self.suspect(0, false).filter(|_| self.separator != "@");
        let inner = (1..last.min(LEADING_COLUMNS)).filter(|&column| {
            is_table || self.separator.len() > 1 || (column == 1 && id.is_some())
        });
        let label =
            [0, last].into_iter().chain(inner).find_map(|column| self.suspect(column, true));
        let found = label.or(id.filter(|_| is_table || self.separator.len() > 1))?;

        // Where texts hold the separator too, it makes as few columns as can be.
        let is_loose = !is_table && self.separator.len() == 1;
        let is_inner = (1..last).contains(&found.column);
        let width = if is_loose { 2 + usize::from(is_inner) } else { self.width };
        let column = found.column.min(width - 1);
        let bytes = |&at: &usize| self.rows.iter().map(|row| row[at].len()).sum::<usize>();
        let others = (0..width).filter(|&at| at != column);
        let text = if is_loose { others.max() } else { others.max_by_key(bytes) }?;

        let mut flags = format!("--separator {}", spelt(self.separator));
        let is_plain = width == 2 && found.is_label && (column == 0 || self.separator != " ");
        if found.has_header || !is_plain {
            let header = if found.has_header { "--header" } else { "--no-header" };
            flags += &format!(" {header} --text-column {}", text + 1);
            flags.extend(label.map(|_| format!(" --label-column {}", column + 1)));
        }
        let place = match column {
            0 => "starts with",
            _ if is_inner => "holds",
            _ => "ends with",
        };
        Some(format!(
            "nearly every line {place} what looks like {}, here {}. Pass {flags} if it is one, or --format \
             lines if each line is one whole text",
            if found.is_label { "a label" } else { "an id" },
            quote(found.example),
        ))
    }

    fn suspect(&self, column: usize, is_label: bool) -> Option<Suspect<'a>> {
        let at = |row: &[&str]| if column + 1 == self.width { row.len() - 1 } else { column };
        let cells: Vec<_> = self.rows.iter().map(|row| row[at(row)].trim()).collect();
        let fits = |row: &Vec<&str>| match is_label {
            true => self.may_be_label(row, at(row)),
            false => is_id(row[0].trim()) && !self.reads_as_prose(row, 0),
        };
        if !self.rows[1..].iter().all(fits) {
            return None;
        }
        let is_named = |cell: &&str| number(cell).is_none() && cell.split_whitespace().count() <= 3;
        let is_like_the_rest = fits(&self.rows[0]) && (!is_label || cells[1..].contains(&cells[0]));
        let has_header =
            !is_like_the_rest && self.separator != " " && self.rows[0].iter().all(is_named);
        let data = &cells[usize::from(has_header)..];
        let distinct = data.iter().collect::<HashSet<_>>().len();
        // A file that is sorted by label may start with a long run of one.
        let fewest = if matches!(self.separator, "\t" | "@") { 1 } else { 2 };
        let is_pattern = cells.len() >= LINES_FOR_A_PATTERN
            && (!is_label || (fewest..=cells.len() / 2).contains(&distinct));
        let is_plainly_labels =
            is_label && distinct >= fewest && data.iter().all(|cell| is_usual(cell));
        ((has_header || fits(&self.rows[0])) && (is_pattern || is_plainly_labels))
            .then_some(Suspect { column, example: data[0], is_label, has_header })
    }

    fn may_be_label(&self, row: &[&str], at: usize) -> bool {
        let cell = row[at].trim();
        let words = cell.split_whitespace().count();
        match self.separator {
            _ if is_usual(cell) => true,
            " " => {
                let is_code = cell.trim_matches([':', '_']).contains([':', '_']);
                let is_inside = at + 1 < row.len();
                matches!(cell, "0" | "1") || (is_inside && (number(cell).is_some() || is_code))
            }
            ":" => at == 0 && number(cell).is_some() && row[1].starts_with(' '),
            "\t" => (1..=3).contains(&words),
            _ => words == 1 && !self.reads_as_prose(row, at),
        }
    }

    /// In a sentence, a space follows a comma.
    fn reads_as_prose(&self, row: &[&str], at: usize) -> bool {
        matches!(self.separator, "," | ";") && row[at.max(1)].starts_with(' ')
    }
}

fn is_usual(cell: &str) -> bool {
    let cell = cell.trim_matches(['[', ']', '(', ')', '<', '>', '#']);
    USUAL_LABELS.iter().any(|label| label.eq_ignore_ascii_case(cell))
}

fn is_id(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_whitespace)
}

/// As it is typed in a shell.
fn spelt(separator: &str) -> String {
    match separator {
        "\t" => "tab".to_owned(),
        " " => "space".to_owned(),
        "@" | "," | ":" => separator.to_owned(),
        _ => format!("'{}'", separator.replace('\'', r"'\''").replace(char::is_control, "?")),
    }
}
