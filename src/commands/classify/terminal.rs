//! Answers for people: a tab-separated line each, and the reasons indented below it.

use std::io::{self, Write};
use std::ops::Range;

use super::answer::Answer;
use crate::highlight::{self, Piece};
use crate::output::printable;

const REASONS_SHOWN: usize = 8;
/// Backgrounds from the 256-colour palette, faint to strong. All are light, under black letters.
const BLUES: [u8; 3] = [195, 153, 75];
const ORANGES: [u8; 3] = [230, 223, 215];

struct Reason {
    name: String,
    weight: f32,
    span: Range<usize>,
}

pub(super) fn write(
    out: &mut impl Write,
    text: &str,
    answer: &Answer,
    colour: bool,
) -> io::Result<()> {
    let mut reasons = reasons(answer);
    let shown = if colour && !reasons.is_empty() {
        let weights = reasons.iter().map(|reason| (reason.span.clone(), reason.weight));
        highlight::pieces(text, weights).iter().map(coloured).collect()
    } else {
        printable(text)
    };
    let Answer { confidence, route, .. } = answer;
    writeln!(out, "{}\t{confidence:.4}\t{route}\t{shown}", printable(&answer.label))?;

    reasons.sort_by(|one, other| other.weight.abs().total_cmp(&one.weight.abs()));
    let (strongest, rest) = reasons.split_at(reasons.len().min(REASONS_SHOWN));
    let mut row = |weight: f32, name: &str| writeln!(out, "{weight:>+10.3}  {}", printable(name));
    strongest.iter().try_for_each(|reason| row(reason.weight, &reason.name))?;
    if !rest.is_empty() {
        row(rest.iter().map(|reason| reason.weight).sum(), &format!("({} more)", rest.len()))?;
    }
    if let Some(margin) = &answer.margin {
        margin.omitted_weight.map_or(Ok(()), |weight| row(weight, "(left out by the router)"))?;
        row(margin.intercept, "(intercept)")?;
        let (other, temperature) = (&margin.runner_up, margin.temperature);
        row(margin.margin, &format!("= margin over {other}, at temperature {temperature:.2}"))?;
    }
    if let Some(saliency) = answer.saliency.as_ref().filter(|_| !reasons.is_empty()) {
        let toward = printable(&saliency.importances_toward);
        writeln!(out, "{:12}(each word's importance to the model, toward {toward})", "")?;
    }
    if let Some(rule) = &answer.rule {
        writeln!(out, "    rule {}: {}", rule.number, printable(&rule.text))?;
    }
    Ok(())
}

fn reasons(answer: &Answer) -> Vec<Reason> {
    let contributions = answer.contributions.iter().flatten().map(|found| Reason {
        name: match found.scopes.join(", ").as_str() {
            "" => found.ngram.clone(),
            scopes => format!("{}  [{scopes}]", found.ngram),
        },
        weight: found.weight,
        span: found.start..found.end,
    });
    let words = answer.saliency.iter().flat_map(|saliency| &saliency.importances);
    let words = words.map(|word| Reason {
        name: word.word.clone(),
        weight: word.importance,
        span: word.start..word.end,
    });
    contributions.chain(words).collect()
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
