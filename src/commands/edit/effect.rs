//! A file of texts, before and after the edits.

use std::io::{self, Write};
use std::path::Path;

use emb_gam_core::Dictionary;
use serde::Serialize;

use super::Args;
use crate::cascade::{Classes, DEFAULT_THRESHOLD, ask_model};
use crate::evaluation::{Evaluation, Figures};
use crate::output::{percent, printable};
use crate::pages::thousands;

const EXAMPLES: usize = 10;

#[derive(Serialize)]
pub(super) struct Effect {
    texts: usize,
    /// How many get another label from the dictionary.
    changed: usize,
    before: Figures,
    after: Figures,
    examples: Vec<Example>,
}

#[derive(Serialize)]
struct Example {
    text: String,
    before: String,
    after: String,
}

impl Effect {
    pub(super) fn measure(
        before: &Dictionary,
        after: &Dictionary,
        data: &Path,
        args: &Args,
    ) -> anyhow::Result<Self> {
        let table = args.input.read(data)?;
        let model = args.model.as_deref();
        let classes = Classes::new(before, model)?;
        let truth = table.labels.as_ref().map(|_| table.classes_of_any_spread(&classes.labels));
        let truth = truth.transpose()?;
        let texts = table.text_refs();
        let answers = model.map(|model| ask_model(model, &args.options, &texts)).transpose()?;
        let [before, after] = [before, after].map(|dictionary| {
            Evaluation::new(dictionary, &classes, &texts, answers.as_deref(), truth.as_deref())
        });
        let label = |side: &Evaluation, row: usize| &classes.labels[side.guesses[row].class];
        let changed = (0..texts.len()).filter(|&row| label(&before, row) != label(&after, row));
        let examples = changed.clone().take(EXAMPLES).map(|row| Example {
            text: texts[row].to_owned(),
            before: label(&before, row).clone(),
            after: label(&after, row).clone(),
        });
        let threshold = args.threshold.unwrap_or(DEFAULT_THRESHOLD);
        Ok(Self {
            texts: texts.len(),
            changed: changed.count(),
            before: before.at(threshold),
            after: after.at(threshold),
            examples: examples.collect(),
        })
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { before, after, .. } = self;
        let heading = format!("{} texts, at threshold {}", thousands(self.texts), after.threshold);
        writeln!(out, "\n{heading:<36}{:>8} {:>8}", "before", "after")?;
        let accuracy = match after.agreement {
            Some(_) => "accuracy of the cascade",
            None => "accuracy of the dictionary alone",
        };
        for (name, before, after) in [
            ("answered by the dictionary", Some(before.coverage), Some(after.coverage)),
            ("accuracy of those answers", before.answered_accuracy, after.answered_accuracy),
            (accuracy, before.accuracy, after.accuracy),
            ("agreement with the model", before.agreement, after.agreement),
        ] {
            if let Some((before, after)) = before.zip(after) {
                writeln!(out, "  {name:<34}{:>8} {:>8}", percent(before), percent(after))?;
            }
        }
        writeln!(out, "\nThe dictionary's label changes on {}", thousands(self.changed))?;
        for Example { text, before, after } in &self.examples {
            writeln!(out, "  {}", printable(&format!("{before} → {after}: {text}")))?;
        }
        Ok(())
    }
}
