//! The list and its figures, for a terminal.

use std::io::{self, Write};

use super::report::{Report, ReportedRule};
use crate::output::printable;

const WIDTH: usize = 100;
const INDENT: usize = 13;

pub(super) fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for rule in &report.list {
        write_rule(out, rule)?;
    }
    let title = format!("On {} test texts", report.texts.test);
    writeln!(
        out,
        "{title:<26}{:>10}{:>11}{:>7}{:>12}",
        "macro-F1", "agreement", "rules", "conditions"
    )?;
    for (name, figures) in
        [("these rules", report.figures), ("presence-only baseline", report.baseline)]
    {
        let score = figures.score;
        let (fidelity, agreement) = (100.0 * score.fidelity, 100.0 * score.agreement);
        let (rules, conditions) = (score.rules, score.conditions);
        writeln!(out, "{name:<26}{fidelity:>10.1}{agreement:>10.1}%{rules:>7}{conditions:>12}")?;
    }
    writeln!(out, "\n{}\n{}", report.subject(), report.notes().join("\n"))
}

fn write_rule(out: &mut impl Write, rule: &ReportedRule) -> io::Result<()> {
    let mut number = format!("{}.", rule.number);
    let mut row = |keyword: &str, text: &str| {
        let margin = format!("{:>4} {keyword}", std::mem::take(&mut number));
        writeln!(out, "{margin:<0$}{1}", INDENT, text)
    };
    for line in &rule.lines {
        let is_else = line.keyword == "if" && rule.number > 1;
        row(if is_else { "else if" } else { line.keyword }, &wrap(&printable(&line.text)))?;
    }
    let counts = |support: usize, precision: Option<f64>| match precision {
        Some(precision) => format!("support {support}, precision {:.0}%", 100.0 * precision),
        None => "support 0".into(),
    };
    let outcome = format!(
        "{}  ({}; on test: {}){}",
        printable(&rule.rule.label),
        counts(rule.rule.support, rule.precision),
        counts(rule.test_support, rule.test_precision),
        if rule.rests_on_no_content_word { " [no content word]" } else { "" },
    );
    row(if rule.lines.is_empty() { "else" } else { "then" }, &outcome)?;
    writeln!(out)
}

/// Breaks only after commas, so that no skipgram is cut in two.
fn wrap(text: &str) -> String {
    let (mut wrapped, mut column) = (String::new(), INDENT);
    for piece in text.split_inclusive(", ") {
        let width = piece.chars().count();
        if column > INDENT && column + width > WIDTH {
            wrapped = format!("{}\n{:INDENT$}", wrapped.trim_end(), "");
            column = INDENT;
        }
        wrapped.push_str(piece);
        column += width;
    }
    wrapped
}
