//! The student of one table. It lasts only as long as the job.

use std::sync::Arc;

use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::fit::{Probe, Progress, Readings};
use emb_gam_core::head::Head;
use emb_gam_core::model::top_two;
use emb_gam_student::text_vectors;
use hashbrown::HashMap;

use crate::cascade::Guess;
use crate::evaluation::Row;
use crate::teacher::Facts;

pub(super) struct Student {
    pub(super) probe: Probe,
    facts: Facts,
    encoder: Option<Arc<dyn TokenEncoder>>,
    /// Those of the pool, so that no text is encoded again.
    vectors: HashMap<String, Vec<f32>>,
}

impl Student {
    /// One that has learned nothing yet.
    pub(super) fn new(
        pool: &[&str],
        facts: &Facts,
        encoder: Option<Arc<dyn TokenEncoder>>,
        progress: &dyn Progress,
    ) -> anyhow::Result<Self> {
        let mut vectors = Vec::new();
        if let Some(encoder) = &encoder {
            progress.start("Encoding texts", pool.len());
            vectors = text_vectors(pool, &**encoder, progress)?;
        }
        let probe = Probe::new(pool, &vectors.concat(), facts.labels.len(), facts.head);
        let vectors = pool.iter().map(|&text| text.to_owned()).zip(vectors).collect();
        Ok(Self { probe, facts: facts.clone(), encoder, vectors })
    }

    pub(super) fn read(&self, texts: &[&str]) -> anyhow::Result<Readings> {
        let mut vectors = Vec::new();
        if let Some(encoder) = &self.encoder {
            let new = texts.iter().copied().filter(|&text| !self.vectors.contains_key(text));
            let encoded = text_vectors(&Vec::from_iter(new), &**encoder, &())?;
            let mut encoded = encoded.iter();
            for &text in texts {
                vectors
                    .extend(self.vectors.get(text).or_else(|| encoded.next()).expect("it is new"));
            }
        }
        Ok(self.probe.read(texts, &vectors))
    }

    /// Each has one guess.
    pub(super) fn judge(&self, readings: &Readings) -> Vec<Row> {
        let row = |probabilities: Option<Vec<f32>>| {
            let guess = probabilities.as_ref().map(|all| guess(self.facts.head, all));
            Row {
                guesses: [guess.unwrap_or_default()].into_iter().collect(),
                probabilities: probabilities.unwrap_or_else(|| vec![0.0; self.facts.labels.len()]),
                ..Row::default()
            }
        };
        self.probe.probabilities(readings).into_iter().map(row).collect()
    }
}

/// Among many classes, the lead over the runner-up says more than the probability does.
fn guess(head: Head, probabilities: &[f32]) -> Guess {
    if !head.is_single() {
        let (answer, sureness) = head.read(0, probabilities);
        return Guess { answer, sureness };
    }
    let (answer, second) = top_two(&mut probabilities.to_vec());
    Guess { answer, sureness: probabilities[answer] - probabilities[second] }
}
