//! Reading, answering and writing at once, with a few runs of rows between them.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use anyhow::anyhow;
use emb_gam_data::{Error, Rows, texts_of};

const RUNS_IN_WAITING: usize = 2;

/// Rows that another thread reads.
pub struct Input {
    first: Option<Rows>,
    rest: Receiver<Result<Rows, Error>>,
    reader: JoinHandle<()>,
}

impl Input {
    /// Waits for the first rows, so that a file which cannot be read fails before anything slow.
    pub fn start(
        rows: impl Iterator<Item = Result<Rows, Error>> + Send + 'static,
    ) -> Result<Self, Error> {
        let (sender, rest) = sync_channel(RUNS_IN_WAITING);
        let reader = thread::spawn(move || {
            for next in rows {
                let has_failed = next.is_err();
                if sender.send(next).is_err() || has_failed {
                    break;
                }
            }
        });
        Ok(Self { first: rest.recv().ok().transpose()?, rest, reader })
    }

    pub(crate) fn is_from_excel(&self) -> bool {
        self.first.as_ref().is_some_and(|rows| rows.are_from_excel)
    }

    /// Calls `answer` on this thread with up to `step` rows at a time, and `write` on another, in
    /// order. An empty run is handed on as well, for its notes and its columns.
    pub fn process<T: Send>(
        self,
        step: usize,
        mut answer: impl FnMut(&Rows) -> anyhow::Result<T>,
        mut write: impl FnMut(Rows, T) -> anyhow::Result<()> + Send,
    ) -> anyhow::Result<()> {
        let (sender, answered) = sync_channel(RUNS_IN_WAITING);
        thread::scope(|scope| {
            let writer = scope
                .spawn(move || answered.into_iter().try_for_each(|(rows, all)| write(rows, all)));
            let answer_all = move || {
                for rows in self.first.map(Ok).into_iter().chain(self.rest) {
                    for part in in_steps(rows?, step) {
                        let answers = answer(&part)?;
                        if sender.send((part, answers)).is_err() {
                            return Ok(()); // The writer says why.
                        }
                    }
                }
                // Only here, since after a failure it may still be waiting for a pipe.
                self.reader
                    .join()
                    .map_err(|_| anyhow!("the input is damaged, and its reader stopped"))
            };
            let outcome = answer_all();
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(outcome)
        })
    }
}

fn in_steps(mut rows: Rows, step: usize) -> impl Iterator<Item = Rows> {
    let length = rows.texts.len();
    (0..length.max(1)).step_by(step).map(move |start| Rows {
        notes: std::mem::take(&mut rows.notes),
        ..rows.slice(start, step.min(length - start))
    })
}

pub fn texts_in(rows: &Rows) -> Vec<Option<&str>> {
    texts_of(&rows.texts).expect("a reader gives only texts")
}
