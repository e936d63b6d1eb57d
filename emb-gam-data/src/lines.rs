//! Plain lines and fastText's lines.

use std::collections::HashSet;

use emb_gam_core::labels::as_integer;

use crate::Table;
use crate::error::{Place, Problem, Result, quote};

const FASTTEXT_PREFIX: &str = "__label__";
/// Fewer lines than this can repeat a word by chance.
const LINES_FOR_A_PATTERN: usize = 6;

pub(crate) fn plain(content: &str) -> Table {
    let mut table = Table::default();
    for (index, line) in content.lines().enumerate() {
        table.push(Place::Line(index + 1), line.to_owned(), "");
    }
    table
}

pub(crate) fn looks_like_fasttext(line: &str) -> bool {
    let mut words = line.split_whitespace();
    [words.next(), words.next_back()].iter().flatten().any(|w| w.starts_with(FASTTEXT_PREFIX))
}

pub(crate) fn fasttext(content: &str) -> Result<Table> {
    let mut table = Table::default();
    for (line, content) in filled_lines(content) {
        let (mut labels, mut text) = (Vec::new(), String::new());
        for word in content.split_inclusive(char::is_whitespace) {
            match word.strip_prefix(FASTTEXT_PREFIX) {
                Some(label) => labels.push(label.trim_end()),
                None => text.push_str(word),
            }
        }
        if labels.is_empty() {
            return Err(Problem::on_line(
                line,
                "this line has no __label__; add one, or pass --format lines for one whole text a \
                 line",
            ));
        }
        // Several labels match no class, which stops only the callers that need labels.
        table.push(Place::Line(line), text.trim().to_owned(), &labels.join(" + "));
    }
    Ok(table)
}

/// Read as plain lines, `1 a fine film` and `a fine film@positive` would leak labels into texts.
pub(crate) fn refuse_if_labelled(content: &str) -> Result<()> {
    let lines: Vec<_> = filled_lines(content).take(1000).collect();
    if lines.len() < LINES_FOR_A_PATTERN {
        return Ok(());
    }
    for (separator, spelt) in
        [('\t', "tab"), ('@', "@"), ('|', "'|'"), (';', "';'"), (',', ","), (' ', "space")]
    {
        for at_start in [true, false] {
            let labels: Option<Vec<_>> =
                lines.iter().map(|(_, line)| label_of(line, separator, at_start)).collect();
            let Some(labels) = labels else { continue };
            let distinct = labels.iter().collect::<HashSet<_>>().len();
            // A file that is sorted by label may start with a long run of one.
            let fewest = if matches!(separator, '\t' | '@') { 1 } else { 2 };
            if (fewest..=lines.len() / 2).contains(&distinct) {
                let message = format!(
                    "every line {} with what looks like a label, here {}. Pass --separator {spelt} \
                     if it is one, or --format lines if each line is one whole text",
                    if at_start { "starts" } else { "ends" },
                    quote(labels[0]),
                );
                return Err(Problem::on_line(lines[0].0, message));
            }
        }
    }
    Ok(())
}

fn label_of(line: &str, separator: char, at_start: bool) -> Option<&str> {
    let (before, after) =
        if at_start { line.split_once(separator)? } else { line.rsplit_once(separator)? };
    let label = if at_start { before } else { after.trim_end() };
    let is_word = !label.is_empty() && !label.contains(char::is_whitespace);
    let is_unlike_prose = match separator {
        ' ' => {
            let is_code = label.trim_matches([':', '_']).contains([':', '_']);
            at_start && (as_integer(label).is_some() || is_code)
        }
        ',' | ';' => !after.starts_with(' '),
        _ => true,
    };
    (is_word && is_unlike_prose).then_some(label)
}

pub(crate) fn filled_lines(content: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(content.lines()).filter(|(_, line)| !line.trim().is_empty())
}
