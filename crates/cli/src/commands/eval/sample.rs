//! A uniform sample of a file's rows, which are all of a short file's.

use emb_gam_cascade::Cascade;
use emb_gam_cascade::evaluation::Evaluation;

use super::classes::Known;

pub(super) struct Sample {
    pub(super) texts: Vec<String>,
    known: Known,
    /// How many rows it stands for.
    rows: usize,
    random: fastrand::Rng,
}

impl Sample {
    /// It keeps the size of the first part.
    pub(super) fn new(texts: Vec<String>, known: Known) -> Self {
        Self { rows: texts.len(), texts, known, random: fastrand::Rng::with_seed(0) }
    }

    /// Reservoir sampling.
    pub(super) fn add(&mut self, texts: &[&str], known: &Known) {
        for (row, text) in texts.iter().enumerate() {
            self.rows += 1;
            let place = self.random.usize(..self.rows);
            if place >= self.texts.len() {
                continue;
            }
            self.texts[place] = (*text).to_owned();
            for (own, new) in
                [(&mut self.known.model, &known.model), (&mut self.known.truth, &known.truth)]
            {
                own.iter_mut().zip(new).for_each(|(own, new)| own[place] = new[row]);
            }
        }
    }

    pub(super) fn known(&self) -> &Known {
        &self.known
    }
}

impl Known {
    pub(super) fn evaluate<'a>(
        &'a self,
        cascade: &Cascade,
        texts: &'a [&'a str],
    ) -> anyhow::Result<Evaluation<'a>> {
        Evaluation::new(cascade, texts, self.model.as_deref(), self.truth.as_deref())
    }
}
