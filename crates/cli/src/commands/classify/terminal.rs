//! Answers for people: a tab-separated line each, and the reasons indented below it.

use std::io::{self, Write};

use emb_gam_batch::RowAnswer;
use emb_gam_cascade::reasons::Reasons;
use emb_gam_pages::highlight::{self, Piece};

use crate::output::printable;

/// A longer phrase is shown by its ends.
const PHRASE_CHARACTERS: usize = 80;
/// Backgrounds from the 256-colour palette, faint to strong. All are light, under black letters.
const BLUES: [u8; 3] = [195, 153, 75];
const ORANGES: [u8; 3] = [230, 223, 215];

pub(super) fn write(
    out: &mut impl Write,
    text: &str,
    answer: &RowAnswer,
    colour: bool,
) -> io::Result<()> {
    let weights = answer.weights();
    let shown = if colour && !weights.is_empty() {
        highlight::pieces(text, &weights).iter().map(coloured).collect()
    } else {
        printable(text)
    };
    let route = answer.route;
    let Some((label, confidence)) = answer.label.as_ref().zip(answer.confidence) else {
        return writeln!(out, "\t\t{route}\t{shown}");
    };
    let listed = answer.labels.as_ref().map(|labels| labels.join(","));
    let listed = printable(listed.as_ref().unwrap_or(label));
    writeln!(out, "{listed}\t{confidence:.4}\t{route}\t{shown}")?;

    if let Some(reasons) = &answer.reasons {
        let toward = answer.saliency.as_ref().map_or(label, |found| &found.importances_toward);
        write_reasons(out, reasons, &printable(toward))?;
    }
    if let Some(rule) = &answer.rule {
        writeln!(out, "    rule {}: {}", rule.number, printable(&rule.text))?;
    }
    Ok(())
}

/// One scale for every tier and the model: each row's share of all the evidence.
fn write_reasons(out: &mut impl Write, reasons: &Reasons, label: &str) -> io::Result<()> {
    let phrases =
        reasons.phrases.iter().map(|one| (one.share, format!("\"{}\"", shortened(&one.text))));
    let rest = [
        (reasons.other_words, "the other words"),
        (reasons.before_reading, "the leaning before any word"),
    ];
    let rest = rest.into_iter().filter(|(share, _)| share.abs() >= 0.005);
    for (share, what) in phrases.chain(rest.map(|(share, what)| (share, what.to_owned()))) {
        let side = if share < 0.0 { "against" } else { "for" };
        writeln!(out, "{:>7.0}% {side:<7} {label}  {what}", 100.0 * share.abs())?;
    }
    Ok(())
}

fn shortened(phrase: &str) -> String {
    let characters: Vec<char> = phrase.chars().collect();
    if characters.len() <= PHRASE_CHARACTERS {
        return printable(phrase);
    }
    let (start, end) = (PHRASE_CHARACTERS / 2, characters.len() - PHRASE_CHARACTERS / 2);
    printable(&String::from_iter(
        characters[..start].iter().chain(&['…']).chain(&characters[end..]),
    ))
}

fn coloured(piece: &Piece<'_>) -> String {
    let shades = if piece.strength > 0.0 { BLUES } else { ORANGES };
    let shade = match piece.strength.abs() {
        0.6.. => shades[2],
        0.3.. => shades[1],
        0.1.. => shades[0],
        _ => return printable(piece.text),
    };
    format!("\x1b[38;5;16;48;5;{shade}m{}\x1b[0m", printable(piece.text))
}
