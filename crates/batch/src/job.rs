//! From rows to a file of answers, in a way that can be resumed.

use std::path::Path;

use anyhow::Context;
use emb_gam_core::Readers;

use crate::journal::Journal;
use crate::output::{OutputFormat, Writer};
use crate::paid::Paid;
use crate::{Asked, Brief, Counts, Input, Source, texts_in};

#[derive(Debug, thiserror::Error)]
#[error("{0:#}. The answers so far are kept")]
pub struct Unfinished(anyhow::Error);

impl Unfinished {
    pub fn cause(&self) -> &anyhow::Error {
        &self.0
    }
}

pub struct Job<'a> {
    pub source: &'a dyn Source,
    pub at_least: f64,
    pub output: &'a Path,
    /// Those who can read the input.
    pub readers: &'a Readers,
    /// Refuse to replace the journal of another cascade, even if its answers cost nothing.
    pub resume: bool,
    /// Is told how many more rows are answered.
    pub progress: &'a dyn Fn(usize),
    pub note: &'a dyn Fn(&str),
}

impl Job<'_> {
    /// Goes on from where an earlier run stopped. The output appears when it is whole. The journal
    /// stays if some answers are degraded, so that a resumed run asks for only those.
    pub fn run(&self, input: Input) -> anyhow::Result<Counts> {
        let failed = || format!("cannot write {}", self.output.display());
        let file = self.readers.create(self.output).with_context(failed)?;
        let (format, head) = (OutputFormat::of(self.output)?, self.source.head());
        let mut writer =
            Writer::new(file, format, head, input.is_from_excel()).with_context(failed)?;
        let identity = format!("{} {}", self.source.identity(), self.at_least);
        let mut paid = Paid::beside(self.output, self.readers);
        let must_match = self.resume || paid.exists();
        let mut journal = Journal::open(self.output, self.readers, &identity, must_match)?;
        if journal.has_answers() {
            paid.load()?;
        } else {
            // Without its journal, nothing says whose answers these are.
            paid.remove()?;
        }
        let mut counts = Counts::default();
        let outcome = input.process(
            self.source.step(),
            |rows| {
                rows.notes.iter().for_each(|note| (self.note)(note));
                self.answer(&texts_in(rows), &mut journal, &paid, &mut counts)
            },
            |rows, briefs| writer.write(rows.kept, &briefs).with_context(failed),
        );
        match outcome.and_then(|()| writer.finish().with_context(failed)) {
            Ok(notes) => notes.iter().for_each(|note| (self.note)(note)),
            Err(error) if journal.has_answers() || paid.exists() => {
                return Err(Unfinished(error).into());
            }
            Err(error) => {
                journal.remove();
                return Err(error);
            }
        }
        if counts.degraded_warning().is_none() {
            paid.remove()?;
            journal.remove();
        }
        Ok(counts)
    }

    fn answer(
        &self,
        rows: &[Option<&str>],
        journal: &mut Journal,
        paid: &Paid<'_>,
        counts: &mut Counts,
    ) -> anyhow::Result<Vec<Option<Brief>>> {
        let replayed = rows.iter().map(|row| row.map_or(Ok(None), |text| journal.replay(text)));
        let mut briefs: Vec<Option<Brief>> = replayed.collect::<anyhow::Result<_>>()?;
        let unrecorded: Vec<usize> = (0..rows.len()).filter(|&row| briefs[row].is_none()).collect();
        let (mut open, mut texts) = (Vec::new(), Vec::new());
        for (row, text) in rows.iter().enumerate().filter_map(|(row, text)| Some((row, (*text)?))) {
            if self.source.is_learned_anew() || briefs[row].as_ref().is_none_or(Brief::is_degraded)
            {
                briefs[row] = paid.get(text);
            }
            if briefs[row].is_none() {
                open.push(row);
                texts.push(text);
            }
        }
        let ask = |texts: &[&str]| -> anyhow::Result<Vec<Brief>> {
            let asked = Asked { explain: false, at_least: self.at_least };
            let answers =
                Vec::from_iter(self.source.answer(texts, asked)?.into_iter().map(Brief::from));
            paid.add(texts, &answers)?;
            Ok(answers)
        };
        // What was paid for before a failure is recorded too.
        let answers = ask(&texts).inspect_err(|_| {
            let _ = ask(&Vec::from_iter(self.source.undelivered().iter().map(String::as_str)));
        })?;
        open.iter().zip(answers).for_each(|(&row, brief)| briefs[row] = Some(brief));
        for (text, brief) in
            unrecorded.iter().filter_map(|&row| rows[row].zip(briefs[row].as_ref()))
        {
            journal.add(text, brief)?;
        }
        journal.flush()?;
        counts.resumed += rows.iter().flatten().count() - open.len();
        briefs
            .iter()
            .for_each(|row| counts.add(row.as_ref().map(|one| (one.route, one.truncated))));
        (self.progress)(rows.len());
        Ok(briefs)
    }
}
