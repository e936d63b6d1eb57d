//! The student of one table. It lasts only as long as the job.

use emb_gam_core::head::Head;
use emb_gam_core::model::top_two;
use emb_gam_student::{Fitted, RegressionStudent, Trainer};
use hashbrown::HashMap;
use rayon::prelude::*;

use crate::cascade::Guess;
use crate::evaluation::Row;

const TEXTS_PER_THREAD: usize = 64;

pub(super) struct Student {
    regression: RegressionStudent,
    /// What it makes of the texts of the pool, so that none is encoded again.
    pool: HashMap<String, Row>,
}

impl Student {
    pub(super) fn new(regression: RegressionStudent, pool: &[&str], judged: Vec<Row>) -> Self {
        Self { regression, pool: pool.iter().map(|&text| text.to_owned()).zip(judged).collect() }
    }

    /// Each has one guess.
    pub(super) fn judge(&self, texts: &[&str]) -> anyhow::Result<Vec<Row>> {
        let new = Vec::from_iter(texts.iter().copied().filter(|&it| !self.pool.contains_key(it)));
        let judged = new.par_chunks(TEXTS_PER_THREAD).map(|texts| {
            let (mut rows, head) = (Vec::new(), self.regression.head());
            let judged = self.regression.scorer().judge_each(texts, &mut |score, is_known| {
                rows.push(row(head, score.probabilities.to_vec(), is_known));
            });
            judged.map(|()| rows).map_err(|error| anyhow::anyhow!("the student failed: {error}"))
        });
        let mut judged = judged.collect::<anyhow::Result<Vec<_>>>()?.into_iter().flatten();
        let mut row = |text: &&str| self.pool.get(*text).cloned().or_else(|| judged.next());
        Ok(texts.iter().map(|text| row(text).expect("it is new")).collect())
    }
}

pub(super) fn judge_pool(trainer: &Trainer<'_>, fitted: &Fitted) -> Vec<Row> {
    let (texts, classes, head) = trainer.shape();
    let judge = |at| match trainer.probabilities(fitted, at) {
        Some(probabilities) => row(head, probabilities, true),
        None => row(head, vec![0.0; classes], false),
    };
    (0..texts).into_par_iter().map(judge).collect()
}

fn row(head: Head, probabilities: Vec<f32>, is_known: bool) -> Row {
    let guess = if is_known { guess(head, &probabilities) } else { Guess::default() };
    Row { guesses: [guess].into_iter().collect(), probabilities, ..Row::default() }
}

/// Among many classes, the lead over the runner-up says more than the probability does.
pub(super) fn guess(head: Head, probabilities: &[f32]) -> Guess {
    if !head.is_single() {
        let (answer, sureness) = head.read(0, probabilities);
        return Guess { answer, sureness };
    }
    let (answer, second) = top_two(&mut probabilities.to_vec());
    Guess { answer, sureness: probabilities[answer] - probabilities[second] }
}
