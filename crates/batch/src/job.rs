//! From rows to a file of answers, in a way that can be resumed.

use std::path::Path;

use anyhow::{Context, anyhow};
use emb_gam_core::Readers;

use crate::journal::Journal;
use crate::output::{Format, Writer};
use crate::{Asked, Brief, Counts, Input, Source, texts_in};

pub struct Job<'a> {
    pub source: &'a dyn Source,
    pub at_least: f64,
    pub output: &'a Path,
    /// Those who can read the input.
    pub readers: &'a Readers,
    /// Take the answers that an interrupted run has given.
    pub resume: bool,
    /// Is told how many more rows are answered.
    pub progress: &'a dyn Fn(usize),
    pub note: &'a dyn Fn(&str),
}

impl Job<'_> {
    /// The output appears when it is whole. The journal stays if some answers are degraded, so that
    /// a resumed run asks for only those.
    pub fn run(&self, input: Input) -> anyhow::Result<Counts> {
        let failed = || format!("cannot write {}", self.output.display());
        let file = self.readers.create(self.output).with_context(failed)?;
        let mut writer = Writer::new(file, Format::of(self.output)?, self.source.head());
        let identity = format!("{} {}", self.source.identity(), self.at_least);
        let mut journal = Journal::open(self.output, self.readers, &identity, self.resume)?;
        let mut counts = Counts::default();
        let outcome = input.process(
            self.source.step(),
            |rows| {
                rows.notes.iter().for_each(|note| (self.note)(note));
                self.answer(&texts_in(rows), &mut journal, &mut counts)
            },
            |rows, briefs| writer.write(rows.kept, &briefs).with_context(failed),
        );
        match outcome.and_then(|()| writer.finish().with_context(failed)) {
            Ok(notes) => notes.iter().for_each(|note| (self.note)(note)),
            Err(error) if journal.has_answers() => {
                return Err(anyhow!("{error:#}. The answers so far are kept for --resume"));
            }
            Err(error) => {
                journal.remove();
                return Err(error);
            }
        }
        if counts.degraded_warning().is_none() {
            journal.remove();
        }
        Ok(counts)
    }

    fn answer(
        &self,
        rows: &[Option<&str>],
        journal: &mut Journal,
        counts: &mut Counts,
    ) -> anyhow::Result<Vec<Option<Brief>>> {
        let replayed = rows.iter().map(|row| row.map_or(Ok(None), |text| journal.replay(text)));
        let mut briefs: Vec<Option<Brief>> = replayed.collect::<anyhow::Result<_>>()?;
        let is_open = |row: &usize| briefs[*row].as_ref().is_none_or(Brief::is_degraded);
        let (open, texts): (Vec<usize>, Vec<&str>) =
            (0..rows.len()).filter(is_open).filter_map(|row| Some((row, rows[row]?))).unzip();
        let answers =
            self.source.answer(&texts, Asked { explain: false, at_least: self.at_least })?;
        for ((&row, text), answer) in open.iter().zip(texts).zip(answers) {
            let brief = Brief::from(answer);
            if briefs[row].is_none() {
                journal.add(text, &brief)?;
            }
            briefs[row] = Some(brief);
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
