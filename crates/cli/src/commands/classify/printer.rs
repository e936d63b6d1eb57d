//! Answers on standard output, as soon as they are known.

use std::io::{self, BufWriter, IsTerminal, Write};

use clap::ColorChoice;
use emb_gam_batch::output::{cells, make_way};
use emb_gam_batch::{Head, RowAnswer, texts_in};
use emb_gam_data::Rows;

use super::terminal;
use crate::output::printable;

const NO_ANSWER: &str = r#"{"label":null,"confidence":null,"probabilities":null,"route":null}"#;

pub(super) struct Printer {
    json: bool,
    head: Head,
    colour: bool,
    has_printed: bool,
}

impl Printer {
    pub(super) fn new(json: bool, head: Head, colour: ColorChoice) -> Self {
        let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let colour = match colour {
            ColorChoice::Auto => io::stdout().is_terminal() && is_wanted,
            choice => choice == ColorChoice::Always,
        };
        Self { json, head, colour, has_printed: false }
    }

    pub(super) fn print(
        &mut self,
        rows: Rows,
        answers: &[Option<RowAnswer>],
    ) -> anyhow::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        if self.json {
            self.print_json(&mut out, rows, answers)?;
        } else {
            self.print_lines(&mut out, &rows, answers)?;
        }
        Ok(out.flush()?)
    }

    fn print_json(
        &mut self,
        out: &mut impl Write,
        mut rows: Rows,
        answers: &[Option<RowAnswer>],
    ) -> anyhow::Result<()> {
        let mut taken = RowAnswer::KEYS.to_vec();
        taken.retain(|&key| key != "labels" || !self.head.is_single());
        let renamed = make_way(&mut rows.kept, &taken);
        if !std::mem::replace(&mut self.has_printed, true) {
            renamed.iter().for_each(|note| eprintln!("note: {note}"));
        }
        for (kept, answer) in cells::json_members(&rows.kept, answers.len())?.iter().zip(answers) {
            let answer = answer.as_ref().map_or(Ok(NO_ANSWER.to_owned()), serde_json::to_string)?;
            let comma = if kept.is_empty() { "" } else { "," };
            writeln!(out, "{{{kept}{comma}{}", &answer[1..])?;
        }
        Ok(())
    }

    fn print_lines(
        &self,
        out: &mut impl Write,
        rows: &Rows,
        answers: &[Option<RowAnswer>],
    ) -> anyhow::Result<()> {
        let kept = rows.kept.iter().map(cells::as_text).collect::<anyhow::Result<Vec<_>>>()?;
        for (row, (text, answer)) in texts_in(rows).into_iter().zip(answers).enumerate() {
            kept.iter().try_for_each(|cells| write!(out, "{}\t", printable(&cells[row])))?;
            match text.zip(answer.as_ref()) {
                Some((text, answer)) => terminal::write(out, text, answer, self.colour)?,
                None => writeln!(out, "\t\t\t")?,
            }
        }
        Ok(())
    }
}
