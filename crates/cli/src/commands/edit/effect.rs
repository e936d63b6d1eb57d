//! A file of texts, before and after the edits.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use emb_gam_cascade::evaluation::{Evaluation, Figures};
use emb_gam_core::Dictionary;
use serde::Serialize;

use super::Args;
use crate::cascade::{DEFAULT_THRESHOLD, from_flags};
use crate::output::{percent, printable, thousands};
use crate::progress::Stages;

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
        let threshold = Some(args.threshold.unwrap_or(DEFAULT_THRESHOLD));
        let mut assembly = from_flags(Some(&args.dictionary), model, &args.options, threshold)?;
        let teacher = assembly.connect(&args.options)?;
        let cascade = assembly.cascade_for(teacher.as_ref().map(|teacher| teacher.facts()))?;
        let (labels, head) = (cascade.labels(), cascade.head());
        let truth = table.has_labels(labels).then(|| table.answers(labels, head));
        let truth = truth.transpose()?;
        let texts = table.text_refs();
        let truth: Option<Vec<_>> = truth.map(|truth| truth.into_iter().map(Some).collect());
        let answers = teacher.map(|it| it.classes(&texts, &Stages::default())).transpose()?;
        let measure = |dictionary: &Dictionary| {
            let cascade = cascade.clone().with_tier(0, Arc::new(dictionary.clone()));
            Evaluation::new(&cascade, &texts, answers.as_deref(), truth.as_deref())
        };
        let (before, after) = (measure(before)?, measure(after)?);
        let [was, is] = [&before, &after]
            .map(|side| Vec::from_iter(side.surest().map(|(_, guess)| guess.answer)));
        let changed = (0..texts.len()).filter(|&row| was[row] != is[row]);
        let examples = changed.clone().take(EXAMPLES).map(|row| Example {
            text: texts[row].to_owned(),
            before: head.spell(was[row], labels),
            after: head.spell(is[row], labels),
        });
        Ok(Self {
            texts: texts.len(),
            changed: changed.count(),
            before: before.figures(),
            after: after.figures(),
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
            ("agreement with the teacher", before.agreement, after.agreement),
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
